/* What a container's reader finds, on its way to becoming a checkpoint. A reader lists the tensors
 * under their GGUF names, states the hyperparameters and names its container; sk_assemble checks
 * them against each other and undoes the container's conventions.
 *
 * The first failure sticks and later ones are dropped, so code checks `status` only where going on
 * would be unsafe or slow. */
#pragma once

#include "base/affix.h"
#include "base/json.h"
#include "formats/conventions.h"
#include "formats/tensor_names.h"

enum { SK_MAX_LAYERS = 1024, SK_MAX_TENSORS = 1 << 16, SK_MAX_FILES = 1024 };
enum { SK_MAX_EMBEDDED = 16, SK_MAX_RANK = 5, SK_MAX_JSON_SIZE = 64 << 20 };

/* The remedies that end most refusals. */
#define SK_DOWNLOAD_AGAIN "; download it again"
#define SK_USE_ANOTHER "; use another model"

typedef struct {
    sk_tensor tensor;
    char unreadable_type[32]; /* empty when `tensor.packing` holds */
    bool used;                /* accounted for */
    bool taken;               /* as a tensor of the model, its head or its tower */

    /* Its row in a GGUF file's table. */
    uint32_t position, rank;
    uint64_t dimensions[SK_MAX_RANK];
} sk_stored_tensor;

typedef struct {
    char name[48];
    uint64_t offset, size, resumes_at; /* as sk_read_across takes them, in the first file */
} sk_embedded_file;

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

    sk_container container; /* whose conventions the tensors follow */
    bool grouped_out;       /* GGUF's tiled heads are grouped in the columns of a rotated ssm_out */

    /* A .ninfer file's stand in for those of a folder. */
    sk_embedded_file embedded[SK_MAX_EMBEDDED];
    size_t n_embedded;
    bool has_other_drafters; /* its proposal head or DFlash, which are not read */
} sk_source;

/* Cache paths are long enough to push the cause and the remedy out of a message. */
const char *sk_last_component(const char *path);

/* Fails with "<file name> <message>". */
void sk_refuse(sk_source *source, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline void sk_out_of_memory_if(sk_source *source, bool lacking)
{
    if (lacking && !source->status) source->status = sk_out_of_memory(source->err);
}

/* Zeroed memory, or NULL after recording the failure. */
void *sk_source_alloc(sk_source *source, size_t n, size_t size);
char *sk_source_copy_text(sk_source *source, const char *text);

/* Lasts as long as the checkpoint. */
sk_piece *sk_source_new_piece(sk_source *source);

/* Records the status of a call that was given `source->err`, unless something failed before. */
#define SK_STEP(source, call) ((source)->status = (source)->status ? (source)->status : (call))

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

/* The readers. Each ends by assembling the checkpoint and reading its vocabulary. */
void sk_read_gguf(sk_source *source, const sk_file *file);
void sk_read_ninfer(sk_source *source, const sk_file *file);
void sk_read_huggingface(sk_source *source, const char *folder);

/* Chooses among them. The source is to be finished even after a failure. */
void sk_source_read(sk_source *source, const char *path, sankan_error *err);
/* Releases the list of tensors, and hands over the checkpoint or, after a failure, closes it. */
sankan_status sk_source_finish(sk_source *source, sk_checkpoint **checkpoint);
