/* The embedded shaders, their pipelines, and dispatching them. */
#include <math.h>

#include "backend/vulkan/internal.h"

typedef struct {
    const uint32_t *words;
    size_t size;
} spirv;

/* The build writes this: an array of words for each shader, and SHADERS to index them. */
#include "shaders.inc"

typedef struct {
    sk_vulkan_kernel kernel;
    VkPipeline handle;
} pipeline;

static VkResult compile(const sk_vulkan *vk, const sk_vulkan_kernel *kernel, VkPipeline *handle)
{
    const spirv *code = &SHADERS[kernel->shader];
    VkShaderModuleCreateInfo source = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                       .codeSize = code->size, .pCode = code->words};
    VkShaderModule module;
    VkResult result = vk->api.CreateShaderModule(vk->device, &source, NULL, &module);
    if (result) return result;

    VkSpecializationMapEntry entries[SK_VK_CONSTANTS];
    for (uint32_t i = 0; i < SK_VK_CONSTANTS; i++)
        entries[i] = (VkSpecializationMapEntry){i, i * sizeof(uint32_t), sizeof(uint32_t)};
    bool cooperative = kernel->shader == SK_SHADER_COOPERATIVE_FLOAT ||
                       kernel->shader == SK_SHADER_COOPERATIVE_INTEGER;
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_DISPATCH_BASE_BIT,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .flags =
                      cooperative ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = "main",
                  .pSpecializationInfo =
                      &(VkSpecializationInfo){SK_VK_CONSTANTS, entries, sizeof kernel->constants,
                                              kernel->constants}},
        .layout = vk->pipeline_layout,
    };
    result = vk->api.CreateComputePipelines(vk->device, VK_NULL_HANDLE, 1, &info, NULL, handle);
    vk->api.DestroyShaderModule(vk->device, module, NULL);
    return result;
}

static VkPipeline find_pipeline(sk_vulkan *vk, const sk_vulkan_kernel *kernel)
{
    const pipeline *known = (const pipeline *)vk->pipelines.data;
    for (size_t i = 0; i < vk->pipelines.size / sizeof *known; i++)
        if (memcmp(&known[i].kernel, kernel, sizeof *kernel) == 0) return known[i].handle;

    pipeline *added = sk_buffer_extend(&vk->pipelines, sizeof *added);
    if (!added) {
        vk->gpu.status = sk_out_of_memory(&vk->gpu.error);
        return VK_NULL_HANDLE;
    }
    *added = (pipeline){.kernel = *kernel};
    sk_vulkan_check(vk, compile(vk, kernel, &added->handle), "compiling a shader");
    return added->handle;
}

void sk_vulkan_launch(sk_vulkan *vk, sk_vulkan_kernel kernel, sk_vulkan_grid grid, const void *args,
                      size_t size)
{
    if (vk->gpu.status) return;
    VkPipeline handle = find_pipeline(vk, &kernel);
    size_t height = sk_max(grid.y, 1);
    size_t part = sk_div_up(height, sk_max((size_t)ceil(grid.cost / vk->most_cost), 1));
    for (size_t y = 0; y < height; y += part) {
        VkCommandBuffer commands =
            sk_vulkan_next(vk, grid.cost * (double)part / (double)height, y || grid.independent);
        if (!commands) return;
        vk->api.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, handle);
        vk->api.CmdPushConstants(commands, vk->pipeline_layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                 (uint32_t)size, args);
        vk->api.CmdDispatchBase(commands, 0, (uint32_t)y, 0, (uint32_t)sk_max(grid.x, 1),
                                (uint32_t)sk_min(part, height - y), (uint32_t)sk_max(grid.z, 1));
    }
}

void sk_vulkan_free_pipelines(sk_vulkan *vk)
{
    const pipeline *known = (const pipeline *)vk->pipelines.data;
    for (size_t i = 0; i < vk->pipelines.size / sizeof *known; i++)
        vk->api.DestroyPipeline(vk->device, known[i].handle, NULL);
    sk_buffer_free(&vk->pipelines);
}
