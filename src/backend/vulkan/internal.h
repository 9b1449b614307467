/* The Vulkan back end's state, as the files of this folder share it. */
#pragma once

#include "backend/gpu/gpu.h"
#include "backend/vulkan/api.h"
#include "backend/vulkan/shaders/interface.h"

/* One allocation, with a buffer over all of it. Shaders reach it by address, so no limit on the
 * range of a binding applies. */
typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
    char *start; /* the device's address; for the staging slab, the host's */
    size_t size;
} sk_vulkan_slab;

/* Command buffers, each a submission short enough for a desktop's watchdog. */
typedef struct {
    sk_buffer buffers;
    size_t n_used;
    VkCommandBuffer open;
    double cost;      /* of the open one */
    uint64_t done_at; /* of a recording: the count of waits at which its last replay has ended */
} sk_vulkan_commands;

typedef struct {
    sk_gpu gpu;
    sk_vulkan_api api;
    sk_vulkan_physical physical;
    bool integer_dots;
    double most_cost; /* of a submission */

    VkDevice device;
    VkQueue queue;
    VkCommandPool command_pool;
    VkFence fence;
    VkPipelineLayout pipeline_layout;
    sk_buffer pipelines, slabs;

    sk_vulkan_slab staging;
    size_t staging_used;
    sk_vulkan_commands direct, *recording;
    uint64_t n_waits;
} sk_vulkan;

/* backend.c */

/* Keeps the first fault, and returns whether all is still well. */
bool sk_vulkan_check(sk_vulkan *vk, VkResult result, const char *doing);

/* memory.c */

void sk_vulkan_memory_info(const sk_gpu *gpu, size_t *available, size_t *total);
void *sk_vulkan_add_slab(sk_gpu *gpu, size_t size);
void sk_vulkan_add_staging(sk_vulkan *vk);
void sk_vulkan_free_slabs(sk_vulkan *vk);
void sk_vulkan_clear(sk_gpu *gpu, void *device, size_t size);
void sk_vulkan_write(sk_gpu *gpu, void *device, const void *host, size_t size);
void sk_vulkan_copy(sk_gpu *gpu, void *to, const void *from, size_t size);
void sk_vulkan_read(sk_gpu *gpu, void *host, const void *device, size_t size);

/* commands.c */

/* Where the next command goes, or NULL after a fault. Its cost is in multiply-adds. Unless it is
 * `independent` of the one before, it starts when all earlier ones have ended. */
VkCommandBuffer sk_vulkan_next(sk_vulkan *vk, double cost, bool independent);
/* Runs all commands so far and waits for them, which frees the staging slab. */
void sk_vulkan_finish(sk_vulkan *vk);
void sk_vulkan_start_recording(sk_gpu *gpu);
void *sk_vulkan_end_recording(sk_gpu *gpu);
void sk_vulkan_replay(sk_gpu *gpu, void *recording);
void sk_vulkan_drop_recording(sk_gpu *gpu, void *recording);

/* pipelines.c */

typedef enum {
    SK_SHADER_PREPARE,
    SK_SHADER_MATVEC_FLOAT,
    SK_SHADER_MATVEC_INTEGER,
    SK_SHADER_MATMUL_FLOAT,
    SK_SHADER_MATMUL_INTEGER,
    SK_SHADER_COOPERATIVE_FLOAT,
    SK_SHADER_COOPERATIVE_INTEGER,
    SK_SHADER_DELTANET,
    SK_SHADER_CACHE_ROWS,
    SK_SHADER_ATTEND,
    SK_SHADER_MERGE_SPLITS,
    SK_SHADER_BEST,
    SK_SHADER_LAYER_NORM,
    SK_SHADER_ATTEND_PATCHES,
} sk_shader;

enum { SK_VK_CONSTANTS = 5, SK_VK_ARGUMENT_BYTES = 128 };

typedef struct {
    uint32_t shader;
    uint32_t constants[SK_VK_CONSTANTS]; /* by their constant_id */
} sk_vulkan_kernel;

typedef struct {
    size_t x, y, z; /* workgroups; 0 stands for 1 */
    double cost;    /* a grid that costs more than a submission may is cut along y */
    bool independent;
} sk_vulkan_grid;

/* Compiles the kernel when it is first used. */
void sk_vulkan_launch(sk_vulkan *vk, sk_vulkan_kernel kernel, sk_vulkan_grid grid, const void *args,
                      size_t size);
void sk_vulkan_free_pipelines(sk_vulkan *vk);

/* weights.c */

void sk_vulkan_choose_layouts(sk_gpu *gpu, bool compact);

/* project.c */

size_t sk_vulkan_project_scratch(const sk_step_limits *limits);
void sk_vulkan_project(sk_gpu *gpu, const sk_projection *projection, size_t first, size_t end,
                       bool prompt);

/* mixers.c */

size_t sk_vulkan_page_size(const sk_backend *backend, const sk_attention_shape *shape);
void sk_vulkan_blank_page(const sk_attention_shape *shape, void *page, size_t position);
size_t sk_vulkan_tail_size(const sk_backend *backend, const sk_step_limits *limits);
size_t sk_vulkan_state_size(const sk_backend *backend, const sk_deltanet_shape *shape);
size_t sk_vulkan_mixers_scratch(const sk_step_limits *limits);
void sk_vulkan_attend(sk_backend *backend, const sk_attention *attention);
void sk_vulkan_deltanet(sk_backend *backend, const sk_deltanet *deltanet);

/* tower.c */

size_t sk_vulkan_patches_size(const sk_patch_shape *shape);
void sk_vulkan_layer_norm(sk_backend *backend, const sk_layer_norm *norm);
void sk_vulkan_attend_patches(sk_backend *backend, const sk_patch_attention *attention);
