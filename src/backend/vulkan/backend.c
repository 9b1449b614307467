/* Vulkan as a driver for the shared GPU code: opening a device, and its faults. */
#include <stdio.h>
#include <stdlib.h>

#include "backend/vulkan/internal.h"
#include "backend/vulkan/vulkan.h"

_Static_assert(SK_VK_BEST_SPAN == SK_BEST_SPAN && SK_VK_THREADS == SK_BEST_THREADS,
               "as the shaders");

enum { DRIVER_BYTES = 128 << 20, PREFERRED_ROWS = 512 };

/* Multiply-adds in a submission: about a tenth of a second on a slow device of each kind. */
#define MOST_DISCRETE_COST 0x1p37
#define MOST_INTEGRATED_COST 0x1p35

bool sk_vulkan_check(sk_vulkan *vk, VkResult result, const char *doing)
{
    sk_gpu *gpu = &vk->gpu;
    if (!result || gpu->status) return !gpu->status;
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
        sk_gpu_ran_out(gpu, doing);
    else if (result == VK_ERROR_OUT_OF_HOST_MEMORY)
        gpu->status = sk_out_of_memory(&gpu->error);
    else if (result == VK_ERROR_DEVICE_LOST)
        gpu->status = sk_fail(&gpu->error, SANKAN_E_DEVICE,
                              "the GPU was lost while %s: it was reset or removed, or its driver "
                              "failed; start sankan again, or use --device cpu",
                              doing);
    else
        gpu->status = sk_fail(&gpu->error, SANKAN_E_DEVICE,
                              "Vulkan failed while %s (error %d); update the driver, or use "
                              "--device cpu",
                              doing, result);
    return false;
}

static void close_device(sk_gpu *gpu)
{
    sk_vulkan *vk = (sk_vulkan *)gpu;
    if (vk->device) {
        vk->api.DeviceWaitIdle(vk->device);
        vk->api.DestroyCommandPool(vk->device, vk->command_pool, NULL);
        sk_buffer_free(&vk->direct.buffers);
        sk_vulkan_free_pipelines(vk);
        sk_vulkan_free_slabs(vk);
        vk->api.DestroyPipelineLayout(vk->device, vk->pipeline_layout, NULL);
        vk->api.DestroyFence(vk->device, vk->fence, NULL);
        vk->api.DestroyDevice(vk->device, NULL);
    }
    sk_vulkan_close_api(&vk->api);
}

static size_t scratch_size(const sk_step_limits *limits)
{
    return sk_max(sk_vulkan_project_scratch(limits), sk_vulkan_mixers_scratch(limits));
}

static void best(sk_gpu *gpu, sk_best_args *args, size_t n_spans, size_t n_rows)
{
    sk_vulkan_launch((sk_vulkan *)gpu, (sk_vulkan_kernel){.shader = SK_SHADER_BEST},
                     (sk_vulkan_grid){n_spans, .y = n_rows}, args, sizeof *args);
}

static const sk_gpu_driver DRIVER = {
    .close = close_device,
    .memory_info = sk_vulkan_memory_info,
    .add_slab = sk_vulkan_add_slab,
    .clear = sk_vulkan_clear,
    .write = sk_vulkan_write,
    .copy = sk_vulkan_copy,
    .read = sk_vulkan_read,
    .start_recording = sk_vulkan_start_recording,
    .end_recording = sk_vulkan_end_recording,
    .replay = sk_vulkan_replay,
    .drop_recording = sk_vulkan_drop_recording,
    .scratch_size = scratch_size,
    .patches_size = sk_vulkan_patches_size,
    .project = sk_vulkan_project,
    .best = best,
    .split_unit = SK_VK_PAGE_KEYS,
    .reserved_bytes = DRIVER_BYTES,
};

static sankan_status find_device(sk_vulkan *vk, const sk_gpu_options *options, sankan_error *err)
{
    sk_vulkan_physical devices[SK_MAX_GPUS];
    SK_TRY(sk_vulkan_open_api(&vk->api, err));
    size_t n = sk_vulkan_survey(&vk->api, devices), index = options->index;
    while (options->hardware_only && index < n &&
           devices[index].listing.kind == SANKAN_DEVICE_SOFTWARE)
        index++;
    if (index >= n)
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "there is no device vulkan:%zu; 'sankan inspect' lists the devices", index);
    vk->physical = devices[index];
    const char *problem = vk->physical.listing.problem.message;
    return problem[0] ? sk_fail(err, SANKAN_E_DEVICE, "%s", problem) : SANKAN_OK;
}

static VkResult start_device(sk_vulkan *vk)
{
    const sk_vulkan_api *api = &vk->api;
    VkDevice device;
    VkResult result = sk_vulkan_create_device(api, &vk->physical, &device);
    if (result) return result;
    vk->device = device;
    api->GetDeviceQueue(device, vk->physical.queue_family, 0, &vk->queue);

    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = vk->physical.queue_family};
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkPushConstantRange arguments = {VK_SHADER_STAGE_COMPUTE_BIT, 0, SK_VK_ARGUMENT_BYTES};
    VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .pushConstantRangeCount = 1,
                                         .pPushConstantRanges = &arguments};
    result = api->CreateCommandPool(device, &pool, NULL, &vk->command_pool);
    if (!result) result = api->CreateFence(device, &fence, NULL, &vk->fence);
    if (!result) result = api->CreatePipelineLayout(device, &layout, NULL, &vk->pipeline_layout);
    return result;
}

/* Base-3 codes are a sixth smaller than 2-bit ones and slower to unpack, which a GPU can afford
 * when its products are integer ones. */
static void choose_kernels(sk_vulkan *vk, const sk_gpu_options *options)
{
    const sk_vulkan_physical *physical = &vk->physical;
    bool compact = options->compact || physical->has_fast_dots;
    vk->integer_dots = compact && physical->has_dots;
    vk->most_cost = physical->listing.kind == SANKAN_DEVICE_DISCRETE ? MOST_DISCRETE_COST
                                                                     : MOST_INTEGRATED_COST;
    sk_vulkan_choose_layouts(&vk->gpu, compact);
    snprintf(vk->gpu.base.description, sizeof vk->gpu.base.description, "Vulkan (%.80s%s%s)",
             physical->listing.name, compact ? ", compact" : "",
             physical->int8_matrices.m ? ", matrix units" : "");
}

sankan_status sk_vulkan_create(sk_backend **out, const sk_gpu_options *options, sk_pool *pool,
                               sankan_error *err)
{
    sk_vulkan *vk = calloc(1, sizeof *vk);
    if (!vk) return sk_out_of_memory(err);
    sk_backend *backend = &vk->gpu.base;
    sk_gpu_init(&vk->gpu, &DRIVER, options, pool);
    sankan_status status = find_device(vk, options, err);
    if (!status) {
        if (sk_vulkan_check(vk, start_device(vk), "starting")) sk_vulkan_add_staging(vk);
        status = sk_gpu_status(&vk->gpu, err);
    }
    if (status) {
        backend->destroy(backend);
        return status;
    }
    choose_kernels(vk, options);
    backend->kind = vk->physical.listing.kind;
    backend->largest_allocation = vk->physical.largest_allocation;
    backend->preferred_rows = PREFERRED_ROWS;
    backend->page_size = sk_vulkan_page_size;
    backend->blank_page = sk_vulkan_blank_page;
    backend->tail_size = sk_vulkan_tail_size;
    backend->state_size = sk_vulkan_state_size;
    backend->attend = sk_vulkan_attend;
    backend->deltanet = sk_vulkan_deltanet;
    backend->layer_norm = sk_vulkan_layer_norm;
    backend->attend_patches = sk_vulkan_attend_patches;
    *out = backend;
    return SANKAN_OK;
}
