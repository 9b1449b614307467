#include "formats/tensor.h"

#include <stdlib.h>

#include "formats/pieces.h"

size_t sk_stored_row(const sk_row_order *order, size_t row)
{
    if (!order->run || row < order->start) return row;
    size_t place = (row - order->start) / order->run % (order->n_outer * order->n_inner);
    size_t stored = place % order->n_inner * order->n_outer + place / order->n_inner;
    return row - place * order->run + stored * order->run;
}

size_t sk_stored_together(const sk_row_order *order, size_t row, size_t most)
{
    if (!order->run) return most;
    size_t start = sk_stored_row(order, row), n = 1;
    while (n < most && sk_stored_row(order, row + n) == start + n) n++;
    return n;
}

static sankan_status read_stored(const sk_tensor *tensor, size_t row_size, size_t row,
                                 size_t n_rows, uint8_t *raw, sankan_error *err)
{
    if (tensor->pieces)
        return sk_read_pieces(tensor, row * tensor->n_cols, n_rows * tensor->n_cols, raw, err);
    return sk_file_read_original(tensor->file, tensor->offset + row * row_size, raw,
                                 n_rows * row_size, err);
}

/* One read for each stretch of rows that lie together. */
static sankan_status read_runs(const sk_tensor *tensor, size_t first, size_t n_rows, uint8_t *raw,
                               sankan_error *err)
{
    size_t row_size = sk_packing_row_size(tensor->packing, tensor->n_cols);
    for (size_t done = 0, n; done < n_rows; done += n) {
        size_t start = sk_stored_row(&tensor->order, first + done);
        n = sk_stored_together(&tensor->order, first + done, n_rows - done);
        SK_TRY(read_stored(tensor, row_size, start, n, raw + done * row_size, err));
    }
    return SANKAN_OK;
}

/* Rows that move singly stay near their places, so one read spans them all. */
static sankan_status read_scattered(const sk_tensor *tensor, size_t first, size_t n_rows,
                                    uint8_t *raw, sankan_error *err)
{
    size_t row_size = sk_packing_row_size(tensor->packing, tensor->n_cols);
    size_t lowest = SIZE_MAX, highest = 0;
    for (size_t i = 0; i < n_rows; i++) {
        lowest = sk_min(lowest, sk_stored_row(&tensor->order, first + i));
        highest = sk_max(highest, sk_stored_row(&tensor->order, first + i));
    }
    uint8_t *span = malloc((highest - lowest + 1) * row_size);
    if (!span) return sk_out_of_memory(err);
    sankan_status status = read_stored(tensor, row_size, lowest, highest - lowest + 1, span, err);
    for (size_t i = 0; i < n_rows && !status; i++)
        memcpy(raw + i * row_size,
               span + (sk_stored_row(&tensor->order, first + i) - lowest) * row_size, row_size);
    free(span);
    return status;
}

/* Packs one 2-bit field of each of `n` bytes as I2_S. */
static void pack_field(const uint8_t *restrict bytes, size_t n, unsigned shift,
                       uint8_t *restrict packed)
{
    for (size_t i = 0; i < n; i += SK_GROUP, packed += SK_GROUP / 4)
        for (size_t m = 0; m < SK_GROUP / 4; m++) {
            uint8_t fields = 0;
            for (size_t k = 0; k < 4; k++)
                fields = (uint8_t)(fields << 2 | (bytes[i + 32 * k + m] >> shift & 3));
            packed[m] = fields;
        }
}

/* Field n of stored row r belongs to row r + n * n_rows / 4. */
static sankan_status read_stacked(const sk_tensor *tensor, size_t first, size_t n_rows,
                                  uint8_t *raw, sankan_error *err)
{
    size_t quarter = tensor->n_rows / 4, width = tensor->n_cols;
    uint8_t *bytes = malloc(sk_min(n_rows, quarter) * width);
    if (!bytes) return sk_out_of_memory(err);
    sankan_status status = SANKAN_OK;
    for (size_t done = 0, n; done < n_rows && !status; done += n) {
        size_t row = first + done;
        n = sk_min(n_rows - done, quarter - row % quarter);
        status = read_stored(tensor, width, row % quarter, n, bytes, err);
        if (!status)
            pack_field(bytes, n * width, (unsigned)(2 * (row / quarter)), raw + done * width / 4);
    }
    free(bytes);
    return status;
}

sankan_status sk_tensor_read(const sk_tensor *tensor, size_t first_row, size_t n_rows, void *raw,
                             sankan_error *err)
{
    if (!n_rows) return SANKAN_OK;
    if (!tensor->file) {
        size_t row_size = sk_packing_row_size(tensor->packing, tensor->n_cols);
        memcpy(raw, (const char *)tensor->memory + first_row * row_size, n_rows * row_size);
        return SANKAN_OK;
    }
    size_t first = tensor->rows_before + first_row;
    if (tensor->stacked) return read_stacked(tensor, first, n_rows, raw, err);
    if (tensor->order.run == 1) return read_scattered(tensor, first, n_rows, raw, err);
    return read_runs(tensor, first, n_rows, raw, err);
}
