/* Shows one reply as it comes. */
#include <signal.h>
#include <stdatomic.h>

#include "run.h"

static const char DIM[] = "\x1b[2m", PLAIN[] = "\x1b[0m";
static const double INTERRUPT_LATENCY = 0.05;

static atomic_bool interrupted;

static void note_interrupt(int signal)
{
    (void)signal;
    interrupted = true;
}

void cli_catch_interrupts(void)
{
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt}, NULL);
}

static bool may_dim(FILE *file)
{
    const char *no_color = getenv("NO_COLOR");
    return cli_is_screen(file) && !(no_color && *no_color);
}

/* The reasoning or the answer: where it is shown, and where it is kept. */
typedef struct {
    FILE *shown;
    sk_buffer *kept; /* or NULL */
    bool dim;
    bool mid_line;
} part;

typedef struct {
    part reasoning, answer, *current;
    cli_bar bar;
} view;

static void end_line(part *p)
{
    if (p->mid_line) fputc('\n', p->shown);
    p->mid_line = false;
    cli_flush(p->shown);
}

/* Each piece is dimmed by itself, so that no way of ending leaves the terminal dim. */
static void show(view *v, part *p, const sankan_event *event)
{
    if (!event->size) return;
    cli_bar_clear(&v->bar);
    if (v->current && v->current != p) {
        end_line(v->current);
        fputc('\n', v->reasoning.shown);
    }
    v->current = p;
    if (p->dim) fputs(DIM, p->shown);
    cli_write_untrusted(p->shown, event->text, event->size);
    if (p->dim) fputs(PLAIN, p->shown);
    cli_flush(p->shown);
    if (p->kept) sk_buffer_append(p->kept, event->text, event->size);
    p->mid_line = event->text[event->size - 1] != '\n';
}

static double rate(size_t n_tokens, double seconds)
{
    return seconds > 0 ? (double)n_tokens / seconds : 0;
}

static void print_speed(const sankan_finish *f)
{
    static const char *const REMARKS[SANKAN_FINISH_ERROR + 1] = {
        [SANKAN_FINISH_LENGTH] = "; cut off by -n",
        [SANKAN_FINISH_CONTEXT] = "; cut off: the context is full",
        [SANKAN_FINISH_CANCELLED] = "; stopped",
    };
    bool dim = may_dim(stderr);
    fprintf(stderr, "%s[prompt %zu tokens", dim ? DIM : "", f->n_prompt);
    if (f->n_cached) fprintf(stderr, " (%zu cached)", f->n_cached);
    fprintf(stderr, " at %.1f/s; reply %zu", rate(f->n_prompt - f->n_cached, f->prompt_seconds),
            f->n_tokens);
    /* The first token comes with the prompt. */
    if (f->n_tokens > 1) fprintf(stderr, " at %.1f/s", rate(f->n_tokens - 1, f->reply_seconds));
    if (f->n_drafted) fprintf(stderr, ", %zu of %zu drafts kept", f->n_accepted, f->n_drafted);
    fprintf(stderr, "%s%s]%s\n", f->budget_exhausted ? "; reasoning cut short" : "",
            REMARKS[f->reason] ? REMARKS[f->reason] : "", dim ? PLAIN : "");
}

/* Returns NULL if the reply was stopped before any of it came. A step of a long prompt can take
 * seconds, and there is then nothing to wait for. */
static const sankan_finish *follow(sankan_stream *stream, view *v)
{
    for (;;) {
        if (interrupted || ferror(stdout)) sankan_stream_cancel(stream);
        if (interrupted && !v->current) return NULL;
        sankan_event event = sankan_stream_next(stream, INTERRUPT_LATENCY);
        switch (event.kind) {
        case SANKAN_EVENT_PROGRESS:
            cli_bar_draw(&v->bar, "", event.n_done, event.n_prompt, CLI_TOKENS);
            break;
        case SANKAN_EVENT_REASONING: show(v, &v->reasoning, &event); break;
        case SANKAN_EVENT_TEXT: show(v, &v->answer, &event); break;
        case SANKAN_EVENT_FINISH: return event.finish;
        default: break; /* no tools are offered, so there are no calls */
        }
    }
}

static int show_and_sum_up(sankan_stream *stream, view *v)
{
    const sankan_finish *finish = follow(stream, v);
    cli_bar_clear(&v->bar);
    if (v->current) end_line(v->current);
    if (!finish) {
        fputc('\n', stderr);
        return 0;
    }
    if (finish->status) return cli_fail("%s", finish->error.message);
    print_speed(finish);
    return 0;
}

int cli_show_reply(sankan_stream *stream, FILE *reasoning_file, cli_reply *reply)
{
    interrupted = false;
    view v = {
        .reasoning = {reasoning_file, reply ? &reply->reasoning : NULL,
                      .dim = may_dim(reasoning_file)},
        .answer = {stdout, .kept = reply ? &reply->text : NULL},
    };
    int status = show_and_sum_up(stream, &v);
    sankan_stream_close(stream);
    return reply && (reply->reasoning.failed || reply->text.failed) ? cli_out_of_memory() : status;
}
