/* The real kernel source, compiled for the CPU. */
#include "kernels.hpp"

#include "primitives.hpp"

#include "backend/cuda/kernels/all.cuh"

cu_function *find_kernel(const char *name)
{
    static cu_function kernels[] = {
#define ENTRY(kernel, args_type)                                                                   \
    {#kernel, [](const void *args) { kernel(*static_cast<const args_type *>(args)); },             \
     sizeof(args_type), most_threads_of_##kernel, 48 << 10},
        SK_CUDA_KERNELS(ENTRY)
#undef ENTRY
    };
    for (cu_function &kernel : kernels)
        if (strcmp(kernel.name, name) == 0) return &kernel;
    return nullptr;
}
