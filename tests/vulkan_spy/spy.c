/* Passes calls on to the real loader, while a software device poses as other devices and has their
 * faults. Each setting is a number in the environment:
 *   SPY_TYPE         the VkPhysicalDeviceType to report
 *   SPY_VERSION      the minor version of Vulkan to report
 *   SPY_ALLOCATION   the largest allocation, in MiB; a larger one fails
 *   SPY_LOST_AT      the device is lost at this wait, counted over the whole process
 *   SPY_IDLE_DEVICE  this device, in the order of their creation, runs no dispatches
 *   SPY_NO_BARRIERS  drop every barrier
 *   SPY_FLUSH        shaders unpack subnormal halves as zero, as a driver may
 *   SPY_LOG          write a line to stderr for each dispatch and wait
 */
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

#define SPIED(X)                                                                                   \
    X(AllocateMemory)                                                                              \
    X(CmdDispatchBase)                                                                             \
    X(CmdPipelineBarrier)                                                                          \
    X(CreateDevice)                                                                                \
    X(CreateShaderModule)                                                                          \
    X(GetPhysicalDeviceProperties)                                                                 \
    X(GetPhysicalDeviceProperties2)                                                                \
    X(WaitForFences)

static struct {
#define MEMBER(name) PFN_vk##name name;
    SPIED(MEMBER)
} real;

static long n_devices, n_waits;

static long setting(const char *name)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : 0;
}

static void note(const char *event)
{
    if (setting("SPY_LOG")) fprintf(stderr, "spy: %s\n", event);
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *allocator, VkDeviceMemory *memory)
{
    VkDeviceSize most = (VkDeviceSize)setting("SPY_ALLOCATION") << 20;
    if (most && info->allocationSize > most) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    return real.AllocateMemory(device, info, allocator, memory);
}

static void CmdDispatchBase(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z,
                            uint32_t width, uint32_t height, uint32_t depth)
{
    if (!y) note("dispatch"); /* the rest are further parts of one */
    if (n_devices != setting("SPY_IDLE_DEVICE"))
        real.CmdDispatchBase(commands, x, y, z, width, height, depth);
}

static void CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                               VkPipelineStageFlags to, VkDependencyFlags flags, uint32_t n,
                               const VkMemoryBarrier *barriers, uint32_t n_buffers,
                               const VkBufferMemoryBarrier *buffers, uint32_t n_images,
                               const VkImageMemoryBarrier *images)
{
    if (!setting("SPY_NO_BARRIERS"))
        real.CmdPipelineBarrier(commands, from, to, flags, n, barriers, n_buffers, buffers,
                                n_images, images);
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDevice *device)
{
    n_devices++;
    return real.CreateDevice(physical, info, allocator, device);
}

/* Passes the result of each UnpackHalf2x16 through OpQuantizeToF16, which flushes. */
static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                   const VkAllocationCallbacks *allocator, VkShaderModule *module)
{
    enum { ID_BOUND = 3, HEADER = 5, EXTENDED = 12, UNPACK_HALVES = 62, QUANTIZE = 116 };
    if (!setting("SPY_FLUSH")) return real.CreateShaderModule(device, info, allocator, module);
    uint32_t *code = malloc(2 * info->codeSize);
    if (!code) return VK_ERROR_OUT_OF_HOST_MEMORY;
    memcpy(code, info->pCode, HEADER * sizeof *code);
    size_t n = HEADER;
    const uint32_t *end = info->pCode + info->codeSize / sizeof *code;
    for (const uint32_t *from = info->pCode + HEADER; from < end; from += *from >> 16) {
        uint32_t *to = memcpy(code + n, from, (*from >> 16) * sizeof *code);
        n += *from >> 16;
        if ((*from & 0xffff) != EXTENDED || from[4] != UNPACK_HALVES) continue;
        to[2] = code[ID_BOUND]++;
        const uint32_t flush[] = {4 << 16 | QUANTIZE, from[1], from[2], to[2]};
        memcpy(code + n, flush, sizeof flush);
        n += sizeof flush / sizeof *code;
    }
    VkShaderModuleCreateInfo changed = {info->sType, .codeSize = n * sizeof *code, .pCode = code};
    VkResult result = real.CreateShaderModule(device, &changed, allocator, module);
    free(code);
    return result;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice physical,
                                        VkPhysicalDeviceProperties *properties)
{
    real.GetPhysicalDeviceProperties(physical, properties);
    if (setting("SPY_TYPE")) properties->deviceType = (VkPhysicalDeviceType)setting("SPY_TYPE");
    if (setting("SPY_VERSION"))
        properties->apiVersion = VK_MAKE_API_VERSION(0, 1, setting("SPY_VERSION"), 0);
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice physical,
                                         VkPhysicalDeviceProperties2 *properties)
{
    real.GetPhysicalDeviceProperties2(physical, properties);
    for (VkBaseOutStructure *link = properties->pNext; link; link = link->pNext)
        if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES &&
            setting("SPY_ALLOCATION"))
            ((VkPhysicalDeviceVulkan11Properties *)link)->maxMemoryAllocationSize =
                (VkDeviceSize)setting("SPY_ALLOCATION") << 20;
}

static VkResult WaitForFences(VkDevice device, uint32_t n, const VkFence *fences, VkBool32 all,
                              uint64_t timeout)
{
    note("wait");
    VkResult result = real.WaitForFences(device, n, fences, all, timeout);
    return ++n_waits == setting("SPY_LOST_AT") ? VK_ERROR_DEVICE_LOST : result;
}

__attribute__((visibility("default"))) PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                const char *name)
{
    void *entry = dlsym(dlopen(LOADER, RTLD_NOW | RTLD_LOCAL), "vkGetInstanceProcAddr");
    PFN_vkGetInstanceProcAddr find;
    memcpy(&find, &entry, sizeof entry);
    PFN_vkVoidFunction function = find(instance, name);
#define REPLACE(spied)                                                                             \
    if (strcmp(name, "vk" #spied) == 0) {                                                          \
        real.spied = (PFN_vk##spied)function;                                                      \
        return (PFN_vkVoidFunction)(spied);                                                        \
    }
    SPIED(REPLACE)
    return function;
}
