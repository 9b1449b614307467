/* Which packing each tensor is written in. */
#include <strings.h>

#include "formats/convert/conversion.h"

/* What --type may be. The first is the default, except in GGUF. */
static const struct {
    sk_packing types[7];
    size_t n;
    const char *list;
} choices[] = {
    [SK_GGUF] = {{SK_PACKING_PTQ1_0, SK_PACKING_PQ2_0, SK_PACKING_Q2_0, SK_PACKING_TQ1_0,
                  SK_PACKING_TQ2_0, SK_PACKING_Q1_0, SK_PACKING_F16},
                 7,
                 "a GGUF file can be PTQ1_0, PQ2_0, Q2_0, TQ1_0, TQ2_0, Q1_0 or F16"},
    [SK_MLX] = {{SK_PACKING_PQ2_0, SK_PACKING_Q1_0},
                2,
                "an MLX pack can be PQ2_0 (2 bits) or Q1_0 (1 bit)"},
    [SK_NINFER] = {{SK_PACKING_PQ2_0, SK_PACKING_PTQ1_0},
                   2,
                   "a .ninfer file can be PQ2_0 (as t2_g128_fp16) or PTQ1_0"},
};

void sk_choose_type(sk_conversion *c)
{
    const char *name = c->options->type;
    const sk_packing *types = choices[c->container].types;
    c->has_type = name || c->container != SK_GGUF;
    if (!name) {
        bool binary = c->model->layers->ffn_up.packing == SK_PACKING_Q1_0;
        c->type = c->container == SK_MLX && binary && !c->model->rotation.block ? SK_PACKING_Q1_0
                                                                                : types[0];
        return;
    }
    for (size_t i = 0; i < choices[c->container].n; i++)
        if (strcasecmp(name, sk_packing_name(types[i])) == 0) {
            c->type = types[i];
            return;
        }
    sk_convert_fail(c, SANKAN_E_ARGUMENT, "the type cannot be '%.32s': %s", name,
                    choices[c->container].list);
}

static bool try_packing(sk_conversion *c, sk_item *item, sk_packing packing)
{
    sk_item trial = *item;
    trial.packing = packing;
    trial.exact = true;
    if (item->n_cols % sk_packing_width_unit(packing) || !sk_item_fits(c, &trial)) return false;
    *item = trial;
    return true;
}

/* Ternary matrices, and floats in the places that must be ternary, get the type or are refused.
 * Some files keep their ends and their gates in other types, so those get it only if they fit. */
static bool give_type(sk_conversion *c, sk_item *item)
{
    const char *name = item->from.name;
    sk_form form = sk_packing_form(item->from.packing);
    bool trunk = item->kind == SK_ITEM_MATRIX || item->kind == SK_ITEM_GATE;
    bool in_layer = trunk && sk_is_projection(name) && strcmp(name, SK_OUTPUT) != 0;
    if (form > SK_FORM_TERNARY && !(form == SK_FORM_FLOAT && in_layer))
        return trunk && c->type != SK_PACKING_F16 && try_packing(c, item, c->type);
    if (item->n_cols % sk_packing_width_unit(c->type))
        sk_convert_refuse(c,
                          "the rows of %s are not a multiple of %zu, as %s needs; choose another "
                          "type",
                          name, sk_packing_width_unit(c->type), sk_packing_name(c->type));
    item->packing = c->type;
    item->exact = true;
    return true;
}

static void choose_for_gguf(sk_conversion *c, sk_item *item)
{
    if (!sk_is_matrix(item->kind) || item->n_cols % sk_packing_width_unit(item->packing))
        item->packing = SK_PACKING_F32;
    /* MLX widens them. */
    if (item->kind == SK_ITEM_GATE && c->source->container == SK_MLX &&
        item->packing == SK_PACKING_F32)
        try_packing(c, item, SK_PACKING_BF16);
}

static void choose_for_ninfer(sk_item *item)
{
    const char *name = item->from.name;
    bool padded = item->n_cols < item->from.n_cols;
    if (item->packing == SK_PACKING_Q8_0 && padded)
        item->n_cols = item->from.n_cols;
    else if (item->kind == SK_ITEM_DECAY || sk_ends_like(name, ".ssm_dt.bias"))
        item->packing = SK_PACKING_F32;
    else if (padded || !sk_is_matrix(item->kind) || sk_packing_form(item->packing) == SK_FORM_FLOAT)
        item->packing = SK_PACKING_BF16;
}

static void choose_for_mlx(sk_conversion *c, sk_item *item)
{
    if (item->from.rotated)
        sk_convert_refuse(c,
                          "%s is rotated but not ternary, which an MLX pack cannot hold; write "
                          "a .gguf file",
                          item->from.name);
    if (item->kind >= SK_ITEM_TOWER_MATRIX)
        item->packing = SK_PACKING_F16;
    else if (item->kind != SK_ITEM_MATRIX || sk_packing_form(item->packing) != SK_FORM_FLOAT)
        item->packing = SK_PACKING_F32;
}

void sk_choose_packing(sk_conversion *c, sk_item *item, bool from_gguf)
{
    if (c->source->status) return;
    if (!(c->has_type && sk_is_matrix(item->kind) && give_type(c, item))) {
        if (c->container == SK_GGUF && !from_gguf) choose_for_gguf(c, item);
        if (c->container == SK_NINFER) choose_for_ninfer(item);
        if (c->container == SK_MLX) choose_for_mlx(c, item);
    }
    if (item->groups.run && sk_packing_width_unit(item->from.packing) > SK_GROUP &&
        sk_packing_width_unit(item->packing) > SK_GROUP)
        sk_convert_refuse(c,
                          "the columns of %s must move, and its blocks of %s cannot be parted; "
                          "choose another type",
                          item->from.name, sk_packing_name(item->packing));
}
