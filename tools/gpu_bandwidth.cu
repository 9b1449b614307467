/* Prints the best rate, in GB/s, at which the first GPU reads its own memory. */
#include <stdio.h>

static __global__ void read_all(const uint4 *data, size_t n, unsigned *sink)
{
    unsigned mixed = 0;
#pragma unroll 8
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        uint4 piece = __ldcs(data + i);
        mixed ^= piece.x ^ piece.y ^ piece.z ^ piece.w;
    }
    if (mixed == 0x9e3779b9) *sink = mixed;
}

static __global__ void scramble(unsigned *data, size_t n)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        data[i] = (unsigned)(i * i * 0x9e3779b97f4a7c15 >> 32);
}

int main()
{
    const size_t size = (size_t)4 << 30;
    unsigned *data;
    cudaEvent_t start, end;
    cudaMalloc(&data, size);
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    scramble<<<4096, 256>>>(data, size / sizeof *data);

    float best = 1e9F;
    for (unsigned trial = 0; trial < 40; trial++) {
        float milliseconds = best;
        cudaEventRecord(start);
        read_all<<<1024U << trial % 8, 256>>>((const uint4 *)data, size / sizeof(uint4), data);
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        cudaEventElapsedTime(&milliseconds, start, end);
        best = milliseconds < best ? milliseconds : best;
    }
    if (cudaError_t error = cudaGetLastError()) {
        fprintf(stderr, "gpu_bandwidth: %s\n", cudaGetErrorString(error));
        return 1;
    }
    printf("%.0f\n", size / (best * 1e6));
    return 0;
}
