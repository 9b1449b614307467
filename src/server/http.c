/* From libmicrohttpd's callbacks to one call of a handler, within the limits of docs/limits.md. */
#include <microhttpd.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "reply.h"

enum {
    /* Up to twice as many are accepted, so that they can be told why they are refused. */
    MAX_CONNECTIONS = 256,
    HEADER_MEMORY = 64 << 10,
    STACK_SIZE = 8 << 20, /* templates recurse, and some systems give a thread very little */
    STREAM_BLOCK = 16 << 10,
    STOP_WAIT_MS = 1000,
};

static bool is_preflight(const char *method)
{
    return strcmp(method, "OPTIONS") == 0;
}

static size_t body_limit(const sv_exchange *x)
{
    bool images = x->route && x->route->flags & SV_IMAGES && x->server->info->has_vision;
    return images ? SV_MAX_BODY_WITH_IMAGES : SV_MAX_BODY;
}

static void refuse_size(sv_exchange *x)
{
    sv_refuse(x, 413, "the body is over the limit of %zu MiB", body_limit(x) >> 20);
}

/* Says whether to answer without reading the body. Otherwise even a refused one is read, because a
 * client that is cut off while it sends never sees the reason. */
static bool check_headers(sv_exchange *x, const char *method, const char *path)
{
    sv_check_source(x);
    if (!is_preflight(method)) sv_find_route(x, method, path);
    if (x->route && !(x->route->flags & SV_OPEN)) sv_check_key(x);
    if (x->server->n_connections > MAX_CONNECTIONS)
        sv_refuse(x, 429, "there are over %d connections; close some", MAX_CONNECTIONS);

    const char *encoding = sv_header(x, "Content-Encoding"), *size = sv_header(x, "Content-Length");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        sv_refuse(x, 415, "the body is compressed; send plain JSON");
    unsigned long long promised = size ? strtoull(size, NULL, 10) : 0;
    if (promised > body_limit(x)) refuse_size(x);
    return x->error.status && (promised > 2 * body_limit(x) || sv_header(x, "Expect"));
}

static bool take_upload(sv_exchange *x, const char *data, size_t size)
{
    x->n_uploaded += size;
    if (x->n_uploaded > body_limit(x)) refuse_size(x);
    if (x->error.status) return x->n_uploaded <= 2 * body_limit(x);
    if (sv_hold(x, size)) sv_append(&x->upload, data, size);
    return true;
}

static void parse_body(sv_exchange *x)
{
    const char *data = sv_data(&x->upload), *end = data + sv_size(&x->upload);
    if (strcmp(x->route->method, "POST") != 0 || (data == end && x->route->flags & SV_NO_BODY))
        return;
    if (strncmp(data, "\xef\xbb\xbf", 3) == 0) data += 3;
    size_t n_values = sv_count_values(&x->upload);
    if (n_values > SV_MAX_JSON_VALUES) {
        sv_refuse(x, 413, "the body has over %d commas and brackets", SV_MAX_JSON_VALUES);
        return;
    }
    if (!sv_hold(x, n_values * SV_VALUE_SIZE)) return;
    sankan_error error;
    sv_check(x, sk_json_parse(&x->body, data, (size_t)(end - data), "the body", &error), &error);
    if (!json_object_is_type(x->body, json_type_object))
        sv_refuse(x, 400, "the body must be a JSON object");
}

static ssize_t read_stream(void *context, uint64_t position, char *block, size_t room)
{
    (void)position;
    sv_exchange *x = context;
    if (x->n_sent == sv_size(&x->out)) {
        sv_clear(&x->out);
        x->n_sent = 0;
        sv_reply_advance(x->reply);
    }
    if (x->out_of_memory || x->error.status == SV_CLIENT_GONE)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t size = sv_size(&x->out) - x->n_sent;
    if (!size) return MHD_CONTENT_READER_END_OF_STREAM;
    if (size > room) size = room;
    memcpy(block, sv_data(&x->out) + x->n_sent, size);
    x->n_sent += size;
    return (ssize_t)size;
}

static void add_headers(const sv_exchange *x, struct MHD_Response *response, unsigned status)
{
    const char *origin = x->allowed_origin;
    bool permit = origin && status == 204, later = status == 429 || status == 503;
    const char *headers[][2] = {
        {"Content-Type", x->content_type && status == 200 ? x->content_type : "application/json"},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy",
         x->route && x->route->handle == sv_page ? SV_PAGE_POLICY : NULL},
        {"X-Accel-Buffering", "no"}, /* or nginx holds a stream back */
        {"X-Request-Id", x->reply ? x->reply->id.text : NULL},
        {"WWW-Authenticate", status == 401 ? "Bearer" : NULL},
        {"Allow", status == 405 ? x->route->method : NULL},
        {"Retry-After", later ? "1" : NULL},
        {"Connection", later ? "close" : NULL},
        {"Access-Control-Allow-Origin", origin},
        {"Access-Control-Allow-Methods", permit ? "GET, POST, DELETE" : NULL},
        {"Access-Control-Allow-Headers",
         permit ? sv_header(x, "Access-Control-Request-Headers") : NULL},
    };
    for (size_t i = 0; i < SK_COUNT(headers); i++)
        if (headers[i][1]) MHD_add_response_header(response, headers[i][0], headers[i][1]);
}

static enum MHD_Result respond(sv_exchange *x)
{
    unsigned status = sv_failed(x) ? x->error.status : x->route ? 200 : 204;
    if (status == SV_CLIENT_GONE) return MHD_NO;
    if (x->error.status) {
        sv_clear(&x->out);
        sv_write_error(x);
    }
    struct MHD_Response *response =
        status == 200 && x->reply && x->reply->streaming
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK, read_stream, x,
                                                NULL)
            : MHD_create_response_from_buffer(sv_size(&x->out), (void *)sv_data(&x->out),
                                              MHD_RESPMEM_MUST_COPY);
    if (!response) return MHD_NO;
    add_headers(x, response, status);
    enum MHD_Result result = MHD_queue_response(x->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* Called once with the headers, once for each piece of the body, and once more at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **state)
{
    (void)version;
    sv_exchange *x = *state;
    if (!x) {
        if (!(*state = x = malloc(sizeof *x))) return MHD_NO;
        *x = (sv_exchange){context, connection, .upload = sv_text_for(x), .out = sv_text_for(x)};
        return check_headers(x, method, path) ? respond(x) : MHD_YES;
    }
    if (*size) {
        bool going_on = take_upload(x, data, *size);
        *size = 0;
        return going_on ? MHD_YES : MHD_NO;
    }
    x->busy = true;
    x->server->n_busy++;
    if (x->route && !sv_failed(x)) parse_body(x);
    sv_clear(&x->upload);
    if (x->route && !sv_failed(x)) x->route->handle(x);
    return respond(x);
}

static void log_error(const sv_exchange *x)
{
    const sv_error *error = &x->error;
    /* A health check during loading, or the page's look for a library, is no fault. */
    bool probe =
        x->route && x->route->flags & SV_OPEN && (error->status == 503 || error->status == 404);
    if (!x->route || !error->status || probe) return;
    const char *reason = error->status != 400 ? error->message
                         : error->code        ? error->code
                         : error->param       ? error->param
                                              : "bad request";
    x->server->options.log("%s: %u, %s", x->route->path, error->status, reason);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how)
{
    (void)connection;
    sv_server *server = context;
    sv_exchange *x = *state;
    if (!x) return;
    if (how != MHD_REQUEST_TERMINATED_COMPLETED_OK) sv_refuse(x, SV_CLIENT_GONE, "the client left");
    log_error(x);
    server->n_answered[x->error.status ? x->error.status / 100 : 2]++;
    sv_reply_free(x->reply);
    json_object_put(x->body);
    sv_clear(&x->upload);
    sv_clear(&x->out);
    sv_release(x);
    if (x->busy) server->n_busy--;
    free(x);
    *state = NULL;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode change)
{
    (void)connection;
    (void)state;
    sv_server *server = context;
    if (change == MHD_CONNECTION_NOTIFY_STARTED)
        server->n_connections++;
    else
        server->n_connections--;
}

sv_server *sv_start(const sv_listener *listener, const sv_options *options, sankan_error *err)
{
    /* Where another allocator has taken glibc's place, the first trim sets that up, which threads
     * must not do at once. */
    sv_trim_heap();
    sv_server *server = malloc(sizeof *server);
    if (server) {
        *server = (sv_server){.options = *options,
                              .info = sankan_model_get_info(options->model),
                              .plan = sankan_engine_get_plan(options->engine),
                              .loopback = listener->loopback,
                              .started = time(NULL),
                              .store.lock = PTHREAD_MUTEX_INITIALIZER,
                              .running_lock = PTHREAD_MUTEX_INITIALIZER};
        /* clang-format off */
        server->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
            0, NULL, NULL, on_request, server,
            MHD_OPTION_LISTEN_SOCKET, listener->descriptor,
            MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
            MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
            MHD_OPTION_CONNECTION_LIMIT, 2U * MAX_CONNECTIONS,
            MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)options->idle_seconds,
            MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADER_MEMORY,
            MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_SIZE,
            MHD_OPTION_END);
        /* clang-format on */
        if (server->daemon) return server;
    }
    free(server);
    sk_error_set(err, "cannot start the HTTP server: memory, threads or descriptors have run out");
    return NULL;
}

void sv_set_phase(sv_server *server, sv_phase phase)
{
    server->phase = phase;
}

bool sv_is_busy(sv_server *server)
{
    return server->n_busy;
}

void sv_stop(sv_server *server)
{
    /* A moment in which the replies can tell their clients. */
    sv_set_phase(server, SV_STOPPING);
    for (int i = 0; i < STOP_WAIT_MS && sv_is_busy(server); i++) usleep(1000);
    MHD_stop_daemon(server->daemon);
    sv_store_free(&server->store);
    pthread_mutex_destroy(&server->running_lock);
    free(server);
}
