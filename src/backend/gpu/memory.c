/* Hands out a GPU's memory, which is never given back before the end. */
#include "backend/gpu/gpu.h"

enum {
    ALIGNMENT = 256,
    LEAST_SLAB = 8 << 20,
    MOST_FOR_DESKTOP = 1 << 30,
};

typedef struct {
    char *next, *end;
} slab_end;

static size_t less(size_t bytes, size_t taken)
{
    return bytes - sk_min(bytes, taken);
}

static size_t room_under_cap(const sk_gpu *gpu)
{
    return gpu->cap ? less(gpu->cap, gpu->driver->reserved_bytes + gpu->allocated) : SIZE_MAX;
}

size_t sk_gpu_room(const sk_backend *backend)
{
    const sk_gpu *gpu = (const sk_gpu *)backend;
    size_t available = 0, total = 0;
    if (!gpu->status) gpu->driver->memory_info(gpu, &available, &total);
    if (gpu->cap) total = sk_min(total, gpu->cap);
    return less(sk_min(available, room_under_cap(gpu)), sk_min(total / 16, MOST_FOR_DESKTOP));
}

void sk_gpu_ran_out(sk_gpu *gpu, const char *doing)
{
    if (gpu->status) return;
    gpu->status = sk_fail(&gpu->error, SANKAN_E_MEMORY,
                          "the GPU ran out of memory while %s; close other programs that use it, "
                          "or lower -c or -ngl",
                          doing);
}

/* All that is still expected, if one slab may hold it. Otherwise a whole number of `size`, as
 * requests come in runs of one size and would leave the rest unused. */
static size_t slab_size(const sk_gpu *gpu, size_t size)
{
    size_t wanted = sk_round_up(sk_max(gpu->expected, size), LEAST_SLAB);
    size_t most = gpu->base.largest_allocation;
    return most && wanted > most ? most / size * size : wanted;
}

static slab_end *add_slab(sk_gpu *gpu, size_t least)
{
    size_t size = slab_size(gpu, least);
    if (size < least)
        gpu->status = sk_fail(&gpu->error, SANKAN_E_MEMORY,
                              "the GPU's driver allows %zu MiB in one piece, and %zu are needed; "
                              "lower -b or -np, or use --device cpu",
                              gpu->base.largest_allocation >> 20, sk_div_up(least, 1 << 20));
    if (size > room_under_cap(gpu)) sk_gpu_ran_out(gpu, "loading the model");
    char *start = gpu->status ? NULL : gpu->driver->add_slab(gpu, size);
    if (gpu->status) return NULL;
    gpu->allocated += size;
    slab_end *slab = sk_buffer_extend(&gpu->slab_ends, sizeof *slab);
    if (slab)
        *slab = (slab_end){start, start + size};
    else
        gpu->status = sk_out_of_memory(&gpu->error);
    return slab;
}

static slab_end *find_room(sk_gpu *gpu, size_t size)
{
    slab_end *slabs = (slab_end *)gpu->slab_ends.data;
    for (size_t i = 0; i < gpu->slab_ends.size / sizeof *slabs; i++)
        if (size <= (size_t)(slabs[i].end - slabs[i].next)) return &slabs[i];
    return add_slab(gpu, size);
}

void *sk_gpu_alloc(sk_gpu *gpu, size_t size)
{
    size = sk_round_up(sk_max(size, 1), ALIGNMENT);
    slab_end *slab = gpu->status ? NULL : find_room(gpu, size);
    if (!slab) return NULL;
    char *start = slab->next;
    slab->next += size;
    gpu->expected = less(gpu->expected, size);
    gpu->driver->clear(gpu, start, size);
    return gpu->status ? NULL : start;
}
