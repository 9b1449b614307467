/* What the threads of a workgroup do together. All of them must make each call. */
layout(local_size_x = SK_VK_THREADS) in;

const uint POOL_QUADS = 1024;

shared vec4 pool[POOL_QUADS];
shared float lanes[SK_VK_THREADS];

float reduce(float value, uint first, uint stride, uint count, bool largest)
{
    barrier();
    lanes[THREAD] = value;
    barrier();
    float result = 0;
    UNROLL for (uint i = 0; i < count; i++) {
        float other = lanes[first + i * stride];
        result = largest ? uintBitsToFloat(max(floatBitsToUint(result), floatBitsToUint(other)))
                         : result + other;
    }
    return result;
}

/* Over each `run` neighbouring threads. run_max takes magnitudes. */
#define run_sum(value, run) reduce(value, THREAD / (run) * (run), 1, run, false)
#define run_max(value, run) reduce(value, THREAD / (run) * (run), 1, run, true)
#define workgroup_sum(value) reduce(run_sum(value, 16), 0, 16, 16, false)
#define workgroup_max(value) reduce(run_max(value, 16), 0, 16, 16, true)

/* The orthonormal Hadamard transform of each `block` values at the start of the pool. */
void hadamard(uint n_quads, uint block)
{
    barrier();
    for (uint i = THREAD; i < n_quads; i += SK_VK_THREADS) {
        vec4 x = pool[i] * inversesqrt(float(block));
        if (block >= 2) x = x.xxzz + x.yyww * vec4(1, -1, 1, -1);
        if (block >= 4) x = x.xyxy + x.zwzw * vec4(1, 1, -1, -1);
        pool[i] = x;
    }
    barrier();
    ROLLED for (uint stride = 1; 4 * stride < block; stride *= 2) {
        for (uint i = THREAD; i < n_quads / 2; i += SK_VK_THREADS) {
            uint low = 2 * i - (i & stride - 1);
            vec4 a = pool[low], b = pool[low + stride];
            pool[low] = a + b;
            pool[low + stride] = a - b;
        }
        barrier();
    }
}
