/* Stands in for the back end when the build has no shader compiler. */
#include "backend/vulkan/vulkan.h"
#include "base/error.h"

size_t sk_vulkan_list(sankan_device gpus[SK_MAX_GPUS])
{
    (void)gpus;
    return 0;
}

sankan_status sk_vulkan_create(sk_backend **backend, const sk_gpu_options *options, sk_pool *pool,
                               sankan_error *err)
{
    (void)backend, (void)options, (void)pool;
    return sk_fail(err, SANKAN_E_UNSUPPORTED,
                   "this sankan was built without Vulkan; install glslc and the Vulkan headers, "
                   "and build it again");
}
