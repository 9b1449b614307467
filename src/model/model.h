/* A checkpoint loaded on to its devices, and the step that runs it. One thread at a time. */
#pragma once

#include "backend/backend.h"

#define SK_CHOOSE_SPILL_SIZE SIZE_MAX

/* Zero or NULL means "choose". */
typedef struct {
    const char *device; /* as in sankan_engine_options */
    const char *cpu_tier;
    size_t n_threads;
    bool limit_gpu_layers;
    size_t n_gpu_layers;
    size_t gpu_memory; /* a cap, in bytes */
    bool gpu_compact;  /* use the consumer cards' layout and kernels on any card */
    sk_kv_type kv_type;
    size_t n_positions; /* that the cache holds, over all sequences */
    size_t n_slots;     /* per-sequence states: one for each live sequence and each checkpoint */
    size_t n_rows;      /* per step */
    size_t n_outputs;   /* rows with logits per step; by default n_slots */
    /* Bytes of host memory to leave for the caller's spilled slots and pages: none at 0, or
     * SK_CHOOSE_SPILL_SIZE. */
    size_t spill_size;
    size_t n_draft_rows;               /* with logits, beyond n_outputs, as far as n_rows allows */
    const sk_draft_block *draft_block; /* borrowed; or NULL */
    bool drafting_gives_way;           /* when memory is short: first the block, then the rows */
} sk_model_options;

/* What was chosen. */
typedef struct {
    char devices[256]; /* such as "CUDA (RTX 3060) for 50 of 64 layers, CPU (AVX2, 8 threads)" */
    char notice[512];  /* why a GPU was passed over, or empty */
    sk_kv_type kv_type;
    size_t n_positions; /* the most that one sequence may have */
    size_t n_pages, n_slots, n_rows, n_outputs;
    size_t n_layers, n_gpu_layers;
    /* Bytes, over all devices. `cache` is for all pages and slots when full. */
    size_t weights_size, cache_size, work_size;
    size_t position_size, page_size, slot_size;
    size_t spill_size;
    size_t n_verified_rows; /* the most in a step of SK_PASS_VERIFY; 0 without drafting */
    bool has_draft_head;
} sk_model_plan;

typedef struct sk_model sk_model;

/* As sankan_list_devices. */
size_t sk_list_devices(sankan_device *devices, size_t capacity);

/* Chooses devices and sizes, and reads no weights. Borrows the checkpoint. */
sankan_status sk_model_create(sk_model **model, const sk_checkpoint *checkpoint,
                              const sk_model_options *options, sankan_error *err);
void sk_model_destroy(sk_model *model);
const sk_model_plan *sk_model_get_plan(const sk_model *model);

/* Fails at once when the plan does not fit in memory. `progress`, if given, hears the share done
 * and returns false to cancel. */
sankan_status sk_model_load(sk_model *model, bool (*progress)(void *context, double share),
                            void *context, sankan_error *err);

typedef struct {
    int32_t token;          /* below n_vocab */
    const float *embedding; /* used in the token's place when not NULL */
    int32_t position[3];    /* time, row, column; for text all the same */
} sk_row;

/* Runs one ragged batch: prefill, decode and many sequences at once are this same call. The caller
 * hands out pages and slots. `candidates` receives n_outputs * n_candidates. */
sankan_status sk_model_step(sk_model *model, const sk_batch *batch, const sk_row *rows,
                            sk_candidate *candidates, sankan_error *err);

/* The whole logits of the last step's outputs from `first` on. */
sankan_status sk_model_read_logits(sk_model *model, size_t first, size_t n, float *logits,
                                   sankan_error *err);

/* A checkpoint is a copy of a slot, together with the pages up to its length. */
void sk_model_copy_slot(sk_model *model, size_t to, size_t from);
void sk_model_copy_page(sk_model *model, int32_t to, int32_t from);

/* Zero the keys and values that earlier sequences left in a page, or in a slot's tails. */
void sk_model_clear_page(sk_model *model, int32_t page);
void sk_model_clear_tails(sk_model *model, size_t slot);

/* To and from the host, as the plan's slot_size or page_size bytes. */
sankan_status sk_model_read_slot(sk_model *model, size_t slot, void *bytes, sankan_error *err);
sankan_status sk_model_read_page(sk_model *model, int32_t page, void *bytes, sankan_error *err);
void sk_model_write_slot(sk_model *model, size_t slot, const void *bytes);
void sk_model_write_page(sk_model *model, int32_t page, const void *bytes);

/* Zeroes those bytes of a page from a position in it on: they may be another sequence's. */
void sk_model_blank_page(const sk_model *model, void *bytes, size_t position);

/* A hash of all that gives those bytes their meaning: the weights, which it reads through, and
 * each layer's device and layout. Once the model is loaded, any thread may call it at any time. */
sankan_status sk_model_identify(const sk_model *model, uint64_t *identity, sankan_error *err);
