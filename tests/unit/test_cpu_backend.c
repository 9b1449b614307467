/* The CPU back end's choice of kernels, and its use of memory. */
#include "backend/cpu/kernels.h"
#include "base/arena.h"
#include "base/cpu_features.h"
#include "support/harness.h"

static const char *chosen(const char *tier, unsigned features)
{
    static sankan_error err;
    const sk_cpu_kernels *kernels;
    return sk_cpu_choose(&kernels, tier, features, &err) ? err.message : kernels->name;
}

static void the_best_kernels_that_the_cpu_runs(void **state)
{
    (void)state;
    assert_string_equal(chosen(NULL, 0), "plain C");
    assert_string_equal(chosen("C", ~0U), "plain C");
    assert_non_null(strstr(chosen("sse", ~0U), "unknown CPU tier 'sse'"));
    assert_non_null(strstr(chosen("neon", 0), "use auto, which here is c"));
#if defined(__x86_64__)
    unsigned skylake = SK_CPU_AVX2 | SK_CPU_AVX512;
    assert_string_equal(chosen("auto", ~0U), "AVX-512 VBMI");
    assert_string_equal(chosen("auto", skylake | SK_CPU_AVX512_VNNI), "AVX-512 VNNI");
    assert_string_equal(chosen("auto", skylake | SK_CPU_AVX512_VBMI), "AVX-512");
    assert_string_equal(chosen("avx2", skylake), "AVX2");
    assert_string_equal(chosen("avx2", ~0U), "AVX2 VNNI");
    assert_non_null(strstr(chosen("avx512", SK_CPU_AVX2), "use auto, which here is avx2"));
#elif defined(__aarch64__)
    assert_string_equal(chosen("auto", SK_CPU_DOTPROD), "NEON");
#endif
}

static void ternary_weights_stay_small(void **state)
{
    (void)state;
    sk_tensor tensor = {.n_rows = 5120, .n_cols = 17408, .packing = SK_PACKING_PTQ1_0};
    size_t file_size = tensor.n_rows * sk_packing_row_size(tensor.packing, tensor.n_cols);
    sk_pool *pool = NULL;
    assert_int_equal(sk_pool_create(&pool, 1, NULL), SANKAN_OK);
    for (size_t i = 0; i < sk_cpu_n_kernel_sets; i++) {
        sk_backend *cpu = NULL;
        assert_int_equal(sk_cpu_create_with(&cpu, &sk_cpu_kernel_sets[i], pool, NULL), SANKAN_OK);
        size_t percent = sk_cpu_kernel_sets[i].tables ? 104 : 122;
        assert_in_range(cpu->matrix_size(cpu, SK_FORM_TERNARY, &tensor), file_size,
                        file_size * percent / 100);
        cpu->destroy(cpu);
    }
    sk_pool_destroy(pool);
}

static void arena_allocations_are_zero_aligned_and_apart(void **state)
{
    (void)state;
    static const size_t sizes[] = {1, 1000, (2 << 20) - 64, 77, 5 << 20, 3 << 20, 64, 900000};
    unsigned char *blocks[SK_COUNT(sizes)];
    sk_arena arena = {0};
    for (size_t i = 0; i < SK_COUNT(sizes); i++) {
        void *undone = sk_arena_alloc(&arena, sizes[i]);
        memset(undone, 0xff, sizes[i]);
        sk_arena_undo(&arena, undone);
        blocks[i] = sk_arena_alloc(&arena, sizes[i]);
        assert_ptr_equal(blocks[i], undone);
        assert_int_equal((uintptr_t)blocks[i] % 64, 0);
        assert_int_equal(blocks[i][0] | blocks[i][sizes[i] - 1], 0);
        memset(blocks[i], (int)i + 1, sizes[i]);
    }
    for (size_t i = 0; i < SK_COUNT(sizes); i++)
        assert_int_equal(blocks[i][0] + blocks[i][sizes[i] - 1], 2 * (i + 1));
    assert_null(sk_arena_alloc(&arena, SIZE_MAX - 8));
    sk_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_best_kernels_that_the_cpu_runs),
        cmocka_unit_test(ternary_weights_stay_small),
        cmocka_unit_test(arena_allocations_are_zero_aligned_and_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
