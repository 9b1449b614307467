/* Vulkan, loaded at run time: an instance, its functions, and what its devices can do. */
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "backend/gpu/options.h"

#define SK_VULKAN_FUNCTIONS(X)                                                                     \
    X(AllocateCommandBuffers)                                                                      \
    X(AllocateMemory)                                                                              \
    X(BeginCommandBuffer)                                                                          \
    X(BindBufferMemory)                                                                            \
    X(CmdBindPipeline)                                                                             \
    X(CmdCopyBuffer)                                                                               \
    X(CmdDispatchBase)                                                                             \
    X(CmdFillBuffer)                                                                               \
    X(CmdPipelineBarrier)                                                                          \
    X(CmdPushConstants)                                                                            \
    X(CreateBuffer)                                                                                \
    X(CreateCommandPool)                                                                           \
    X(CreateComputePipelines)                                                                      \
    X(CreateDevice)                                                                                \
    X(CreateFence)                                                                                 \
    X(CreatePipelineLayout)                                                                        \
    X(CreateShaderModule)                                                                          \
    X(DestroyBuffer)                                                                               \
    X(DestroyCommandPool)                                                                          \
    X(DestroyDevice)                                                                               \
    X(DestroyFence)                                                                                \
    X(DestroyInstance)                                                                             \
    X(DestroyPipeline)                                                                             \
    X(DestroyPipelineLayout)                                                                       \
    X(DestroyShaderModule)                                                                         \
    X(DeviceWaitIdle)                                                                              \
    X(EndCommandBuffer)                                                                            \
    X(EnumerateDeviceExtensionProperties)                                                          \
    X(EnumeratePhysicalDevices)                                                                    \
    X(FreeCommandBuffers)                                                                          \
    X(FreeMemory)                                                                                  \
    X(GetBufferDeviceAddress)                                                                      \
    X(GetBufferMemoryRequirements)                                                                 \
    X(GetDeviceQueue)                                                                              \
    X(GetPhysicalDeviceFeatures2)                                                                  \
    X(GetPhysicalDeviceMemoryProperties2)                                                          \
    X(GetPhysicalDeviceProperties)                                                                 \
    X(GetPhysicalDeviceProperties2)                                                                \
    X(GetPhysicalDeviceQueueFamilyProperties)                                                      \
    X(MapMemory)                                                                                   \
    X(QueueSubmit)                                                                                 \
    X(ResetFences)                                                                                 \
    X(WaitForFences)

typedef struct {
    VkInstance instance;
    PFN_vkGetInstanceProcAddr find;
#define SK_MEMBER(name) PFN_vk##name name;
    SK_VULKAN_FUNCTIONS(SK_MEMBER)
#undef SK_MEMBER
} sk_vulkan_api;

/* Fails with SANKAN_E_UNSUPPORTED when there is no loader or no driver. Close it either way. */
sankan_status sk_vulkan_open_api(sk_vulkan_api *api, sankan_error *err);
void sk_vulkan_close_api(sk_vulkan_api *api);

/* A product of matrices that a subgroup can do at once; all zero when it cannot. */
typedef struct {
    uint32_t m, n, k;
} sk_cooperative_size;

typedef struct {
    sankan_device listing;
    VkPhysicalDevice handle;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t queue_family, heap, subgroup_size;
    size_t largest_allocation;
    bool has_budget, is_portable, has_dots, has_fast_dots;
    sk_cooperative_size int8_matrices, f16_matrices;
} sk_vulkan_physical;

/* Those that can be used come first: discrete by size, then integrated, then software. */
size_t sk_vulkan_survey(const sk_vulkan_api *api, sk_vulkan_physical devices[SK_MAX_GPUS]);

/* With one queue, and every feature that the survey found a use for. */
VkResult sk_vulkan_create_device(const sk_vulkan_api *api, const sk_vulkan_physical *physical,
                                 VkDevice *device);
