/* A full page, blanked from a position, must be the page of a sequence that ended there. */
#include <stdlib.h>

#include "support/harness.h"

enum { N_HEADS = 2, ROPE_WIDTH = 16 };

/* The caller frees the bytes. */
static char *page_after(sk_backend *backend, const sk_attention_shape *shape, size_t n_rows)
{
    size_t n = (size_t)SK_PAGE_POSITIONS * N_HEADS * shape->head_width;
    float *values = test_random_floats(&(test_random){1}, 2 * n, 0, 1);
    sk_step_limits limits = {.n_rows = SK_PAGE_POSITIONS, .attention = *shape};
    sk_attention attention = {
        .shape = *shape,
        .query = test_upload(backend, values, n),
        .key = test_upload(backend, values, n),
        .value = test_upload(backend, values + n, n),
        .rope = test_upload(backend, values, n),
        .pages = test_device_alloc(backend, backend->page_size(backend, shape)),
        .tails = test_device_alloc(backend, backend->tail_size(backend, &limits) + 1),
    };
    free(values);
    sk_segment segment = {.n_rows = n_rows, .pages = &(int32_t){0}, .prompt = true};
    sk_batch batch = {&segment, 1, .n_rows = n_rows};
    if (backend->begin(backend, &batch)) backend->attend(backend, &attention);
    backend->end(backend);
    return test_download(backend, attention.pages, backend->page_size(backend, shape));
}

static void check(size_t device, size_t width, sk_kv_type type)
{
    sk_step_limits limits = {.n_rows = SK_PAGE_POSITIONS,
                             .n_segments = 1,
                             .n_positions = SK_PAGE_POSITIONS,
                             .attention = {N_HEADS, N_HEADS, width, ROPE_WIDTH, type}};
    test_device opened = test_device_open(device, 1, &limits);
    sk_backend *backend = opened.backend;
    size_t size = backend->page_size(backend, &limits.attention);
    char *page = page_after(backend, &limits.attention, SK_PAGE_POSITIONS);
    static const size_t positions[] = {63, 48, 29, 6, 1};
    for (size_t i = 0; i < SK_COUNT(positions); i++) {
        char *expected = page_after(backend, &limits.attention, positions[i]);
        assert_memory_not_equal(page, expected, size);
        backend->blank_page(&limits.attention, page, positions[i]);
        if (memcmp(page, expected, size) != 0)
            fail_msg("%s, cache type %d, heads of %zu, from %zu", test_device_name(device), type,
                     width, positions[i]);
        free(expected);
    }
    free(page);
    test_device_close(&opened);
}

static void every_cache_type(void **state)
{
    (void)state;
    for (size_t device = 0; device < test_n_devices(); device++) {
        if (test_device_repeats_mixers(device)) continue;
        sk_kv_type last = test_device_is_cpu(device) ? SK_KV_F32 : SK_KV_F16;
        for (sk_kv_type type = SK_KV_INT8; type <= last; type++) {
            check(device, 32, type);
            check(device, 256, type);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_cache_type)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
