/* The matrix product for prompts on matrix units, in tiles of whatever size the device offers. A
 * subgroup keeps 16 rows of each half by 32 tokens. */
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : enable
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : enable
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#define COOPERATIVE
#include "common.glsl"
#include "tiles.glsl"

#include "staging.glsl"

layout(constant_id = 1) const uint M = 16;
layout(constant_id = 2) const uint N = 16;
layout(constant_id = 3) const uint K = 16;
layout(local_size_x_id = 4) in;

#ifdef FLOAT_SUMS
#define Factor float16_t
#define PIECE_VALUES 8
#else
#define Factor int8_t
#define PIECE_VALUES 16
#endif

#define Weights coopmat<Factor, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Inputs coopmat<Factor, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<Sum, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

const uint HALF_BANDS = 16 / M, BANDS = 2 * HALF_BANDS, COLUMNS = 32 / N;

/* Which elements a thread holds is the driver's secret, so it loads a matrix of their places. */
Sums load_places()
{
    for (uint i = THREAD; i < M * N / 4; i += gl_WorkGroupSize.x) {
        uvec4 places = 4 * i + uvec4(0, 1, 2, 3);
#ifdef FLOAT_SUMS
        places = floatBitsToUint(vec4(places));
#endif
        PUT(weights, i, places);
    }
    barrier();
    Sums places;
    coopMatLoad(places, weights, 0, N / 2, gl_CooperativeMatrixLayoutRowMajor);
    return places;
}

uint first_row(uint band)
{
    return band / HALF_BANDS * HALF_ROWS + gl_SubgroupID % 4 * 16 + band % HALF_BANDS * M;
}

uint first_token(uint column)
{
    return gl_SubgroupID / 4 * 32 + column * N;
}

/* The totals are floats whatever the sums are; holding their bits keeps the places the same. */
#ifdef FLOAT_SUMS
#define to_total(bits) (bits)
#define from_total(total) (total)
#else
#define to_total intBitsToFloat
#define from_total floatBitsToInt
#endif

Sums totals[BANDS * COLUMNS];

void add_span_of_stage(Sums places, uint span)
{
    Sums sums[BANDS * COLUMNS];
    UNROLL for (uint i = 0; i < BANDS * COLUMNS; i++) sums[i] = Sums(0);
    ROLLED for (uint step = 0; step < SPAN_PIECES * PIECE_VALUES / K; step++) {
        uint at = 2 * span * SPAN_PIECES + 2 * step * K / PIECE_VALUES;
        Inputs x[COLUMNS];
        UNROLL for (uint column = 0; column < COLUMNS; column++)
            coopMatLoad(x[column], inputs, first_token(column) * 2 * STRIDE + at, 2 * STRIDE,
                        gl_CooperativeMatrixLayoutColumnMajor);
        UNROLL for (uint band = 0; band < BANDS; band++) {
            Weights w;
            coopMatLoad(w, weights, first_row(band) * 2 * STRIDE + at, 2 * STRIDE,
                        gl_CooperativeMatrixLayoutRowMajor);
            UNROLL for (uint i = band * COLUMNS; i < (band + 1) * COLUMNS; i++)
                sums[i] = coopMatMulAdd(w, x[i % COLUMNS], sums[i]);
        }
    }
    UNROLL for (uint i = 0; i < BANDS * COLUMNS; i++) {
        UNROLL for (int e = 0; e < places.length(); e++) {
            uint place = uint(places[e]);
            totals[i][e] = from_total(add_span(
                to_total(totals[i][e]), sums[i][e], input_scales[first_token(i % COLUMNS) + place % N],
                weight_scales[span * ROWS + first_row(i / COLUMNS) + place / N]));
        }
    }
}

void main()
{
    Halves halves = find_halves(HALF_ROWS);
    Sums places = load_places();
    uint token = gl_WorkGroupID.x * TOKENS;
    bool live = token + first_token(0) < n_tokens;
    UNROLL for (uint i = 0; i < BANDS * COLUMNS; i++) totals[i] = Sums(0);
    ROLLED for (uint stage = 0; stage < n_groups * STAGES_PER_GROUP; stage++) {
        fetch(halves, stage, gl_WorkGroupSize.x);
        ROLLED for (uint span = 0; live && span < SPANS; span++) add_span_of_stage(places, span);
    }
    UNROLL for (uint i = 0; i < HALF_BANDS * COLUMNS; i++) {
        UNROLL for (int e = 0; e < places.length(); e++) {
            uint place = uint(places[e]);
            emit(halves, token + first_token(i % COLUMNS) + place % N,
                 first_row(i / COLUMNS) + place / N,
                 vec2(to_total(totals[i][e]), to_total(totals[HALF_BANDS * COLUMNS + i][e])));
        }
    }
}
