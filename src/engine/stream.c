#include "engine/stream.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/numeric.h"
#include "text/reply/reply.h"

struct sankan_stream {
    atomic_int n_owners;
    atomic_bool cancelled, wants_answer;
    sankan_prompt prompt;

    /* Events lie in buffers, each followed by its text and its top tokens. The reader swaps the two
     * buffers, so it holds the lock only for a moment, and neither side allocates once they have
     * grown. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    sk_buffer sent;
    bool finished;
    sankan_finish finish; /* apart from the events, so that it needs no memory */
    char stop[SK_MAX_STOP_SIZE + 1];
    int32_t *tokens;

    sk_buffer taken;
    size_t n_read;
    sankan_logprob top[SANKAN_MAX_TOP_LOGPROBS]; /* the last event's, aligned */
};

sankan_stream *sk_stream_create(sankan_prompt prompt)
{
    sankan_stream *stream = malloc(sizeof *stream);
    if (stream)
        *stream = (sankan_stream){.n_owners = 2,
                                  .prompt = prompt,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER};
    return stream;
}

static void let_go(sankan_stream *stream)
{
    if (atomic_fetch_sub(&stream->n_owners, 1) > 1) return;
    pthread_mutex_destroy(&stream->lock);
    pthread_cond_destroy(&stream->changed);
    sk_buffer_free(&stream->sent);
    sk_buffer_free(&stream->taken);
    free(stream->tokens);
    free(stream);
}

bool sk_stream_send(sankan_stream *stream, const sankan_event *event)
{
    size_t top_start = sizeof *event + event->size + 1,
           top_size = event->n_top * sizeof *event->top;
    pthread_mutex_lock(&stream->lock);
    char *record = sk_buffer_extend(&stream->sent, top_start + top_size);
    if (record) {
        memcpy(record, event, sizeof *event);
        if (event->size) memcpy(record + sizeof *event, event->text, event->size);
        record[top_start - 1] = '\0';
        if (top_size) memcpy(record + top_start, event->top, top_size);
    }
    pthread_mutex_unlock(&stream->lock);
    pthread_cond_signal(&stream->changed);
    return record != NULL;
}

bool sk_stream_is_cancelled(const sankan_stream *stream)
{
    return atomic_load_explicit(&stream->cancelled, memory_order_relaxed);
}

bool sk_stream_wants_answer(const sankan_stream *stream)
{
    return atomic_load_explicit(&stream->wants_answer, memory_order_relaxed);
}

void sk_stream_finish(sankan_stream *stream, const sankan_finish *finish, int32_t *tokens)
{
    pthread_mutex_lock(&stream->lock);
    stream->finish = *finish;
    stream->tokens = tokens;
    if (finish->stop) {
        snprintf(stream->stop, sizeof stream->stop, "%s", finish->stop);
        stream->finish.stop = stream->stop;
    }
    stream->finished = true;
    pthread_mutex_unlock(&stream->lock);
    pthread_cond_signal(&stream->changed);
    let_go(stream);
}

/* Takes what has been sent, and says whether the stream has finished. */
static bool take_events(sankan_stream *stream, double seconds)
{
    struct timespec deadline = sk_deadline(seconds);
    pthread_mutex_lock(&stream->lock);
    for (int fault = 0; !stream->sent.size && !stream->finished && !fault;)
        fault = seconds < 0 ? pthread_cond_wait(&stream->changed, &stream->lock)
                            : pthread_cond_timedwait(&stream->changed, &stream->lock, &deadline);
    sk_buffer emptied = stream->taken;
    sk_buffer_truncate(&emptied, 0);
    stream->taken = stream->sent;
    stream->sent = emptied;
    stream->n_read = 0;
    bool finished = stream->finished;
    pthread_mutex_unlock(&stream->lock);
    return finished;
}

sankan_prompt sankan_stream_get_prompt(const sankan_stream *stream)
{
    return stream->prompt;
}

sankan_event sankan_stream_next(sankan_stream *stream, double seconds)
{
    sankan_event event = {.kind = SANKAN_EVENT_NONE, .text = ""};
    bool finished = stream->n_read == stream->taken.size && take_events(stream, seconds);
    if (stream->n_read < stream->taken.size) {
        const char *record = stream->taken.data + stream->n_read;
        memcpy(&event, record, sizeof event);
        event.text = record + sizeof event;
        size_t top_size = event.n_top * sizeof *event.top;
        event.top = memcpy(stream->top, event.text + event.size + 1, top_size);
        stream->n_read += sizeof event + event.size + 1 + top_size;
    } else if (finished) {
        event.kind = SANKAN_EVENT_FINISH;
        event.finish = &stream->finish;
    }
    return event;
}

void sankan_stream_cancel(sankan_stream *stream)
{
    atomic_store(&stream->cancelled, true);
}

void sankan_stream_end_reasoning(sankan_stream *stream)
{
    atomic_store(&stream->wants_answer, true);
}

void sankan_stream_close(sankan_stream *stream)
{
    if (!stream) return;
    sankan_stream_cancel(stream);
    let_go(stream);
}
