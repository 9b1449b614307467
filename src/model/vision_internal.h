/* The tower on its device, as vision.c and vision_load.c share it. */
#pragma once

#include "model/vision.h"

/* An sk_affine on the device. */
typedef struct {
    const sk_matrix *matrix;
    const float *weight; /* a norm's, in place of the matrix */
    const float *bias;
} sk_device_affine;

typedef struct {
    sk_device_affine attention_norm, qkv, attention_out;
    sk_device_affine ffn_norm, ffn_up, ffn_down;
} sk_device_block;

struct sk_vision {
    const sk_model *model;
    const sk_tower *tower;
    size_t max_tokens;
    sk_vision_place place;

    sk_backend *backend; /* NULL until loading begins */
    size_t piece_rows;   /* patches; a whole number of tokens */
    size_t n_parts_loaded;
    sk_device_affine embedding, merger_norm, merger_up, merger_down;
    sk_device_block *blocks;
    float *residual, *qkv, *rope;      /* for all patches */
    float *narrow, *wide, *token_rows; /* for a piece */

    /* On the host. */
    float *positions, *staging;

    sk_vision_job job;
    size_t n_patches;
    size_t pass, first_patch; /* of the next piece */
};

bool sk_vision_is_loaded(const sk_vision *vision);

/* Whether the model's GPU gives what the CPU gives for a part of this tower. */
bool sk_vision_trusts_gpu(const sk_vision *vision);

/* Chooses the device, or loads one more matrix. A failure unloads all. */
sankan_status sk_vision_load_more(sk_vision *vision, sankan_error *err);
void sk_vision_unload(sk_vision *vision);
