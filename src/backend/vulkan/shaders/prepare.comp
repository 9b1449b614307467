/* Norm, rotation and quantisation of a projection's input, in one pass. A workgroup takes one span
 * of one token. */
#version 450
#include "common.glsl"
#include "workgroup.glsl"

layout(push_constant) uniform Arguments {
    Address source, gather, norm, signs;
    Address records[4]; /* [rotated][dense]; 0 where no matrix wants that kind */
    float epsilon;
    uint width, span, hadamard_block, trained_on_int8;
};

const uint GROUP_QUADS = 32;

shared uint tops[POOL_QUADS / GROUP_QUADS];
shared int sums[POOL_QUADS / GROUP_QUADS];

/* Quantises the pool. `least_top` takes the place of any smaller magnitude of a group. */
void write_records(Address bytes, Address halves, uint n_quads, float least_top)
{
    if (THREAD < tops.length()) {
        tops[THREAD] = floatBitsToUint(least_top);
        sums[THREAD] = 0;
    }
    barrier();
    for (uint i = THREAD; i < n_quads; i += SK_VK_THREADS)
        atomicMax(tops[i / GROUP_QUADS], largest_bits(pool[i]));
    barrier();

    uint first = gl_WorkGroupID.y * div_up(width, 128) + gl_WorkGroupID.x * span / 128;
    for (uint i = THREAD; i < n_quads; i += SK_VK_THREADS) {
        uint group = i / GROUP_QUADS, place = i % GROUP_QUADS;
        float top = uintBitsToFloat(tops[group]);
        vec4 steps = pool[i] * (top > 1e-30 ? 127 / top : 0);
        if (halves != 0)
            OutPairs(halves).at[(first + group) * 2 * SK_VK_RECORD_PIECES(true) + place] =
                pack_halves(steps);
        if (bytes == 0) continue;
        ivec4 whole = ivec4(roundEven(steps));
        ivec4 placed = (whole & 255) << ivec4(0, 8, 16, 24);
        OutWords(bytes).at[(first + group) * 4 * SK_VK_RECORD_PIECES(false) + place] =
            placed.x | placed.y | placed.z | placed.w;
        atomicAdd(sums[group], whole.x + whole.y + whole.z + whole.w);
    }
    barrier();

    if (THREAD < n_quads / GROUP_QUADS) {
        float scale = uintBitsToFloat(tops[THREAD]) / 127;
        uint end = first + THREAD + 1;
        vec4 last = vec4(scale, -scale * sums[THREAD], 0, 0);
        if (bytes != 0) OutQuads(bytes).at[end * SK_VK_RECORD_PIECES(false) - 1] = last;
        if (halves != 0) OutQuads(halves).at[end * SK_VK_RECORD_PIECES(true) - 1] = last;
    }
}

vec4 weighted(Quads row, uint i)
{
    return norm != 0 ? row.at[i] * Quads(norm).at[i] : row.at[i];
}

void main()
{
    /* Lavapipe 26 makes a load that all threads share even where it is not asked for. */
    uint listed = Words(gather != 0 ? gather : source).at[gl_WorkGroupID.y];
    uint token = gather != 0 ? listed : gl_WorkGroupID.y;
    Quads row = Quads(source + 4 * token * width);
    float factor = 1, top = 0;
    if (norm != 0) {
        float squares = 0;
        for (uint i = THREAD; i < width / 4; i += SK_VK_THREADS)
            squares = add_products(squares, row.at[i], row.at[i]);
        factor = inversesqrt(workgroup_sum(squares) / width + epsilon);
    }
    if (trained_on_int8 != 0) {
        uint bits = 0;
        for (uint i = THREAD; i < width / 4; i += SK_VK_THREADS)
            bits = max(bits, largest_bits(weighted(row, i) * factor));
        top = workgroup_max(uintBitsToFloat(bits));
    }

    uint first = gl_WorkGroupID.x * span / 4;
    uint n_quads = min(span / 4, div_up(width, 128) * GROUP_QUADS - first);
    for (uint i = THREAD; i < n_quads; i += SK_VK_THREADS) {
        vec4 x = first + i < width / 4 ? weighted(row, first + i) * factor : vec4(0);
        pool[i] = top > 1e-30 ? roundEven(x * (127 / top)) * (top / 127) : x;
    }

    ROLLED for (uint rotated = 0; rotated < 2; rotated++) {
        Address bytes = records[2 * rotated], halves = records[2 * rotated + 1];
        if (bytes == 0 && halves == 0) continue;
        if (rotated != 0) {
            for (uint i = THREAD; signs != 0 && i < min(n_quads, width / 4 - first);
                 i += SK_VK_THREADS)
                pool[i] *= Quads(signs).at[first + i];
            hadamard(n_quads, hadamard_block);
        }
        write_records(bytes, halves, n_quads, rotated != 0 ? 0 : top);
    }
}
