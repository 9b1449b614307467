/* The convolution, the gated delta rule and its gated norm, for one value head of one segment. The
 * state stays in registers, half a row to a thread, and is read and written once. */
#version 450
#include "common.glsl"
#include "workgroup.glsl"

layout(push_constant) uniform Arguments {
    Address segments, qkv, gate, alpha, beta, conv, decay, time_bias, norm, states, scratch, result;
    float epsilon;
    uint n_key_heads, n_value_heads, tiled_out;
};

const uint WIDTH = 128, QUADS = WIDTH / 4, TAPS = 4;
const uint QUERY = 0, KEY = 1, VALUE = 2;

/* Rows are prepared and finished so many at a time, with a run of threads for each. Their queries,
 * keys and values lie in the pool. */
const uint BATCH = SK_VK_THREADS / QUADS;
#define OWN_ROW (THREAD / QUADS)
#define OWN_QUAD (THREAD % QUADS)
#define HEAD gl_WorkGroupID.x

shared float outputs[BATCH * SK_VK_THREADS], recalled[2 * SK_VK_THREADS];
shared vec2 gates[BATCH]; /* the decay and the strength */

Segment segment;
OutQuads stored;
vec4 state[QUADS / 2];

uint key_head()
{
    return HEAD / (n_value_heads / n_key_heads);
}

/* In qkv, or in the convolution's weights. */
uint channel_at(uint row, uint kind)
{
    uint head = row * (2 * n_key_heads + n_value_heads) + kind * n_key_heads;
    return (head + (kind == VALUE ? HEAD : key_head())) * QUADS + OWN_QUAD;
}

uint history_at(uint tap, uint kind)
{
    return QUADS * WIDTH + (3 * tap + kind) * QUADS + OWN_QUAD;
}

/* The convolution's input at `tap` for a row; the last tap is the row's own. */
vec4 raw_input(uint row, uint tap, uint kind)
{
    if (row + tap >= TAPS - 1)
        return Quads(qkv).at[channel_at(segment.first_row + row + tap - (TAPS - 1), kind)];
    return segment.n_cached != 0 ? stored.at[history_at(row + tap, kind)] : vec4(0);
}

/* Logarithms near 1 are inexact on GPUs, so this is their series. Its last term covers the rest. */
float softplus(float x)
{
    float e = exp(-abs(x)), z = e / (2 + e), zz = z * z;
    float series = 1 + zz * (1.0 / 3 + zz * (0.2 + zz * (1.0 / 7 + zz * (1.0 / 9 + zz / 10))));
    return max(x, 0) + 2 * z * series;
}

void prepare_rows(uint first)
{
    uint row = first + OWN_ROW;
    bool live = row < segment.n_rows;
    vec4 x[3];
    UNROLL for (uint kind = QUERY; kind <= VALUE; kind++) {
        x[kind] = vec4(0);
        UNROLL for (uint tap = 0; tap < TAPS; tap++)
            if (live)
                x[kind] = fma(Quads(conv).at[channel_at(tap, kind)], raw_input(row, tap, kind), x[kind]);
        x[kind] *= SIGMOID(x[kind]);
    }
    if (live && OWN_QUAD == 0) {
        uint at = (segment.first_row + row) * n_value_heads + HEAD;
        float time = softplus(Floats(alpha).at[at] + Floats(time_bias).at[HEAD]);
        gates[OWN_ROW] = vec2(exp(Floats(decay).at[HEAD] * time), SIGMOID(Floats(beta).at[at]));
    }
    UNROLL for (uint kind = QUERY; kind <= VALUE; kind++) {
        if (kind != VALUE)
            x[kind] *= inversesqrt(run_sum(add_products(0, x[kind], x[kind]), QUADS) + 1e-6);
        pool[(3 * OWN_ROW + kind) * QUADS + OWN_QUAD] = x[kind];
    }
    barrier();
}

void apply_rule(uint row)
{
    uint value = THREAD % WIDTH, own = THREAD / WIDTH * (QUADS / 2);
    uint query = (3 * row + QUERY) * QUADS + own, key = (3 * row + KEY) * QUADS + own;
    vec4 sum = vec4(0);
    UNROLL for (uint i = 0; i < QUADS / 2; i++) sum = fma(state[i], pool[key + i], sum);
    uint halves = row % 2 * SK_VK_THREADS;
    recalled[halves + THREAD] = (sum.x + sum.y) + (sum.z + sum.w);
    barrier();

    float memory = recalled[halves + value] + recalled[halves + WIDTH + value];
    float wanted = pool[(3 * row + VALUE) * QUADS + value / 4][value % 4];
    vec2 own_gates = gates[row];
    vec4 change = vec4(own_gates.y * fma(-own_gates.x, memory, wanted));
    sum = vec4(0);
    UNROLL for (uint i = 0; i < QUADS / 2; i++) {
        state[i] = fma(change, pool[key + i], own_gates.x * state[i]);
        sum = fma(state[i], pool[query + i], sum);
    }
    outputs[row * SK_VK_THREADS + THREAD] = (sum.x + sum.y) + (sum.z + sum.w);
}

void finish_rows(uint first)
{
    bool live = first + OWN_ROW < segment.n_rows;
    vec4 x = vec4(0);
    UNROLL for (uint i = 0; i < 4; i++) {
        uint at = OWN_ROW * SK_VK_THREADS + 4 * OWN_QUAD + i;
        if (live) x[i] = outputs[at] + outputs[at + WIDTH];
    }
    x *= inversesqrt(float(WIDTH)); /* the query's scale, which matters beside epsilon */
    x *= inversesqrt(run_sum(add_products(0, x, x), QUADS) / WIDTH + epsilon);
    if (!live) return;

    uint heads = (segment.first_row + first + OWN_ROW) * n_value_heads;
    uint within = HEAD % (n_value_heads / n_key_heads);
    uint place = tiled_out != 0 ? within * n_key_heads + key_head() : HEAD;
    vec4 z = Quads(gate).at[(heads + HEAD) * QUADS + OWN_QUAD];
    OutQuads(result).at[(heads + place) * QUADS + OWN_QUAD] =
        x * Quads(norm).at[OWN_QUAD] * z * SIGMOID(z);
}

/* A thread moves all taps of its channels, so it overwrites nothing that another has yet to read. */
void save_history(uint kind)
{
    vec4 last[TAPS - 1];
    UNROLL for (uint tap = 0; tap < TAPS - 1; tap++) last[tap] = raw_input(segment.n_rows, tap, kind);
    UNROLL for (uint tap = 0; tap < TAPS - 1; tap++) stored.at[history_at(tap, kind)] = last[tap];
}

void main()
{
    segment = Segments(segments).at[gl_WorkGroupID.y];
    stored = OutQuads(states + (segment.slot * n_value_heads + HEAD) * SK_VK_STATE_QUADS * 16);
    uint own = THREAD / WIDTH * (QUADS / 2) * WIDTH + THREAD % WIDTH;
    UNROLL for (uint i = 0; i < QUADS / 2; i++)
        state[i] = segment.n_cached != 0 ? stored.at[own + i * WIDTH] : vec4(0);

    ROLLED for (uint first = 0; first < segment.n_rows; first += BATCH) {
        prepare_rows(first);
        ROLLED for (uint row = 0; row < min(BATCH, segment.n_rows - first); row++) apply_rule(row);
        barrier();
        if (result != 0) finish_rows(first);
    }

    if (segment.tentative != 0) return;
    UNROLL for (uint i = 0; i < QUADS / 2; i++) stored.at[own + i * WIDTH] = state[i];
    if (OWN_ROW <= VALUE) save_history(OWN_ROW);
}
