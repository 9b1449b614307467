/* What a container's reader finds, on its way to becoming a checkpoint. A reader lists the tensors
 * under their GGUF names, states the hyperparameters and names its conventions; sk_assemble checks
 * them against each other and undoes the conventions.
 *
 * The first failure sticks and later ones are dropped, so code checks `status` only where going on
 * would be unsafe or slow. */
#pragma once

#include "base/json.h"
#include "formats/checkpoint.h"

enum { SK_MAX_LAYERS = 1024, SK_MAX_TENSORS = 1 << 16, SK_MAX_FILES = 1024 };

/* The remedies that end most refusals. */
#define SK_DOWNLOAD_AGAIN "; download it again"
#define SK_USE_ANOTHER "; use another model"

#define SK_MLX_REFUSAL "belongs to an MLX pack, which sankan does not read; use the GGUF file"

typedef struct {
    sk_tensor tensor;
    char unreadable_type[16]; /* empty when `tensor.packing` holds */
    bool used;
} sk_stored_tensor;

typedef struct {
    enum { SK_ROPE_PLAIN, SK_ROPE_LINEAR, SK_ROPE_YARN, SK_ROPE_LLAMA3 } kind;
    double base, factor, original_context;
    /* Frequencies that turn more than `fast` times in the original context are kept; those that
     * turn fewer than `slow` times are divided by `factor`. */
    double fast, slow;
    double magnitude;   /* 0 for the kind's own */
    size_t sections[3]; /* how many frequencies follow the time, the row and the column */
} sk_rope_settings;

typedef struct {
    sk_checkpoint *checkpoint;
    const char *path; /* what refusals name */
    sankan_status status;
    sankan_error *err;

    sk_buffer tensors; /* sk_stored_tensor */
    sk_rope_settings rope;
    bool recurrent[SK_MAX_LAYERS];
    bool needs_output; /* the embedding may not stand in for the head */

    bool tiled_heads;     /* DeltaNet value head h belongs to key head h % key heads */
    bool grouped_out;     /* but not in the columns of a rotated ssm_out */
    bool adjacent_pairs;  /* RoPE pairs element 2i with 2i + 1 */
    bool norms_less_one;  /* all but ssm_norm */
    bool decay_logarithm; /* ssm_a holds A_log */
} sk_source;

/* Fails with "<file name> <message>". */
void sk_refuse(sk_source *source, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Zeroed memory, or NULL after recording the failure. */
void *sk_source_alloc(sk_source *source, size_t n, size_t size);
char *sk_source_copy_text(sk_source *source, const char *text);

/* Records the status of a call that was given `source->err`, unless something failed before. */
#define SK_STEP(source, call) ((source)->status = (source)->status ? (source)->status : (call))

/* In any letter case. */
bool sk_ends_with(const char *text, const char *suffix);

/* Steps past `prefix` if the text starts with it. */
bool sk_skip_prefix(const char **text, const char *prefix);

/* Refuses a file that starts as a web page or a Git LFS pointer does. */
void sk_refuse_failed_download(sk_source *source, const char *start);

/* Opens one of the checkpoint's weight files, which refusals then name. */
const sk_file *sk_source_open_file(sk_source *source, const char *path);

/* A tensor of one element, to be given its dimensions from the innermost, number 0, outward. An
 * impossible size returns false. */
sk_stored_tensor sk_stored_scalar(const sk_file *file);
bool sk_add_dimension(sk_tensor *tensor, size_t index, uint64_t size);

sk_stored_tensor *sk_source_tensors(const sk_source *source, size_t *n_tensors);
void sk_source_add_tensor(sk_source *source, const sk_stored_tensor *stored);

/* Ends the listing and refuses repeated names. Only then can tensors be found. */
void sk_source_index_tensors(sk_source *source);
sk_stored_tensor *sk_source_find_tensor(const sk_source *source, const char *name);

/* All of a tensor as finite floats, to be freed, or NULL. */
float *sk_source_read_floats(sk_source *source, const sk_tensor *tensor);

/* To be freed, or NULL. */
char *sk_source_path_in(sk_source *source, const char *folder, const char *name);
bool sk_source_has_file(sk_source *source, const char *folder, const char *name);

/* Later refusals give `name`, which must last. */
void sk_source_read_text(sk_source *source, const char *folder, const char *name, size_t limit,
                         sk_buffer *text);

/* These give a JSON object to be released, or NULL. An absent file is no failure. */
json_object *sk_source_parse_json(sk_source *source, const char *text, size_t size);
json_object *sk_source_read_json(sk_source *source, const char *folder, const char *name);

/* The readers. Each ends by assembling the checkpoint and reading its vocabulary. */
void sk_read_gguf(sk_source *source);
void sk_read_huggingface(sk_source *source, const char *folder);

/* Checks the prism.hadamard.* members of `keys`, if any, and marks the tensors that they list. */
void sk_read_hadamard_contract(sk_source *source, const json_object *keys);

/* Fills the checkpoint's RoPE tables. `divisors` is NULL or one per frequency. */
void sk_build_rope(sk_source *source, const float *divisors);

void sk_assemble(sk_source *source);

/* The assembler's checks. A size is from 1 to `most`, and a multiple of `unit`. */
void sk_check_size(sk_source *source, const char *what, size_t size, size_t unit, size_t most);
void sk_expect_floats(sk_source *source, const sk_tensor *tensor);
void sk_expect_used(sk_source *source, const sk_stored_tensor *stored);
/* Marks the tensor as used. It must exist, be readable and have this shape. */
sk_tensor sk_take_tensor(sk_source *source, const char *name, size_t n_rows, size_t n_cols);
/* A norm's multipliers, to be freed, or NULL. */
float *sk_take_norm(sk_source *source, const char *name, size_t n);
void sk_take_layer(sk_source *source, size_t index, bool recurrent, sk_layer *layer);

void sk_checkpoint_drop_draft(sk_checkpoint *checkpoint);
