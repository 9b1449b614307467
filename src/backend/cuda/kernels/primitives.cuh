/* Everything that the kernels need from the hardware. The tests have a CPU stand-in for this file.
 *
 * Fragments are laid out as in the PTX manual's "Matrix Fragments for mma.m16n8k16" and
 * "mma.m16n8k32". With g = lane / 4 and q = lane % 4, and a register holding n = 2 or 4 elements:
 *   a[0], a[1]: rows g and g + 8, columns n * q on;   a[2], a[3]: the same, 4 * n columns later
 *   b0, b1:     column g, rows n * q on, and 4 * n rows later
 *   d[0], d[1]: row g, columns 2 * q and 2 * q + 1;   d[2], d[3]: row g + 8 */
#pragma once

#include <cuda_fp16.h>
#include <stdint.h>

#define SK_ARCH __CUDA_ARCH__
#define DEVICE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define KERNEL(name, args_type, threads, blocks)                                                   \
    extern "C" __global__ __launch_bounds__(threads, blocks) void name(                            \
        const __grid_constant__ args_type args)

DEVICE char *shared_memory()
{
    extern __shared__ __align__(128) char bytes[];
    return bytes;
}

/* Warps */

DEVICE float shuffle(float value, int lane)
{
    return __shfl_sync(~0U, value, lane);
}

DEVICE float shuffle_xor(float value, int mask)
{
    return __shfl_xor_sync(~0U, value, mask);
}

/* For a value that all lanes share: once the compiler knows that, it uses the scalar registers. */
DEVICE int uniform(int value)
{
    return __shfl_sync(~0U, value, 0);
}

DEVICE bool warp_any(bool condition)
{
    return __any_sync(~0U, condition);
}

DEVICE uint32_t warp_max(uint32_t value)
{
#if SK_ARCH >= 800
    return __reduce_max_sync(~0U, value);
#else
    for (int mask = 16; mask; mask /= 2) value = max(value, __shfl_xor_sync(~0U, value, mask));
    return value;
#endif
}

/* Arithmetic */

DEVICE uint32_t pack_f16(float low, float high)
{
    __half2 pair = __floats2half2_rn(low, high);
    return *(uint32_t *)&pair;
}

DEVICE float2 unpack_f16(uint32_t pair)
{
    return __half22float2(*(__half2 *)&pair);
}

DEVICE uint32_t subtract_f16(uint32_t a, uint32_t b)
{
    __half2 difference = __hsub2(*(__half2 *)&a, *(__half2 *)&b);
    return *(uint32_t *)&difference;
}

DEVICE float fast_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* Tensor cores. Turing has only smaller shapes, which make up the same products. */

DEVICE void mma_s8(int d[4], const uint32_t a[4], uint32_t b0, uint32_t b1)
{
#if SK_ARCH >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
    UNROLL for (int i = 0; i < 4; i++) asm(
        "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};" :
        "+r"(d[i % 2 * 2]), "+r"(d[i % 2 * 2 + 1]) : "r"(a[i]), "r"(i < 2 ? b0 : b1));
#endif
}

DEVICE void mma_f16(float d[4], const uint32_t a[4], uint32_t b0, uint32_t b1)
{
#if SK_ARCH >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
    UNROLL for (int i = 0; i < 2; i++) asm(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};" : "+f"(d[0]),
        "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i ? b1 : b0));
#endif
}

/* Dependent launch. From Hopper on, a kernel starts while earlier ones still run. Until it has
 * waited, it may read only what no kernel of the step writes, and may write nothing. */

DEVICE void let_next_kernel_start()
{
#if SK_ARCH >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void wait_for_inputs()
{
#if SK_ARCH >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* Copies to shared memory that run behind the arithmetic: by the bulk copy engine from Hopper on,
 * by cp.async on Ampere and Ada, and at once on Turing. A whole warp makes each call. It fills
 * numbered stages in turn, two at most at a time, and has two barriers of its own for them.
 * Addresses and sizes are multiples of 16. */

DEVICE uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

#if SK_ARCH >= 900
DEVICE bool one_lane()
{
    uint32_t chosen;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(chosen));
    return chosen;
}
#endif

DEVICE void fetch_init(uint64_t *barriers)
{
#if SK_ARCH >= 900
    if (one_lane())
        asm volatile("mbarrier.init.shared.b64 [%0], 1;"
                     "mbarrier.init.shared.b64 [%0 + 8], 1;"
                     "fence.proxy.async.shared::cta;" ::"r"(shared_address(barriers))
                     : "memory");
    __syncwarp();
#endif
}

/* On RTX 50 cards a copy to the cluster becomes a call into the driver, which is slow and takes
 * gigabytes. Toolkits older than those cards know no other target. */
#if SK_ARCH >= 1000
#define BULK_TARGET "shared::cta"
#else
#define BULK_TARGET "shared::cluster"
#endif

/* Data that is read `once` makes way in the L2 cache for what will be read again. */
DEVICE void fetch(uint64_t *barriers, int stage, char *to, const char *from, int size, bool once)
{
#if SK_ARCH >= 900
    const uint64_t evict_first = 0x12f0000000000000, evict_normal = 0x1000000000000000;
    if (one_lane())
        asm volatile("mbarrier.expect_tx.relaxed.cta.shared.b64 [%3], %2;"
                     "cp.async.bulk." BULK_TARGET ".global.mbarrier::complete_tx::bytes"
                     ".L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
                     "l"(from), "r"(size), "r"(shared_address(barriers + (stage & 1))),
                     "l"(once ? evict_first : evict_normal)
                     : "memory");
#else
    for (int i = threadIdx.x % 32 * 16; i < size; i += 512)
#if SK_ARCH >= 800
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to + i)),
                     "l"(from + i)
                     : "memory");
#else
        *(uint4 *)(to + i) = __ldcg((const uint4 *)(from + i));
#endif
#endif
}

/* Ends the stage's copies, of which there may be none. */
DEVICE void fetch_commit(uint64_t *barriers, int stage)
{
#if SK_ARCH >= 900
    if (one_lane())
        asm volatile(
            "mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(barriers + (stage & 1)))
            : "memory");
#elif SK_ARCH >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for the stage; LATER stages have been committed since. */
template <int LATER>
DEVICE void fetch_wait(uint64_t *barriers, int stage)
{
#if SK_ARCH >= 900
    for (uint32_t done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(shared_address(barriers + (stage & 1))), "r"(stage >> 1 & 1)
                     : "memory");
#elif SK_ARCH >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(LATER) : "memory");
#endif
    __syncwarp();
}

/* A whole warp asks for the bytes to be brought into the L2 cache. */
DEVICE void prefetch(const void *from, int size)
{
#if SK_ARCH >= 900
    if (one_lane())
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(size));
#else
    for (int i = threadIdx.x % 32 * 128; i < size; i += 32 * 128)
        asm volatile("prefetch.global.L2 [%0];" ::"l"((const char *)from + i));
#endif
}
