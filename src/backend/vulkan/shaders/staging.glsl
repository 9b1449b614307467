/* A stage of a workgroup's rows and tokens, unpacked in shared memory. */
const uint ROWS = SK_VK_MATMUL_ROWS, HALF_ROWS = ROWS / 2, TOKENS = SK_VK_MATMUL_TOKENS;
/* The odd length puts neighbours in different banks. */
const uint STRIDE = 9;

#ifdef COOPERATIVE
/* A matrix may be only half a piece wide. */
shared uvec2 weights[2 * ROWS * STRIDE], inputs[2 * TOKENS * STRIDE];
#define PUT(array, index, piece) array[2 * (index)] = (piece).xy, array[2 * (index) + 1] = (piece).zw
#else
shared uvec4 weights[ROWS * STRIDE], inputs[TOKENS * STRIDE];
#define PUT(array, index, piece) array[index] = (piece)
#endif
shared float weight_scales[SPANS * ROWS];
shared vec2 input_scales[TOKENS];

void fetch(Halves halves, uint stage, uint n_threads)
{
    barrier();
    ROLLED for (uint row = THREAD; row < ROWS; row += n_threads) {
        bool upper = row >= HALF_ROWS;
        Stage unpacked =
            load_stage(upper ? halves.upper : halves.lower,
                       upper ? halves.upper_row + row - HALF_ROWS : halves.lower_row + row, stage);
        UNROLL for (uint i = 0; i < 8; i++) PUT(weights, row * STRIDE + i, unpacked.pieces[i]);
        UNROLL for (uint i = 0; i < SPANS; i++) weight_scales[i * ROWS + row] = unpacked.scales[i];
    }
    for (uint i = THREAD; i < 8 * TOKENS; i += n_threads) {
        Address record = record_of(gl_WorkGroupID.x * TOKENS + i / 8, stage);
        uvec4 piece = load_input(record, stage, i % 8);
        PUT(inputs, i / 8 * STRIDE + i % 8, piece);
        if (i % 8 == 0) input_scales[i / 8] = load_input_scale(record);
    }
    barrier();
}
