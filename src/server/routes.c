#include "exchange.h"

static const sv_route ROUTES[] = {
    {"POST", "/chat/completions", sv_chat_completions, SV_IMAGES},
    {"POST", "/chat/completions/control", sv_control, 0},
    {"POST", "/completions", sv_completions, 0},
    {"POST", "/responses", sv_responses, SV_IMAGES},
    {"POST", "/responses/input_tokens", sv_count_input, SV_IMAGES},
    {"GET", "/responses/", sv_get_response, 0},
    {"DELETE", "/responses/", sv_delete_response, 0},
    {"GET", "/models", sv_models, 0},
    {"GET", "/models/", sv_model, 0},

    {"POST", "/messages", sv_messages, SV_ANTHROPIC | SV_IMAGES},
    {"POST", "/messages/count_tokens", sv_count_tokens, SV_ANTHROPIC | SV_IMAGES},

    {"GET", "/health", sv_health, SV_OPEN},
    {"GET", "/props", sv_props, 0},
    {"GET", "/slots", sv_slots, 0},
    {"POST", "/slots/", sv_slot, SV_NO_BODY},
    {"POST", "/tokenize", sv_tokenize, 0},
    {"POST", "/detokenize", sv_detokenize, 0},
    {"POST", "/apply-template", sv_apply_template, SV_IMAGES},
    {"POST", "/completion", sv_native_completion, 0},
    {"GET", "/metrics", sv_metrics, 0},

    /* The page holds no secret, and is where a key gets typed. */
    {"GET", "/", sv_page, SV_OPEN},
    {"GET", "/page/", sv_page, SV_OPEN},
    {"POST", "/markdown", sv_markdown, 0},
};

/* What follows the route's path, or NULL if `path` is another's. */
static const char *match(const sv_route *route, const char *path)
{
    size_t size = strlen(route->path);
    if (strncmp(path, route->path, size) != 0) return NULL;
    const char *rest = path + size;
    bool named = size > 1 && route->path[size - 1] == '/', ends = !*rest || strcmp(rest, "/") == 0;
    return named != ends ? rest : NULL;
}

void sv_find_route(sv_exchange *x, const char *method, const char *path)
{
    /* Base URLs get pasted with a final slash, and with /v1 where the client adds its own. */
    while (strncmp(path, "//", 2) == 0 || strncmp(path, "/v1/", 4) == 0)
        path += path[1] == '/' ? 1 : 3;
    if (strcmp(method, "HEAD") == 0) method = "GET";

    const sv_route *other = NULL;
    for (const sv_route *route = ROUTES; route < ROUTES + SK_COUNT(ROUTES); route++) {
        if (!(x->name = match(route, path))) continue;
        if (strcmp(method, route->method) == 0) {
            x->route = route;
            return;
        }
        /* A client that posts to the bare address is better served by the list of endpoints. */
        if (!other && route->handle != sv_page) other = route;
    }
    x->route = other;
    if (other)
        sv_refuse(x, 405, "%s takes %s", other->path, other->method);
    else
        sv_refuse(x, 404,
                  "there is no such endpoint; try /v1/chat/completions, /v1/responses, "
                  "/v1/messages or /v1/models");
}
