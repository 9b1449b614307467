#include "formats/conventions.h"

#include "base/affix.h"
#include "formats/tensor_names.h"

sk_conventions sk_conventions_of(sk_container container, sk_architecture architecture)
{
    bool hybrid = architecture == SK_ARCH_QWEN35;
    return (sk_conventions){
        .tiled_heads = hybrid && container == SK_GGUF,
        .adjacent_pairs = architecture == SK_ARCH_LLAMA && container == SK_GGUF,
        .mingled_gates = hybrid && container != SK_NINFER,
        .taps_first = container == SK_NINFER,
        .norms_less_one = hybrid && (container == SK_HUGGINGFACE || container == SK_NINFER),
        .decay_logarithm = container != SK_GGUF,
    };
}

sk_row_order sk_head_order(sk_container container, const sk_hyperparameters *shape, size_t start,
                           size_t run)
{
    size_t n_keys = shape->n_delta_key_heads, n_values = shape->n_delta_value_heads;
    if (!sk_conventions_of(container, shape->architecture).tiled_heads || n_keys == n_values)
        return (sk_row_order){0};
    return (sk_row_order){start, run, n_keys, n_values / n_keys};
}

sk_row_order sk_order_of(sk_container container, const sk_hyperparameters *shape, const char *name)
{
    const char *role = sk_role_of(name);
    sk_conventions conventions = sk_conventions_of(container, shape->architecture);

    bool query = strcmp(role, "attn_q.weight") == 0;
    if (query && conventions.mingled_gates)
        return (sk_row_order){0, shape->head_width, 2, shape->n_heads};
    if ((query || strcmp(role, "attn_k.weight") == 0) && conventions.adjacent_pairs)
        return (sk_row_order){0, 1, 2, shape->head_width / 2};

    static const struct {
        const char *role;
        bool after_queries_and_keys;
        size_t run;
    } by_value_head[] = {
        {"attn_qkv.weight", true, SK_DELTA_HEAD},
        {"ssm_conv1d.weight", true, SK_DELTA_HEAD},
        {"attn_gate.weight", false, SK_DELTA_HEAD},
        {"ssm_alpha.weight", false, 1},
        {"ssm_beta.weight", false, 1},
        {"ssm_a", false, 1},
        {"ssm_dt.bias", false, 1},
    };
    size_t queries_and_keys = 2 * shape->n_delta_key_heads * SK_DELTA_HEAD;
    for (size_t i = 0; i < SK_COUNT(by_value_head); i++)
        if (strcmp(role, by_value_head[i].role) == 0)
            return sk_head_order(container, shape,
                                 by_value_head[i].after_queries_and_keys ? queries_and_keys : 0,
                                 by_value_head[i].run);
    return (sk_row_order){0};
}

float sk_norm_offset(sk_container container, sk_architecture architecture, const char *name)
{
    return sk_conventions_of(container, architecture).norms_less_one &&
                   sk_ends_like(name, "norm.weight") && !sk_ends_like(name, "ssm_norm.weight")
               ? 1
               : 0;
}
