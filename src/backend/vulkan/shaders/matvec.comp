/* The matrix product for replies, at the speed of memory. A thread takes two rows over one slice of
 * the groups, and unpacks them once for all its tokens. The number of tokens does not change the
 * order of the sums. */
#version 450
#extension GL_EXT_spirv_intrinsics : enable
#include "common.glsl"
#include "tiles.glsl"

layout(constant_id = 1) const uint TOKENS = 1;

const uint HALF_ROWS = SK_VK_MATVEC_ROWS / 2, SLICES = SK_VK_MATVEC_TOKENS;
layout(local_size_x = HALF_ROWS * SLICES) in;

shared vec2 slice_totals[TOKENS * SLICES * HALF_ROWS];

vec2 totals[TOKENS];

void add_stage(Stage lower, Stage upper, uint stage)
{
    Address inputs[TOKENS];
    Sum lower_sums[TOKENS], upper_sums[TOKENS];
    UNROLL for (uint t = 0; t < TOKENS; t++)
        inputs[t] = record_of(gl_WorkGroupID.x * TOKENS + t, stage);
    UNROLL for (uint piece = 0; piece < 8; piece++) {
        UNROLL for (uint t = 0; t < TOKENS; t++) {
            if (piece % SPAN_PIECES == 0) lower_sums[t] = upper_sums[t] = 0;
            uvec4 x = load_input(inputs[t], stage, piece);
            lower_sums[t] = add_piece(lower_sums[t], lower.pieces[piece], x);
            upper_sums[t] = add_piece(upper_sums[t], upper.pieces[piece], x);
            if (piece % SPAN_PIECES != SPAN_PIECES - 1) continue;
            vec2 scale = load_input_scale(inputs[t]);
            uint span = piece / SPAN_PIECES;
            totals[t] = vec2(add_span(totals[t].x, lower_sums[t], scale, lower.scales[span]),
                             add_span(totals[t].y, upper_sums[t], scale, upper.scales[span]));
        }
    }
}

void main()
{
    Halves halves = find_halves(HALF_ROWS);
    uint row = THREAD % HALF_ROWS, slice = THREAD / HALF_ROWS;
    UNROLL for (uint t = 0; t < TOKENS; t++) totals[t] = vec2(0);
    ROLLED for (uint stage = slice; stage < n_groups * STAGES_PER_GROUP; stage += SLICES)
        add_stage(load_stage(halves.lower, halves.lower_row + row, stage),
                  load_stage(halves.upper, halves.upper_row + row, stage), stage);
    UNROLL for (uint t = 0; t < TOKENS; t++) slice_totals[t * SLICES * HALF_ROWS + THREAD] = totals[t];
    barrier();

    uint token = slice;
    if (token >= TOKENS) return;
    vec2 total = vec2(0);
    UNROLL for (uint i = 0; i < SLICES; i++)
        total += slice_totals[(token * SLICES + i) * HALF_ROWS + row];
    emit(halves, gl_WorkGroupID.x * TOKENS + token, row, total);
}
