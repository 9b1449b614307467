/* Loads Vulkan and starts an instance. */
#include <string.h>

#include "backend/vulkan/api.h"
#include "base/error.h"
#include "base/shared_library.h"

enum { MOST_EXTENSIONS = 128 };

static const char *const LOADERS[] = {
#ifdef __APPLE__
    "libvulkan.1.dylib",
    /* Homebrew's and the Vulkan SDK's folders, which the system does not search. */
    "/opt/homebrew/lib/libvulkan.1.dylib",
    "/usr/local/lib/libvulkan.1.dylib",
#else
    "libvulkan.so.1",
#endif
};

#define FIND(api, name) ((PFN_vk##name)(api)->find((api)->instance, "vk" #name))

/* MoltenVK's devices are hidden from an instance that does not ask for them. */
static bool offers_portability(const sk_vulkan_api *api)
{
    VkExtensionProperties extensions[MOST_EXTENSIONS];
    uint32_t n = MOST_EXTENSIONS;
    if (FIND(api, EnumerateInstanceExtensionProperties)(NULL, &n, extensions) < 0) return false;
    for (uint32_t i = 0; i < n; i++)
        if (strcmp(extensions[i].extensionName, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME) == 0)
            return true;
    return false;
}

sankan_status sk_vulkan_open_api(sk_vulkan_api *api, sankan_error *err)
{
    *api = (sk_vulkan_api){0};
    void *library = NULL;
    for (size_t i = 0; i < SK_COUNT(LOADERS) && !library; i++)
        library = sk_shared_library_open(LOADERS[i]);
    void *entry = library ? sk_shared_library_symbol(library, "vkGetInstanceProcAddr") : NULL;
    if (!entry)
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "Vulkan is not installed; install its loader and a driver, or use --device "
                       "cpu");
    memcpy(&api->find, &entry, sizeof entry);

    bool portability = offers_portability(api);
    VkInstanceCreateInfo info = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = portability ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .pApplicationInfo =
            &(VkApplicationInfo){VK_STRUCTURE_TYPE_APPLICATION_INFO, .pApplicationName = "sankan",
                                 .apiVersion = VK_API_VERSION_1_3},
        .enabledExtensionCount = portability,
        .ppEnabledExtensionNames = &(const char *){VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME},
    };
    VkInstance instance;
    if (FIND(api, CreateInstance)(&info, NULL, &instance))
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "no Vulkan driver is installed; install one, or use --device cpu");
    api->instance = instance;

    bool complete = true;
#define SK_LOAD(name) complete &= (api->name = FIND(api, name)) != NULL;
    SK_VULKAN_FUNCTIONS(SK_LOAD)
#undef SK_LOAD
    if (complete) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_DEVICE, "the Vulkan loader is older than version 1.2; update it");
}

void sk_vulkan_close_api(sk_vulkan_api *api)
{
    if (api->instance) api->DestroyInstance(api->instance, NULL);
}
