/* The matrix product for prompts. A thread keeps eight rows by four tokens. */
#version 450
#extension GL_EXT_spirv_intrinsics : enable
#include "common.glsl"
#include "tiles.glsl"

#include "staging.glsl"

layout(local_size_x = SK_VK_THREADS) in;

/* A thread's rows are so far apart, and so are its tokens. */
const uint STEP = 16, OWN_ROWS = ROWS / STEP, OWN_TOKENS = TOKENS / STEP;

float totals[OWN_TOKENS * OWN_ROWS];

void add_span_of_stage(uint row, uint token, uint span)
{
    Sum sums[OWN_TOKENS * OWN_ROWS];
    UNROLL for (uint i = 0; i < sums.length(); i++) sums[i] = 0;
    ROLLED for (uint piece = span * SPAN_PIECES; piece < (span + 1) * SPAN_PIECES; piece++) {
        uvec4 x[OWN_TOKENS];
        UNROLL for (uint t = 0; t < OWN_TOKENS; t++)
            x[t] = inputs[(token + t * STEP) * STRIDE + piece];
        UNROLL for (uint r = 0; r < OWN_ROWS; r++) {
            uvec4 w = weights[(row + r * STEP) * STRIDE + piece];
            UNROLL for (uint t = 0; t < OWN_TOKENS; t++)
                sums[t * OWN_ROWS + r] = add_piece(sums[t * OWN_ROWS + r], w, x[t]);
        }
    }
    UNROLL for (uint i = 0; i < sums.length(); i++)
        totals[i] = add_span(totals[i], sums[i], input_scales[token + i / OWN_ROWS * STEP],
                             weight_scales[span * ROWS + row + i % OWN_ROWS * STEP]);
}

void main()
{
    Halves halves = find_halves(HALF_ROWS);
    uint row = THREAD % STEP, token = THREAD / STEP;
    bool live = gl_WorkGroupID.x * TOKENS + token < n_tokens;
    UNROLL for (uint i = 0; i < totals.length(); i++) totals[i] = 0;
    ROLLED for (uint stage = 0; stage < n_groups * STAGES_PER_GROUP; stage++) {
        fetch(halves, stage, SK_VK_THREADS);
        ROLLED for (uint span = 0; live && span < SPANS; span++) add_span_of_stage(row, token, span);
    }
    UNROLL for (uint t = 0; t < OWN_TOKENS; t++) {
        UNROLL for (uint r = 0; r < OWN_ROWS / 2; r++)
            emit(halves, gl_WorkGroupID.x * TOKENS + token + t * STEP, row + r * STEP,
                 vec2(totals[t * OWN_ROWS + r], totals[t * OWN_ROWS + OWN_ROWS / 2 + r]));
    }
}
