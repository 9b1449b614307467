/* The gated delta rule, row by row, and the pieces that its chunked form shares. A block takes one
 * value head of one segment; a warp holds one 128-wide vector, four elements a lane. */
#pragma once

#include "common.cuh"

enum { DELTA_QUERY, DELTA_KEY, DELTA_VALUE };

struct delta_head {
    sk_gpu_segment segment;
    sk_delta_state *state;
    int index, key_index;
};

DEVICE delta_head find_head(const sk_deltanet_args &args, int segment, int index)
{
    delta_head head = {args.segments[segment], NULL, index,
                       index / (args.n_value_heads / args.n_key_heads)};
    head.state =
        (sk_delta_state *)args.states + (size_t)head.segment.slot * args.n_value_heads + index;
    return head;
}

DEVICE int n_channels(const sk_deltanet_args &args)
{
    return (2 * args.n_key_heads + args.n_value_heads) * SK_DELTA_WIDTH;
}

DEVICE int first_channel(const sk_deltanet_args &args, const delta_head &head, int kind)
{
    return (kind * args.n_key_heads + (kind == DELTA_VALUE ? head.index : head.key_index)) *
           SK_DELTA_WIDTH;
}

/* The convolution's input at a row of the segment, or up to three rows before it. */
DEVICE floats<4> raw_input(const sk_deltanet_args &args, const delta_head &head, int kind, int row)
{
    const float *from = row < 0 ? head.state->history[row + SK_DELTA_TAPS - 1][kind]
                                : args.qkv + first_channel(args, head, kind) +
                                      (size_t)(head.segment.first_row + row) * n_channels(args);
    return load_floats<4>(from + 4 * lane_id(), row >= 0 || head.segment.length);
}

/* Queries and keys come out with length 1. */
DEVICE floats<4> convolve(const sk_deltanet_args &args, const delta_head &head, int kind, int row)
{
    const float *conv = args.conv + first_channel(args, head, kind) + 4 * lane_id();
    floats<4> inputs[SK_DELTA_TAPS], weights[SK_DELTA_TAPS], x = {};
    UNROLL for (int tap = 0; tap < SK_DELTA_TAPS; tap++)
    {
        inputs[tap] = raw_input(args, head, kind, row + tap + 1 - SK_DELTA_TAPS);
        weights[tap] = load_floats<4>(conv + tap * n_channels(args));
    }
    UNROLL for (int i = 0; i < 4; i++)
    {
        UNROLL for (int tap = 0; tap < SK_DELTA_TAPS; tap++) x.at[i] =
            fmaf(weights[tap].at[i], inputs[tap].at[i], x.at[i]);
        x.at[i] = silu(x.at[i]);
    }
    if (kind != DELTA_VALUE) scale_by(x, rsqrtf(warp_sum(dot(x, x)) + 1e-6F));
    return x;
}

DEVICE void read_gates(const sk_deltanet_args &args, const delta_head &head, int row,
                       float &log_decay, float &strength)
{
    size_t at = (size_t)(head.segment.first_row + row) * args.n_value_heads + head.index;
    float time = args.alpha[at] + args.time_bias[head.index], decay = args.decay[head.index];
    strength = sigmoid(args.beta[at]);
    log_decay = decay * (time > 20 ? time : log1pf(fast_exp(time)));
}

DEVICE floats<4> load_output_gate(const sk_deltanet_args &args, const delta_head &head, int row)
{
    size_t vector = (size_t)(head.segment.first_row + row) * args.n_value_heads + head.index;
    return load_floats<4>(args.gate + vector * SK_DELTA_WIDTH + 4 * lane_id(),
                          args.output && row < head.segment.n_rows);
}

DEVICE void write_output(const sk_deltanet_args &args, const delta_head &head, int row,
                         const float *output, const floats<4> &gate, const floats<4> &norm)
{
    floats<4> x = load_floats<4>(output + 4 * lane_id());
    scale_by(x, rsqrtf(SK_DELTA_WIDTH)); /* the query's scale, which matters beside epsilon */
    scale_by(x, rsqrtf(warp_sum(dot(x, x)) * (1.0F / SK_DELTA_WIDTH) + args.epsilon));
    UNROLL for (int i = 0; i < 4; i++) x.at[i] *= norm.at[i] * silu(gate.at[i]);

    int within = head.index - head.key_index * (args.n_value_heads / args.n_key_heads);
    int place = args.tiled_out ? within * args.n_key_heads + head.key_index : head.index;
    size_t vector = (size_t)(head.segment.first_row + row) * args.n_value_heads + place;
    store_floats(args.output + vector * SK_DELTA_WIDTH + 4 * lane_id(), x);
}

/* Call it once nothing will read the old history. */
DEVICE void save_history(const sk_deltanet_args &args, const delta_head &head, int kind)
{
    floats<4> last[SK_DELTA_TAPS - 1];
    UNROLL for (int i = 0; i < SK_DELTA_TAPS - 1; i++) last[i] =
        raw_input(args, head, kind, head.segment.n_rows + i + 1 - SK_DELTA_TAPS);
    UNROLL for (int i = 0; i < SK_DELTA_TAPS - 1; i++)
        store_floats(head.state->history[i][kind] + 4 * lane_id(), last[i]);
}

/* One row of the rule. A quad holds two rows of the state, as each lane's eight pieces of them. */
DEVICE void apply_rule(floats<4> state[2][8], sk_delta_step_shared &shared, int row,
                       int value_index)
{
    const float decay = fast_exp(shared.log_decay[row]);
    const float *query = shared.inputs[row][DELTA_QUERY] + 4 * quad_lane();
    const float *key = shared.inputs[row][DELTA_KEY] + 4 * quad_lane();
    float recalled[2][2] = {}, output[2][2] = {}, change[2];
    UNROLL for (int i = 0; i < 8; i++)
    {
        floats<4> k = load_floats<4>(key + 16 * i);
        UNROLL for (int r = 0; r < 2; r++) recalled[r][i % 2] =
            dot(state[r][i], k, recalled[r][i % 2]);
    }
    UNROLL for (int r = 0; r < 2; r++) change[r] =
        shared.strength[row] * fmaf(-decay, quad_sum(recalled[r][0] + recalled[r][1]),
                                    shared.inputs[row][DELTA_VALUE][value_index + 8 * r]);
    UNROLL for (int i = 0; i < 8; i++)
    {
        floats<4> k = load_floats<4>(key + 16 * i), q = load_floats<4>(query + 16 * i);
        UNROLL for (int r = 0; r < 2; r++)
        {
            UNROLL for (int j = 0; j < 4; j++) state[r][i].at[j] =
                fmaf(change[r], k.at[j], decay * state[r][i].at[j]);
            output[r][i % 2] = dot(state[r][i], q, output[r][i % 2]);
        }
    }
    UNROLL for (int r = 0; r < 2; r++)
    {
        float sum = quad_sum(output[r][0] + output[r][1]);
        if (quad_lane() == 0) shared.outputs[row][value_index + 8 * r] = sum;
    }
}

/* Reply rows. The state is in registers before the inputs are ready, and is read and written once
 * however many rows there are. */
KERNEL(delta_step, sk_deltanet_args, SK_DELTA_WARPS * 32, 2)
{
    let_next_kernel_start();
    sk_delta_step_shared &shared = *(sk_delta_step_shared *)shared_memory();
    const delta_head head = find_head(args, blockIdx.y, blockIdx.x);
    if (head.segment.prompt) return;
    const int warp = warp_id(), value_index = 16 * warp + quad_id();
    float *own_state = head.state->matrix[value_index] + 4 * quad_lane();

    floats<4> state[2][8];
    UNROLL for (int i = 0; i < 16; i++) state[i / 8][i % 8] =
        load_floats<4>(own_state + i / 8 * 8 * SK_DELTA_WIDTH + i % 8 * 16, head.segment.length);
    const floats<4> norm = load_floats<4>(args.norm + 4 * lane_id());
    if (warp == 0) prefetch(head.state->history, sizeof head.state->history);
    if (warp < SK_DELTA_TAPS)
        for (int kind = 0; kind < 3; kind++)
            prefetch(args.conv + warp * n_channels(args) + first_channel(args, head, kind),
                     SK_DELTA_WIDTH * sizeof(float));
    wait_for_inputs();

    for (int first = 0; first < head.segment.n_rows; first += SK_DELTA_WARPS) {
        const int count = min(head.segment.n_rows - first, SK_DELTA_WARPS);
        const bool last = first + count == head.segment.n_rows;
        const floats<4> gate = load_output_gate(args, head, first + warp);
        if (warp == SK_DELTA_WARPS - 1 && lane_id() < count)
            read_gates(args, head, first + lane_id(), shared.log_decay[lane_id()],
                       shared.strength[lane_id()]);
        for (int i = warp; i < 3 * count; i += SK_DELTA_WARPS)
            store_floats(shared.inputs[i / 3][i % 3] + 4 * lane_id(),
                         convolve(args, head, i % 3, first + i / 3));
        __syncthreads();
        for (int row = 0; row < count; row++) apply_rule(state, shared, row, value_index);
        if (last && !head.segment.tentative) {
            UNROLL for (int i = 0; i < 16; i++) store_floats(
                own_state + i / 8 * 8 * SK_DELTA_WIDTH + i % 8 * 16, state[i / 8][i % 8]);
        }
        __syncthreads();
        if (warp < count && args.output)
            write_output(args, head, first + warp, shared.outputs[warp], gate, norm);
    }
    if (warp >= SK_DELTA_WARPS - 3 && !head.segment.tentative)
        save_history(args, head, SK_DELTA_WARPS - 1 - warp);
}
