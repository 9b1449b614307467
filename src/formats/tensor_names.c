#include "formats/tensor_names.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/affix.h"

#define LAYER "blk."
#define NUMBER "0123456789."

long sk_layer_of(const char *name)
{
    return sk_skip_prefix(&name, LAYER) ? strtol(name, NULL, 10) : -1;
}

const char *sk_role_of(const char *name)
{
    return sk_skip_prefix(&name, LAYER) ? name + strspn(name, NUMBER) : "";
}

bool sk_is_projection(const char *name)
{
    static const char *const roles[] = {"attn_q.weight",   "attn_k.weight",    "attn_v.weight",
                                        "attn_qkv.weight", "attn_gate.weight", "attn_output.weight",
                                        "ffn_gate.weight", "ffn_up.weight",    "ffn_down.weight",
                                        "ssm_out.weight"};
    for (size_t i = 0; i < SK_COUNT(roles); i++)
        if (strcmp(sk_role_of(name), roles[i]) == 0) return true;
    return strcmp(name, SK_OUTPUT) == 0;
}

bool sk_is_tower_tensor(const sk_tensor *tensor)
{
    return sk_starts_with(tensor->name, "v.") || sk_starts_with(tensor->name, "mm.");
}

bool sk_rename(const sk_naming *naming, bool from_gguf, const char *name, char *renamed,
               size_t size)
{
    bool in_layer = sk_skip_prefix(&name, naming->layer[from_gguf]);
    int number_size = in_layer ? (int)strspn(name, NUMBER) : 0;
    const char *rest = name + number_size, *role = "";
    for (size_t i = 0; i < naming->n_roles && !*role; i++)
        if (sk_skip_prefix(&rest, naming->roles[i][from_gguf])) role = naming->roles[i][!from_gguf];
    snprintf(renamed, size, "%s%.*s%s%s", in_layer ? naming->layer[!from_gguf] : "", number_size,
             name, role, rest);
    return *role;
}
