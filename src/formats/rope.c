#include <math.h>

#include "formats/assemble.h"

static double clamp(double value, double low, double high)
{
    return fmin(fmax(value, low), high);
}

/* The index of the frequency that turns `turns` times in the original context. */
static double index_of_turns(const sk_rope_settings *rope, double width, double turns)
{
    return width * log(rope->original_context / (2 * M_PI * turns)) / (2 * log(rope->base));
}

/* How much of frequency `index` is divided by the factor, from 0 to 1. */
static double slowed_share(const sk_rope_settings *rope, double width, double index,
                           double frequency)
{
    switch (rope->kind) {
    case SK_ROPE_LINEAR: return 1;
    case SK_ROPE_YARN: {
        double low = fmax(0, floor(index_of_turns(rope, width, rope->fast)));
        double high = fmin(width - 1, ceil(index_of_turns(rope, width, rope->slow)));
        return clamp((index - low) / fmax(high - low, 0.001), 0, 1);
    }
    case SK_ROPE_LLAMA3: {
        double turns = rope->original_context * frequency / (2 * M_PI);
        return clamp((rope->fast - turns) / (rope->fast - rope->slow), 0, 1);
    }
    default: return 0;
    }
}

static bool is_usable(const sk_rope_settings *rope)
{
    if (rope->base <= 1 || rope->magnitude > 100) return false;
    if (rope->kind == SK_ROPE_PLAIN) return true;
    if (rope->factor < 1) return false;
    return rope->kind == SK_ROPE_LINEAR ||
           (rope->original_context >= 1 && rope->slow > 0 && rope->fast > rope->slow);
}

void sk_build_rope(sk_source *source, const float *divisors)
{
    const sk_rope_settings *rope = &source->rope;
    sk_hyperparameters *shape = &source->checkpoint->shape;
    if (!is_usable(rope))
        sk_refuse(source, "has an impossible RoPE base or scaling" SK_DOWNLOAD_AGAIN);
    size_t n = shape->rope.width / 2;
    shape->rope.frequencies = sk_source_alloc(source, n, sizeof *shape->rope.frequencies);
    shape->rope.axes = sk_source_alloc(source, n, sizeof *shape->rope.axes);
    if (source->status) return;

    double width = (double)shape->rope.width;
    for (size_t i = 0; i < n; i++) {
        double frequency = pow(rope->base, -2 * (double)i / width);
        double share = slowed_share(rope, width, (double)i, frequency);
        if (share > 0) frequency *= 1 - share + share / rope->factor;
        if (divisors && divisors[i] <= 0)
            sk_refuse(source, "is damaged: rope_freqs.weight is not positive" SK_DOWNLOAD_AGAIN);
        shape->rope.frequencies[i] = divisors ? frequency / divisors[i] : frequency;
        shape->rope.axes[i] = i / 3 < rope->sections[i % 3] ? (uint8_t)(i % 3) : 0;
    }
    shape->rope.magnitude = rope->kind == SK_ROPE_YARN ? 1 + 0.1 * log(rope->factor) : 1;
    if (rope->magnitude > 0) shape->rope.magnitude = rope->magnitude;
}
