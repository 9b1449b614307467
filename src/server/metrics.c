/* Prometheus text. The names that llama-server has too are its own, so its dashboards work. */
#include "exchange.h"

static double rate(uint64_t count, double seconds)
{
    return seconds > 0 ? (double)count / seconds : 0;
}

void sv_metrics(sv_exchange *x)
{
    const sv_server *server = x->server;
    sankan_stats s = sankan_engine_get_stats(server->options.engine);
    const struct {
        const char *name, *help;
        double value;
    } metrics[] = {
        {"llamacpp:prompt_tokens_total", "Prompt tokens computed.", (double)s.n_prompt_tokens},
        {"llamacpp:prompt_seconds_total", "Time spent on prompts.", s.prompt_seconds},
        {"llamacpp:tokens_predicted_total", "Tokens generated.", (double)s.n_reply_tokens},
        {"llamacpp:tokens_predicted_seconds_total", "Time spent on replies.", s.reply_seconds},
        {"llamacpp:n_decode_total", "Steps of the model.", (double)s.n_steps},
        {"llamacpp:prompt_tokens_seconds", "Average prompt tokens a second.",
         rate(s.n_prompt_tokens, s.prompt_seconds)},
        {"llamacpp:predicted_tokens_seconds", "Average generated tokens a second.",
         rate(s.n_reply_tokens, s.reply_seconds)},
        {"llamacpp:requests_processing", "Requests that are running.", (double)s.n_running},
        {"llamacpp:requests_deferred", "Requests that are waiting.", (double)s.n_waiting},
        {"llamacpp:spec_decode_num_draft_tokens_total", "Drafts verified.", (double)s.n_drafted},
        {"llamacpp:spec_decode_num_accepted_tokens_total", "Drafts kept.", (double)s.n_accepted},
        {"llamacpp:spec_decode_num_drafts_total", "Replies' steps that had drafts.",
         (double)s.n_draft_rounds},
        {"sankan_cached_prompt_tokens_total", "Prompt tokens reused.", (double)s.n_cached_tokens},
        {"sankan_cache_tokens",
         "Tokens of the context in use, running or kept; not those in --cache-ram.",
         (double)s.n_cache_tokens},
        {"sankan_images_decoded_total", "Image files decoded.", (double)s.n_decoded_images},
        {"sankan_images_encoded_total", "Images put through the vision tower.",
         (double)s.n_encoded_images},
        {"sankan_image_seconds_total", "Time spent in the vision tower.", s.image_seconds},
        {"sankan_connections", "Open connections.", (double)server->n_connections},
        {"sankan_body_bytes", "Bytes of the requests under way, with their stored histories.",
         (double)server->body_bytes},
        {"sankan_requests_served_total", "Requests that succeeded.", (double)server->n_answered[2]},
        {"sankan_requests_refused_total", "Requests that got a 4xx, or whose client left.",
         (double)server->n_answered[4]},
        {"sankan_requests_failed_total", "Requests that got a 5xx.", (double)server->n_answered[5]},
    };
    for (size_t i = 0; i < SK_COUNT(metrics); i++) {
        const char *name = metrics[i].name;
        sk_buffer_printf(&x->out.bytes, "# HELP %s %s\n# TYPE %s %s\n%s %.15g\n", name,
                         metrics[i].help, name, strstr(name, "_total") ? "counter" : "gauge", name,
                         metrics[i].value);
    }
    x->content_type = "text/plain; version=0.0.4";
}
