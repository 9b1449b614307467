/* A workgroup merges the splits of one head of one row, undoes the rotation and applies the gate. */
#version 450
#include "common.glsl"
#include "workgroup.glsl"

layout(push_constant) uniform Arguments {
    Address rows, partials, log_sums, gate, result;
    uint n_heads, width, rotated, first_row, n_splits;
};

shared float weights[SK_VK_THREADS];

void main()
{
    Row row = Rows(rows).at[first_row + gl_WorkGroupID.y];
    uint n_own = row.position / row.split_length + 1, n_quads = width / 4;
    uint head = gl_WorkGroupID.y * n_heads + gl_WorkGroupID.x, first = head * n_splits;

    /* There are no more splits than threads. */
    lanes[THREAD] = THREAD < n_own ? Floats(log_sums).at[first + THREAD] : 0;
    barrier();
    float largest = lanes[0];
    for (uint i = 1; i < n_own; i++) largest = max(largest, lanes[i]);
    weights[THREAD] = exp2(lanes[THREAD] - largest);
    barrier();

    vec4 sum = vec4(0);
    uint n_slices = SK_VK_THREADS / n_quads;
    for (uint i = THREAD / n_quads; i < n_own; i += n_slices)
        sum = fma(vec4(weights[i]),
                  unpack_halves(Pairs(partials).at[(first + i) * n_quads + THREAD % n_quads]), sum);
    pool[THREAD] = sum;
    barrier();
    if (THREAD < n_quads) {
        float total = 0;
        for (uint i = 0; i < n_own; i++) total += weights[i];
        for (uint i = 1; i < min(n_slices, n_own); i++) sum += pool[i * n_quads + THREAD];
        pool[THREAD] = sum / total;
    }
    if (rotated != 0) hadamard(n_quads, width);

    if (THREAD >= n_quads) return;
    uint at = (head + first_row * n_heads) * n_quads + THREAD;
    OutQuads(result).at[at] = gate != 0 ? pool[THREAD] * SIGMOID(Quads(gate).at[at]) : pool[THREAD];
}
