/* Device memory, and transfers to, from and within it. */
#include <assert.h>

#include "backend/vulkan/internal.h"
#include "base/memory.h"

enum {
    STAGING_BYTES = 16 << 20,
    STAGING_ALIGNMENT = 64,
    BYTE_COST = 32, /* of a transfer, in multiply-adds */
};

void sk_vulkan_memory_info(const sk_gpu *gpu, size_t *available, size_t *total)
{
    const sk_vulkan *vk = (const sk_vulkan *)gpu;
    const sk_vulkan_physical *physical = &vk->physical;
    *total = physical->listing.memory;
    *available = *total - sk_min(*total, gpu->allocated);
    if (physical->has_budget && physical->listing.kind != SANKAN_DEVICE_SOFTWARE) {
        VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
        VkPhysicalDeviceMemoryProperties2 properties = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &budget};
        vk->api.GetPhysicalDeviceMemoryProperties2(physical->handle, &properties);
        size_t allowed = budget.heapBudget[physical->heap];
        *available = allowed - sk_min(allowed, budget.heapUsage[physical->heap]);
    }
    if (physical->listing.kind != SANKAN_DEVICE_DISCRETE)
        *available = sk_min(*available, sk_memory_available());
}

/* A driver lists its types from the plainest to the most special, so the first that serves is the
 * one to take. Returns their count when none does. */
static uint32_t find_type(const sk_vulkan_physical *physical, uint32_t allowed, bool staging)
{
    const VkMemoryPropertyFlags mappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t n = physical->memory.memoryTypeCount, found = n;
    for (uint32_t i = 0; i < n; i++) {
        const VkMemoryType *type = &physical->memory.memoryTypes[i];
        if (!(allowed >> i & 1) || (staging ? (type->propertyFlags & mappable) != mappable
                                            : type->heapIndex != physical->heap))
            continue;
        if (type->propertyFlags &
            (staging ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT))
            return i;
        if (found == n) found = i;
    }
    return found;
}

/* A failure leaves a slab that can be freed. */
static VkResult create_slab(sk_vulkan *vk, sk_vulkan_slab *slab, size_t size, bool staging)
{
    const sk_vulkan_api *api = &vk->api;
    *slab = (sk_vulkan_slab){.size = size};
    VkBufferCreateInfo buffer_info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size,
                                      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                               VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    if (!staging)
        buffer_info.usage |=
            VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    VkBuffer buffer;
    VkResult result = api->CreateBuffer(vk->device, &buffer_info, NULL, &buffer);
    if (result) return result;
    slab->buffer = buffer;

    VkMemoryRequirements needs;
    api->GetBufferMemoryRequirements(vk->device, buffer, &needs);
    VkMemoryAllocateFlagsInfo addressed = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo memory_info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                        staging ? NULL : &addressed, needs.size,
                                        find_type(&vk->physical, needs.memoryTypeBits, staging)};
    if (memory_info.memoryTypeIndex == vk->physical.memory.memoryTypeCount)
        return VK_ERROR_FEATURE_NOT_PRESENT;
    VkDeviceMemory memory;
    if ((result = api->AllocateMemory(vk->device, &memory_info, NULL, &memory))) return result;
    slab->memory = memory;
    if ((result = api->BindBufferMemory(vk->device, buffer, memory, 0))) return result;

    if (staging) return api->MapMemory(vk->device, memory, 0, size, 0, (void **)&slab->start);
    VkDeviceAddress address = api->GetBufferDeviceAddress(
        vk->device, &(VkBufferDeviceAddressInfo){VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                                 .buffer = buffer});
    memcpy(&slab->start, &address, sizeof address);
    return VK_SUCCESS;
}

void *sk_vulkan_add_slab(sk_gpu *gpu, size_t size)
{
    sk_vulkan *vk = (sk_vulkan *)gpu;
    sk_vulkan_slab *slab = sk_buffer_extend(&vk->slabs, sizeof *slab);
    VkResult result = slab ? create_slab(vk, slab, size, false) : VK_ERROR_OUT_OF_HOST_MEMORY;
    return sk_vulkan_check(vk, result, "loading the model") && slab ? slab->start : NULL;
}

void sk_vulkan_add_staging(sk_vulkan *vk)
{
    sk_vulkan_check(vk, create_slab(vk, &vk->staging, STAGING_BYTES, true), "starting");
}

static void free_slab(const sk_vulkan *vk, const sk_vulkan_slab *slab)
{
    vk->api.DestroyBuffer(vk->device, slab->buffer, NULL);
    vk->api.FreeMemory(vk->device, slab->memory, NULL);
}

void sk_vulkan_free_slabs(sk_vulkan *vk)
{
    const sk_vulkan_slab *slabs = (const sk_vulkan_slab *)vk->slabs.data;
    for (size_t i = 0; i < vk->slabs.size / sizeof *slabs; i++) free_slab(vk, &slabs[i]);
    free_slab(vk, &vk->staging);
    sk_buffer_free(&vk->slabs);
}

typedef struct {
    VkBuffer buffer;
    size_t offset;
} place;

static place place_of(const sk_vulkan *vk, const void *device)
{
    const sk_vulkan_slab *slab = (const sk_vulkan_slab *)vk->slabs.data;
    while ((uintptr_t)device - (uintptr_t)slab->start >= slab->size) slab++;
    assert((const char *)slab < vk->slabs.data + vk->slabs.size);
    return (place){slab->buffer, (uintptr_t)device - (uintptr_t)slab->start};
}

static void transfer(sk_vulkan *vk, place to, place from, size_t size)
{
    VkCommandBuffer commands = sk_vulkan_next(vk, (double)size * BYTE_COST, false);
    if (commands)
        vk->api.CmdCopyBuffer(commands, from.buffer, to.buffer, 1,
                              &(VkBufferCopy){from.offset, to.offset, size});
}

static place take_staging(sk_vulkan *vk, size_t size)
{
    if (size > STAGING_BYTES - vk->staging_used) sk_vulkan_finish(vk);
    if (vk->gpu.status) return (place){0};
    place taken = {vk->staging.buffer, vk->staging_used};
    vk->staging_used += sk_round_up(size, STAGING_ALIGNMENT);
    return taken;
}

void sk_vulkan_clear(sk_gpu *gpu, void *device, size_t size)
{
    sk_vulkan *vk = (sk_vulkan *)gpu;
    place to = place_of(vk, device);
    VkCommandBuffer commands = sk_vulkan_next(vk, (double)size * BYTE_COST, false);
    if (commands) vk->api.CmdFillBuffer(commands, to.buffer, to.offset, size, 0);
}

void sk_vulkan_write(sk_gpu *gpu, void *device, const void *host, size_t size)
{
    sk_vulkan *vk = (sk_vulkan *)gpu;
    for (size_t at = 0; at < size; at += STAGING_BYTES) {
        size_t part = sk_min(size - at, STAGING_BYTES);
        place from = take_staging(vk, part);
        if (gpu->status) return;
        memcpy(vk->staging.start + from.offset, (const char *)host + at, part);
        transfer(vk, place_of(vk, (char *)device + at), from, part);
    }
}

void sk_vulkan_copy(sk_gpu *gpu, void *to, const void *from, size_t size)
{
    sk_vulkan *vk = (sk_vulkan *)gpu;
    transfer(vk, place_of(vk, to), place_of(vk, from), size);
}

void sk_vulkan_read(sk_gpu *gpu, void *host, const void *device, size_t size)
{
    sk_vulkan *vk = (sk_vulkan *)gpu;
    if (!size) sk_vulkan_finish(vk);
    for (size_t at = 0; at < size; at += STAGING_BYTES) {
        size_t part = sk_min(size - at, STAGING_BYTES);
        place to = take_staging(vk, part);
        transfer(vk, to, place_of(vk, (const char *)device + at), part);
        sk_vulkan_finish(vk);
        if (gpu->status) return;
        memcpy((char *)host + at, vk->staging.start + to.offset, part);
    }
}
