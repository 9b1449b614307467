/* What each device can do, and asking it for that. */
#include <stdio.h>
#include <stdlib.h>

#include "backend/vulkan/api.h"
#include "backend/vulkan/shaders/interface.h"
#include "backend/vulkan/vulkan.h"
#include "base/error.h"
#include "base/memory.h"

enum { MOST_FAMILIES = 16, MOST_EXTENSIONS = 1024, MOST_SHAPES = 256, SHARED_BYTES = 32 << 10 };

/* Shaders find their way within an allocation by 32-bit offsets. */
#define LARGEST_ALLOCATION ((size_t)2 << 30)

#define PORTABILITY_SUBSET "VK_KHR_portability_subset"

/* Each links to the next that the device knows. */
typedef struct {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceShaderIntegerDotProductFeatures dots;
#ifdef SK_VULKAN_COOPERATIVE
    VkPhysicalDeviceSubgroupSizeControlFeatures subgroups;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR cooperative;
#endif
} features;

static void link_features(features *f, bool dots, bool cooperative)
{
    *f = (features){.core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &f->v12},
                    .v12.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                    .dots.sType =
                        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
    if (dots) f->v12.pNext = &f->dots;
#ifdef SK_VULKAN_COOPERATIVE
    f->subgroups.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES;
    f->subgroups.pNext = &f->cooperative;
    f->cooperative.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR;
    if (cooperative) f->dots.pNext = &f->subgroups;
#else
    (void)cooperative;
#endif
}

/* Returns whether it has cooperative matrices. */
static bool read_extensions(const sk_vulkan_api *api, sk_vulkan_physical *device)
{
    uint32_t n = MOST_EXTENSIONS;
    VkExtensionProperties *extensions = malloc(n * sizeof *extensions);
    if (!extensions) (void)sk_out_of_memory(&device->listing.problem);
    if (!extensions ||
        api->EnumerateDeviceExtensionProperties(device->handle, NULL, &n, extensions) < 0)
        n = 0;
    bool cooperative = false;
    for (uint32_t i = 0; i < n; i++) {
        const char *name = extensions[i].extensionName;
        device->has_budget |= strcmp(name, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME) == 0;
        device->has_dots |= strcmp(name, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME) == 0;
        device->is_portable |= strcmp(name, PORTABILITY_SUBSET) == 0;
        cooperative |= strcmp(name, "VK_KHR_cooperative_matrix") == 0;
    }
    free(extensions);
    return cooperative;
}

#ifdef SK_VULKAN_COOPERATIVE
/* The largest of each type that the shader's tiles are whole multiples of. */
static void choose_cooperative_sizes(const sk_vulkan_api *api, sk_vulkan_physical *device)
{
    VkCooperativeMatrixPropertiesKHR shapes[MOST_SHAPES];
    uint32_t n = MOST_SHAPES;
    for (uint32_t i = 0; i < n; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)api->find(
            api->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    if (!list || list(device->handle, &n, shapes) < 0) return;
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + n; s++) {
        if (s->scope != VK_SCOPE_SUBGROUP_KHR || s->saturatingAccumulation ||
            s->AType != s->BType || s->CType != s->ResultType || 16 % s->MSize || 32 % s->NSize ||
            s->NSize % 4 || 32 % s->KSize || s->KSize % 8)
            continue;
        sk_cooperative_size *best = NULL;
        if (s->AType == VK_COMPONENT_TYPE_SINT8_KHR && s->CType == VK_COMPONENT_TYPE_SINT32_KHR)
            best = &device->int8_matrices;
        if (s->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && s->CType == VK_COMPONENT_TYPE_FLOAT32_KHR)
            best = &device->f16_matrices;
        if (best && s->MSize * s->NSize * s->KSize > best->m * best->n * best->k)
            *best = (sk_cooperative_size){s->MSize, s->NSize, s->KSize};
    }
}
#endif

/* A family without graphics lets the desktop draw during a step. */
static bool find_queue(const sk_vulkan_api *api, sk_vulkan_physical *device)
{
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t n = MOST_FAMILIES;
    api->GetPhysicalDeviceQueueFamilyProperties(device->handle, &n, families);
    bool found = false;
    for (uint32_t i = 0; i < n; i++) {
        if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT)) continue;
        bool graphics = families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT;
        if (!found || !graphics) device->queue_family = i;
        found = true;
        if (!graphics) break;
    }
    return found;
}

/* The largest; on a card, of those that are its own. */
static void find_heap(const sk_vulkan_api *api, sk_vulkan_physical *device)
{
    VkPhysicalDeviceMemoryProperties2 properties = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    api->GetPhysicalDeviceMemoryProperties2(device->handle, &properties);
    device->memory = properties.memoryProperties;
    for (uint32_t i = 0; i < device->memory.memoryHeapCount; i++) {
        const VkMemoryHeap *heap = &device->memory.memoryHeaps[i];
        if (device->listing.kind == SANKAN_DEVICE_DISCRETE &&
            !(heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT))
            continue;
        if (heap->size <= device->listing.memory) continue;
        device->heap = i;
        device->listing.memory = heap->size;
    }
    /* A software device's heap is nominal. */
    if (device->listing.kind == SANKAN_DEVICE_SOFTWARE)
        device->listing.memory = sk_memory_available();
}

static sankan_device_kind kind_of(VkPhysicalDeviceType type)
{
    if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return SANKAN_DEVICE_DISCRETE;
    return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? SANKAN_DEVICE_SOFTWARE : SANKAN_DEVICE_INTEGRATED;
}

static void read_properties(const sk_vulkan_api *api, sk_vulkan_physical *device)
{
    VkPhysicalDeviceShaderIntegerDotProductProperties dots = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
    VkPhysicalDeviceVulkan11Properties v11 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
        .pNext = device->has_dots ? &dots : NULL};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &v11};
    api->GetPhysicalDeviceProperties2(device->handle, &all);
    device->has_fast_dots = dots.integerDotProduct4x8BitPackedSignedAccelerated;
    device->subgroup_size = v11.subgroupSize;
    device->largest_allocation =
        sk_min(v11.maxMemoryAllocationSize, LARGEST_ALLOCATION) >> 20 << 20;
}

/* Returns what the device lacks, or NULL. */
static const char *examine(const sk_vulkan_api *api, sk_vulkan_physical *device)
{
    VkPhysicalDeviceProperties properties;
    api->GetPhysicalDeviceProperties(device->handle, &properties);
    const VkPhysicalDeviceLimits *limits = &properties.limits;
    snprintf(device->listing.name, sizeof device->listing.name, "%.95s", properties.deviceName);
    device->listing.kind = kind_of(properties.deviceType);
    if (properties.apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
    find_heap(api, device);
    if (!find_queue(api, device)) return "a compute queue";
    if (limits->maxComputeSharedMemorySize < SHARED_BYTES) return "32 KiB of shared memory";
    size_t most_threads =
        sk_min(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
    if (most_threads < SK_VK_THREADS) return "workgroups of 256 threads";

    bool cooperative = read_extensions(api, device) && device->has_dots &&
                       properties.apiVersion >= VK_API_VERSION_1_3;
    features f;
    link_features(&f, device->has_dots, cooperative);
    api->GetPhysicalDeviceFeatures2(device->handle, &f.core);
    if (!f.v12.bufferDeviceAddress) return "buffer device addresses";
    if (!f.core.features.shaderInt64) return "64-bit integers";
    device->has_dots = f.dots.shaderIntegerDotProduct;
    read_properties(api, device);
#ifdef SK_VULKAN_COOPERATIVE
    if (f.cooperative.cooperativeMatrix && f.subgroups.computeFullSubgroups && device->has_dots &&
        f.v12.vulkanMemoryModel && f.v12.shaderInt8 && f.v12.shaderFloat16 &&
        (size_t)SK_VK_MATMUL_SUBGROUPS * device->subgroup_size <= most_threads)
        choose_cooperative_sizes(api, device);
#endif
    return NULL;
}

static bool is_better(const sankan_device *a, const sankan_device *b)
{
    if (!a->problem.message[0] != !b->problem.message[0]) return !a->problem.message[0];
    return a->kind != b->kind ? a->kind < b->kind : a->memory > b->memory;
}

size_t sk_vulkan_survey(const sk_vulkan_api *api, sk_vulkan_physical devices[SK_MAX_GPUS])
{
    VkPhysicalDevice handles[SK_MAX_GPUS];
    uint32_t n = SK_MAX_GPUS;
    if (api->EnumeratePhysicalDevices(api->instance, &n, handles) < 0) return 0;
    for (size_t i = 0; i < n; i++) {
        sk_vulkan_physical device = {.handle = handles[i]};
        const char *lack = examine(api, &device);
        if (lack)
            sk_error_set(&device.listing.problem, "the %s lacks %s; update its driver",
                         device.listing.name, lack);
        size_t place = i;
        for (; place && is_better(&device.listing, &devices[place - 1].listing); place--)
            devices[place] = devices[place - 1];
        devices[place] = device;
    }
    return n;
}

size_t sk_vulkan_list(sankan_device gpus[SK_MAX_GPUS])
{
    sk_vulkan_api api;
    sk_vulkan_physical devices[SK_MAX_GPUS];
    size_t n = sk_vulkan_open_api(&api, NULL) ? 0 : sk_vulkan_survey(&api, devices);
    for (size_t i = 0; i < n; i++) gpus[i] = devices[i].listing;
    sk_vulkan_close_api(&api);
    return n;
}

VkResult sk_vulkan_create_device(const sk_vulkan_api *api, const sk_vulkan_physical *physical,
                                 VkDevice *device)
{
    bool cooperative = physical->int8_matrices.m || physical->f16_matrices.m;
    const char *extensions[4];
    uint32_t n = 0;
    if (physical->has_budget) extensions[n++] = VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
    if (physical->has_dots) extensions[n++] = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
    if (physical->is_portable) extensions[n++] = PORTABILITY_SUBSET;

    features f;
    link_features(&f, physical->has_dots, cooperative);
    f.core.features.shaderInt64 = f.v12.bufferDeviceAddress = f.dots.shaderIntegerDotProduct = true;
#ifdef SK_VULKAN_COOPERATIVE
    if (cooperative) extensions[n++] = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
    f.v12.vulkanMemoryModel = f.v12.shaderInt8 = f.v12.shaderFloat16 = cooperative;
    f.subgroups.computeFullSubgroups = f.cooperative.cooperativeMatrix = true;
#endif
    VkDeviceCreateInfo info = {
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &f.core,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos =
            &(VkDeviceQueueCreateInfo){VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                       .queueFamilyIndex = physical->queue_family, .queueCount = 1,
                                       .pQueuePriorities = &(float){0.5F}},
        .enabledExtensionCount = n,
        .ppEnabledExtensionNames = extensions,
    };
    return api->CreateDevice(physical->handle, &info, NULL, device);
}
