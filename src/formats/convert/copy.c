/* Streams tensors from the input to the output, a strip of rows to each thread at a time. */
#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

#include "formats/convert/conversion.h"
#include "formats/convert/recode.h"

enum { STRIP_WEIGHTS = 1 << 20, STRIPS_PER_REPORT = 64, FLUSH_SIZE = 64 << 20 };

typedef struct {
    uint8_t *rows, *spare; /* each step reads the first, writes the second and swaps them */
    float change;
} worker;

typedef struct {
    sk_conversion *c;
    const sk_item *item;
    const sk_file *file; /* NULL to try the rows without writing them */
    uint64_t data_start;
    size_t strip_rows, first_strip;
    worker *workers;
} copy_job;

uint64_t sk_item_size(const sk_item *item)
{
    return item->n_rows * sk_packing_row_size(item->packing, item->n_cols);
}

static void swap(worker *w)
{
    uint8_t *rows = w->rows;
    w->rows = w->spare;
    w->spare = rows;
}

static sankan_status read_rows(const sk_item *item, size_t first, size_t n_rows, uint8_t *raw,
                               sankan_error *err)
{
    size_t row_size = sk_packing_row_size(item->from.packing, item->from.n_cols);
    for (size_t done = 0, n; done < n_rows; done += n) {
        size_t start = sk_stored_row(&item->rows, first + done);
        n = sk_stored_together(&item->rows, first + done, n_rows - done);
        SK_TRY(sk_tensor_read(&item->from, start, n, raw + done * row_size, err));
    }
    return SANKAN_OK;
}

/* Each row is one whole grid of the order, so the groups can be counted straight through. */
static void move_groups(const sk_item *item, sk_packing packing, size_t n_weights, worker *w)
{
    size_t size = sk_packing_row_size(packing, SK_GROUP);
    for (size_t group = 0; group < n_weights / SK_GROUP; group++)
        memcpy(w->spare + group * size, w->rows + sk_stored_row(&item->groups, group) * size, size);
    swap(w);
}

static void drop_padding(const sk_item *item, size_t n_rows, uint8_t *rows)
{
    size_t padded = sk_packing_row_size(item->packing, item->from.n_cols);
    size_t size = sk_packing_row_size(item->packing, item->n_cols);
    for (size_t row = 1; size < padded && row < n_rows; row++)
        memmove(rows + row * size, rows + row * padded, size);
}

static sankan_status refuse_unfit(const sk_item *item, sankan_error *err)
{
    sk_form form = sk_packing_form(item->packing);
    const char *name = item->from.name, *type = sk_packing_name(item->packing);
    if (form == SK_FORM_FLOAT)
        return sk_fail(err, SANKAN_E_UNSUPPORTED, "%s has weights that %s cannot hold", name, type);
    if (sk_packing_form(item->from.packing) > SK_FORM_TERNARY)
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "%s is not %s with the 16-bit scales of %s, and sankan does not quantise; "
                       "use a Bonsai model, or a type with smaller groups",
                       name, form == SK_FORM_BINARY ? "binary" : "ternary", type);
    return sk_fail(err, SANKAN_E_UNSUPPORTED,
                   "%s would lose codes or scales of %s, which has %s; write a .gguf file in "
                   "another type",
                   item->coding == SK_CODING_BLOCKS ? type : "this container", name,
                   item->from.scale != 1    ? "a 32-bit scale"
                   : form == SK_FORM_BINARY ? "zeros"
                                            : "finer scales, or weights of twice the scale");
}

static sankan_status recode_rows(const sk_item *item, size_t n_rows, worker *w, sankan_error *err)
{
    size_t n = n_rows * item->from.n_cols;
    bool move_first = sk_packing_width_unit(item->from.packing) <= SK_GROUP;
    if (item->groups.run && move_first) move_groups(item, item->from.packing, n, w);
    if (item->packing != item->from.packing) {
        sk_recoded outcome =
            sk_recode(&item->from, w->rows, n, item->packing, w->spare, &w->change);
        if (outcome == SK_RECODED_NOT_FINITE)
            return sk_fail(err, SANKAN_E_FORMAT,
                           "%s has scales or weights that are not finite" SK_DOWNLOAD_AGAIN,
                           item->from.name);
        if (outcome == SK_RECODED_UNFIT || (item->exact && w->change > 0))
            return refuse_unfit(item, err);
        swap(w);
    }
    if (item->groups.run && !move_first) move_groups(item, item->packing, n, w);
    drop_padding(item, n_rows, w->rows);
    return SANKAN_OK;
}

static sankan_status write_rows(copy_job *job, size_t first, size_t n_rows, worker *w,
                                sankan_error *err)
{
    const sk_item *item = job->item;
    sk_conversion *c = job->c;
    size_t n = n_rows * item->n_cols;
    uint8_t *planes[SK_N_PLANES] = {item->coding == SK_CODING_BLOCKS ? w->rows : w->spare};
    for (sk_plane plane = 1; plane < SK_N_PLANES; plane++)
        planes[plane] =
            planes[plane - 1] + sk_plane_size(item->coding, item->packing, plane - 1, n);
    if (item->coding != SK_CODING_BLOCKS && !sk_part_blocks(item->coding, w->rows, n, planes))
        return refuse_unfit(item, err);

    for (sk_plane plane = 0; plane < SK_N_PLANES; plane++) {
        size_t size = sk_plane_size(item->coding, item->packing, plane, n);
        uint64_t offset = item->offsets[plane] +
                          sk_plane_size(item->coding, item->packing, plane, first * item->n_cols);
        SK_TRY(sk_staging_write(&c->staging, job->file, job->data_start + offset, planes[plane],
                                size, err));
        if (c->container != SK_NINFER || !size) continue;
        XXH128_hash_t hash = XXH3_128bits_withSeed(planes[plane], size, offset);
        c->digest[0] += hash.low64;
        c->digest[1] += hash.high64;
    }
    return SANKAN_OK;
}

static sankan_status copy_strip(void *context, size_t index, size_t thread, sankan_error *err)
{
    copy_job *job = context;
    const sk_item *item = job->item;
    worker *w = &job->workers[thread];
    size_t first = (job->first_strip + index) * job->strip_rows;
    size_t n_rows = sk_min(job->strip_rows, item->n_rows - first);
    SK_TRY(read_rows(item, item->first_row + first, n_rows, w->rows, err));
    SK_TRY(recode_rows(item, n_rows, w, err));
    return job->file ? write_rows(job, first, n_rows, w, err) : SANKAN_OK;
}

static void report_progress(sk_conversion *c, const sk_file *file, uint64_t size)
{
    const sankan_convert_options *options = c->options;
    bool flush = (c->done + size) / FLUSH_SIZE > c->done / FLUSH_SIZE;
    c->done += size;
    if (flush) SK_STEP(c->source, sk_staging_flush(&c->staging, file, false, c->source->err));
    if (options->progress && !c->source->status &&
        !options->progress(options->context, NULL, c->done, c->total))
        sk_convert_fail(c, SANKAN_E_CANCELLED, "the conversion was stopped; nothing was written");
}

static sankan_status run_strips(copy_job *job, sankan_error *err)
{
    sk_conversion *c = job->c;
    const sk_item *item = job->item;
    size_t n_strips = sk_div_up(item->n_rows, job->strip_rows);
    size_t row_size = sk_packing_row_size(item->packing, item->n_cols);
    for (; job->first_strip < n_strips && !c->source->status;
         job->first_strip += STRIPS_PER_REPORT) {
        size_t n = sk_min(STRIPS_PER_REPORT, n_strips - job->first_strip);
        SK_TRY(sk_pool_try(c->pool, n, copy_strip, job, err));
        size_t n_rows =
            sk_min(n * job->strip_rows, item->n_rows - job->first_strip * job->strip_rows);
        report_progress(c, job->file, job->file ? n_rows * row_size : 0);
    }
    return SANKAN_OK;
}

/* Returns whether the rows fitted. That they did not is a failure only when writing. */
static bool run_item(sk_conversion *c, const sk_item *item, const sk_file *file,
                     uint64_t data_start)
{
    sk_source *source = c->source;
    size_t n_cols = item->from.n_cols, n_workers = sk_pool_size(c->pool);
    size_t strip_rows = sk_min(sk_div_up(STRIP_WEIGHTS, n_cols), item->n_rows);
    /* An eighth more leaves room for biases. */
    size_t size = strip_rows * sk_max(sk_packing_row_size(item->from.packing, n_cols),
                                      sk_packing_row_size(item->packing, n_cols));
    size = sk_round_up(size + size / 8, 64);
    uint8_t *scratch = source->status ? NULL : malloc(2 * n_workers * size);
    sk_out_of_memory_if(source, !scratch);
    copy_job job = {c,          item,
                    file,       data_start,
                    strip_rows, .workers = sk_source_alloc(source, n_workers, sizeof(worker))};
    for (size_t i = 0; job.workers && i < n_workers; i++)
        job.workers[i] = (worker){scratch + 2 * i * size, scratch + (2 * i + 1) * size, 0};
    sankan_error fault;
    sankan_status status = run_strips(&job, &fault);
    for (size_t i = 0; job.workers && file && i < n_workers; i++)
        c->changes[item->kind] = fmaxf(c->changes[item->kind], job.workers[i].change);
    free(job.workers);
    free(scratch);

    if (status == SANKAN_E_UNSUPPORTED && file) sk_convert_refuse(c, "%s", fault.message);
    if (status && status != SANKAN_E_UNSUPPORTED) sk_convert_fail(c, status, "%s", fault.message);
    return !status;
}

bool sk_item_fits(sk_conversion *c, const sk_item *item)
{
    return run_item(c, item, NULL, 0);
}

sk_file sk_stage_items(sk_conversion *c, const char *name, uint64_t size, uint64_t data_start,
                       const sk_buffer *items)
{
    sk_file file = {0};
    SK_STEP(c->source, sk_staging_create(&c->staging, name, size, &file, c->source->err));
    size_t n;
    const sk_item *list = sk_items_of(items, &n);
    for (size_t i = 0; i < n && !c->source->status; i++) run_item(c, &list[i], &file, data_start);
    return file;
}

void sk_stage_bytes(sk_conversion *c, const sk_file *file, uint64_t offset, const sk_buffer *bytes)
{
    SK_STEP(c->source, bytes->failed ? sk_out_of_memory(c->source->err)
                                     : sk_staging_write(&c->staging, file, offset, bytes->data,
                                                        bytes->size, c->source->err));
}

void sk_finish_file(sk_conversion *c, sk_file *file)
{
    SK_STEP(c->source, sk_staging_flush(&c->staging, file, true, c->source->err));
    sk_file_close(file);
}
