#include "deltanet.h"

enum { TASKS_PER_THREAD = 8 };

size_t sk_mixers_state_size(const sk_deltanet_shape *shape)
{
    return shape->n_value_heads * sizeof(sk_delta_state);
}

void sk_mixers_deltanet(const sk_mixers *mixers, const sk_deltanet *deltanet)
{
    /* Neighbouring heads in one task share their key head's inputs, and prefetch for each other. */
    size_t n_heads = deltanet->shape.n_value_heads;
    size_t per_task = sk_div_up(n_heads, TASKS_PER_THREAD * sk_pool_size(mixers->pool));
    sk_deltanet_job job = {deltanet, mixers->batch, mixers->scratch, per_task,
                           sk_div_up(n_heads, per_task)};
    sk_pool_run(mixers->pool, mixers->batch->n_segments * job.tasks_per_segment,
                mixers->kernels->deltanet_heads, &job);
}
