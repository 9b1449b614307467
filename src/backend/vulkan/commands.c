/* Gathers commands into submissions, runs them, and keeps those of a step for replaying. */
#include <stdlib.h>

#include "backend/vulkan/internal.h"

static VkCommandBuffer *buffers_of(const sk_vulkan_commands *commands)
{
    return (VkCommandBuffer *)commands->buffers.data;
}

static void submit(sk_vulkan *vk, VkCommandBuffer buffer, VkFence fence)
{
    VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                         .pCommandBuffers = &buffer};
    if (!vk->gpu.status)
        sk_vulkan_check(vk, vk->api.QueueSubmit(vk->queue, 1, &info, fence), "running a step");
}

static void close_buffer(sk_vulkan *vk, sk_vulkan_commands *commands, VkFence fence)
{
    if (!commands->open) return;
    sk_vulkan_check(vk, vk->api.EndCommandBuffer(commands->open), "recording a step");
    if (commands == &vk->direct) submit(vk, commands->open, fence);
    commands->open = NULL;
    commands->cost = 0;
}

static void open_buffer(sk_vulkan *vk, sk_vulkan_commands *commands)
{
    if (commands->n_used == commands->buffers.size / sizeof(VkCommandBuffer)) {
        VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = vk->command_pool,
                                            .commandBufferCount = 1};
        VkCommandBuffer buffer;
        VkResult result = vk->api.AllocateCommandBuffers(vk->device, &info, &buffer);
        if (!result) sk_buffer_append(&commands->buffers, &buffer, sizeof(VkCommandBuffer));
        if (commands->buffers.failed) result = VK_ERROR_OUT_OF_HOST_MEMORY;
        if (!sk_vulkan_check(vk, result, "recording a step")) return;
    }
    VkCommandBuffer buffer = buffers_of(commands)[commands->n_used++];
    VkCommandBufferBeginInfo info = {
        VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = commands == &vk->direct ? VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT : 0};
    if (sk_vulkan_check(vk, vk->api.BeginCommandBuffer(buffer, &info), "recording a step"))
        commands->open = buffer;
}

static void add_barrier(const sk_vulkan *vk, VkCommandBuffer buffer, bool for_host)
{
    const VkPipelineStageFlags stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    const VkAccessFlags reads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = writes,
                               .dstAccessMask =
                                   for_host ? VK_ACCESS_HOST_READ_BIT : reads | writes};
    vk->api.CmdPipelineBarrier(buffer, stages, for_host ? VK_PIPELINE_STAGE_HOST_BIT : stages, 0, 1,
                               &barrier, 0, NULL, 0, NULL);
}

VkCommandBuffer sk_vulkan_next(sk_vulkan *vk, double cost, bool independent)
{
    sk_vulkan_commands *commands = vk->recording ? vk->recording : &vk->direct;
    if (commands->cost + cost > vk->most_cost) close_buffer(vk, commands, VK_NULL_HANDLE);
    if (!commands->open && !vk->gpu.status) open_buffer(vk, commands);
    if (vk->gpu.status) return NULL;
    commands->cost += cost;
    if (!independent) add_barrier(vk, commands->open, false);
    return commands->open;
}

void sk_vulkan_finish(sk_vulkan *vk)
{
    VkCommandBuffer last = sk_vulkan_next(vk, 0, true);
    if (!last) return;
    add_barrier(vk, last, true);
    close_buffer(vk, &vk->direct, vk->fence);
    if (vk->gpu.status) return;
    VkResult result = vk->api.WaitForFences(vk->device, 1, &vk->fence, true, UINT64_MAX);
    if (!result) result = vk->api.ResetFences(vk->device, 1, &vk->fence);
    sk_vulkan_check(vk, result, "running a step");
    vk->direct.n_used = vk->staging_used = 0;
    vk->n_waits++;
}

void sk_vulkan_start_recording(sk_gpu *gpu)
{
    sk_vulkan *vk = (sk_vulkan *)gpu;
    vk->recording = calloc(1, sizeof *vk->recording);
    if (!vk->recording) gpu->status = sk_out_of_memory(&gpu->error);
}

void *sk_vulkan_end_recording(sk_gpu *gpu)
{
    sk_vulkan *vk = (sk_vulkan *)gpu;
    sk_vulkan_commands *recording = vk->recording;
    close_buffer(vk, recording, VK_NULL_HANDLE);
    vk->recording = NULL;
    return recording;
}

/* A command buffer may be neither submitted nor freed while it runs. A step nearly always ends with
 * a read, so this seldom waits. */
static void let_replay_end(sk_vulkan *vk, const sk_vulkan_commands *recording)
{
    if (vk->n_waits < recording->done_at) sk_vulkan_finish(vk);
}

void sk_vulkan_replay(sk_gpu *gpu, void *commands)
{
    sk_vulkan *vk = (sk_vulkan *)gpu;
    sk_vulkan_commands *recording = commands;
    let_replay_end(vk, recording);
    close_buffer(vk, &vk->direct, VK_NULL_HANDLE);
    for (size_t i = 0; i < recording->n_used; i++)
        submit(vk, buffers_of(recording)[i], VK_NULL_HANDLE);
    recording->done_at = vk->n_waits + 1;
}

void sk_vulkan_drop_recording(sk_gpu *gpu, void *commands)
{
    sk_vulkan *vk = (sk_vulkan *)gpu;
    sk_vulkan_commands *recording = commands;
    let_replay_end(vk, recording);
    /* After a fault they may still be running, and go with their pool. */
    if (recording->n_used && !gpu->status)
        vk->api.FreeCommandBuffers(vk->device, vk->command_pool, (uint32_t)recording->n_used,
                                   buffers_of(recording));
    sk_buffer_free(&recording->buffers);
    free(recording);
}
