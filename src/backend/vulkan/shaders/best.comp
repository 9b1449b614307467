/* The highest logits of one span of a row. A workgroup raises a threshold bit by bit until few enough
 * candidates pass it, and then ranks those. */
#version 450
#include "common.glsl"

layout(local_size_x = SK_VK_THREADS) in;

layout(push_constant) uniform Arguments {
    Address logits, candidates, best;
    uint n_inputs, n_best;
};

const uint PER_THREAD = SK_VK_BEST_SPAN / SK_VK_THREADS;

shared uvec2 passed[SK_VK_THREADS];
shared uint counts[64], n_passed;

/* Keys order as candidates should, and no two are equal. A NaN is the highest, so that the caller
 * sees it; 0 stands for no candidate. */
uint64_t key_of(uint token, uint bits)
{
    uint magnitude = bits & 0x7fffffffu;
    uint order = magnitude > 0x7f800000u ? 0xffc00000u
                 : bits > 0x80000000u    ? ~bits
                                         : bits | 0x80000000u;
    return int(token) < 0 ? 0ul : packUint2x32(uvec2(~token, order));
}

uvec2 candidate_of(uvec2 key)
{
    return uvec2(~key.x, key.y >> 31 != 0 ? key.y & 0x7fffffffu : ~key.y);
}

uint64_t load_key(uint at)
{
    if (at >= n_inputs) return 0ul;
    uint index = gl_WorkGroupID.y * n_inputs + at;
    if (logits != 0) return key_of(at, Words(logits).at[index]);
    return key_of(Words(candidates).at[2 * index], Words(candidates).at[2 * index + 1]);
}

void main()
{
    if (THREAD < counts.length()) counts[THREAD] = 0;
    if (THREAD == 0) n_passed = 0;
    barrier();
    uint64_t keys[PER_THREAD];
    UNROLL for (uint i = 0; i < PER_THREAD; i++)
        keys[i] = load_key(gl_WorkGroupID.x * SK_VK_BEST_SPAN + i * SK_VK_THREADS + THREAD);

    uint64_t threshold = 0;
    uint passing = SK_VK_BEST_SPAN;
    ROLLED for (int bit = 63; bit >= 0 && passing > SK_VK_THREADS; bit--) {
        uint64_t raised = threshold | 1ul << bit;
        uint own = 0;
        UNROLL for (uint i = 0; i < PER_THREAD; i++) own += uint(keys[i] >= raised);
        atomicAdd(counts[bit], own);
        barrier();
        if (counts[bit] < n_best) continue;
        threshold = raised;
        passing = counts[bit];
    }
    UNROLL for (uint i = 0; i < PER_THREAD; i++)
        if (keys[i] != 0 && keys[i] >= threshold)
            passed[atomicAdd(n_passed, 1)] = unpackUint2x32(keys[i]);
    barrier();

    uvec2 key = THREAD < n_passed ? passed[THREAD] : uvec2(0);
    uint rank = THREAD < n_passed ? 0 : THREAD - n_passed;
    for (uint i = 0; i < n_passed; i++) rank += uint(packUint2x32(passed[i]) > packUint2x32(key));
    if (rank >= n_best) return;
    uint span = gl_WorkGroupID.y * div_up(n_inputs, SK_VK_BEST_SPAN) + gl_WorkGroupID.x;
    OutWords found = OutWords(best + 8 * (span * n_best + rank));
    found.at[0] = candidate_of(key).x;
    found.at[1] = candidate_of(key).y;
}
