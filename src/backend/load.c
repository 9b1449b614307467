#include "backend/load.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct {
    const sk_tensor *tensor;
    sk_form form;
    size_t strip_rows;
    sk_pack_rows *pack;
    void *context;

    char *scratch; /* per thread: raw rows, values, scales */
    size_t raw_size, values_size, scales_size;

    atomic_bool wider;
} load_job;

static sk_decoded decode(const load_job *job, const void *raw, size_t n, void *values,
                         sk_f16 *scales)
{
    sk_packing packing = job->tensor->packing;
    switch (job->form) {
    case SK_FORM_FLOAT: return sk_decode_floats(packing, raw, n, values);
    case SK_FORM_BLOCKS: return sk_decode_blocks(packing, raw, n, values, scales);
    default: return sk_decode_codes(packing, raw, n, values, scales);
    }
}

static sankan_status load_strip(void *context, size_t strip, size_t thread, sankan_error *err)
{
    load_job *job = context;
    if (atomic_load_explicit(&job->wider, memory_order_relaxed)) return SANKAN_OK;
    const sk_tensor *tensor = job->tensor;
    size_t first_row = strip * job->strip_rows;
    size_t n_rows = sk_min(job->strip_rows, tensor->n_rows - first_row);

    char *raw = job->scratch + thread * (job->raw_size + job->values_size + job->scales_size);
    void *values = raw + job->raw_size;
    sk_f16 *scales = (sk_f16 *)(raw + job->raw_size + job->values_size);
    if (n_rows < job->strip_rows) memset(values, 0, job->values_size + job->scales_size);

    SK_TRY(sk_tensor_read(tensor, first_row, n_rows, raw, err));
    sk_decoded decoded = decode(job, raw, n_rows * tensor->n_cols, values, scales);
    if (decoded == SK_DECODED_NOT_FINITE)
        return sk_fail(err, SANKAN_E_FORMAT,
                       "%s is damaged: %s has scales or weights that are not finite; "
                       "download it again",
                       tensor->file ? tensor->file->path : "a matrix", tensor->name);
    if (decoded == SK_DECODED)
        job->pack(job->context,
                  &(sk_decoded_rows){first_row, job->strip_rows, .codes = values, scales});
    else
        job->wider = true;
    return SANKAN_OK;
}

sankan_status sk_load_rows(sk_pool *pool, const sk_tensor *tensor, sk_form form, size_t strip_rows,
                           sk_pack_rows *pack, void *context, bool *wider, sankan_error *err)
{
    size_t n = strip_rows * tensor->n_cols;
    size_t row_size = sk_packing_row_size(tensor->packing, tensor->n_cols);
    load_job job = {
        .tensor = tensor,
        .form = form,
        .strip_rows = strip_rows,
        .pack = pack,
        .context = context,
        .raw_size = sk_round_up(strip_rows * row_size, 64),
        .values_size = sk_round_up(form == SK_FORM_FLOAT ? n * sizeof(float) : n, 64),
        .scales_size = sk_round_up(n / SK_BLOCK * sizeof(sk_f16), 64),
    };
    job.scratch =
        aligned_alloc(64, sk_pool_size(pool) * (job.raw_size + job.values_size + job.scales_size));
    if (!job.scratch) return sk_out_of_memory(err);
    sankan_status status =
        sk_pool_try(pool, sk_div_up(tensor->n_rows, strip_rows), load_strip, &job, err);
    free(job.scratch);
    *wider = job.wider;
    return status;
}
