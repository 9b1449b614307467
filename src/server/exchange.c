#include "exchange.h"

#include <errno.h>
#include <math.h>
#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

sv_text sv_text_for(sv_exchange *x)
{
    return (sv_text){.failed = &x->out_of_memory};
}

const char *sv_header(const sv_exchange *x, const char *name)
{
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

const char *sv_query(const sv_exchange *x, const char *name)
{
    return MHD_lookup_connection_value(x->connection, MHD_GET_ARGUMENT_KIND, name);
}

/* libmicrohttpd notices only when it writes, and during a long prompt nothing is written. */
bool sv_client_has_left(const sv_exchange *x)
{
    char byte;
    int socket =
        MHD_get_connection_info(x->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    ssize_t n = recv(socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    return n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR);
}

void sv_refuse(sv_exchange *x, unsigned status, const char *format, ...)
{
    if (sv_failed(x)) return; /* What was built without memory may look like a bad request. */
    x->error.status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(x->error.message, sizeof x->error.message, format, arguments);
    va_end(arguments);
}

void sv_refuse_member(sv_exchange *x, const char *key, const char *what)
{
    if (!sv_failed(x)) x->error.param = key;
    sv_refuse(x, 400, "%s must be %s", key, what);
}

/* Clients try again after a 5xx, and not after a 400. */
static unsigned http_status_of(sankan_status status)
{
    switch (status) {
    case SANKAN_OK: return 200;
    case SANKAN_E_ARGUMENT:
    case SANKAN_E_FORMAT:
    case SANKAN_E_UNSUPPORTED:
    case SANKAN_E_FULL: return 400;
    case SANKAN_E_MEMORY:
    case SANKAN_E_CANCELLED: return 503;
    case SANKAN_E_IO:
    case SANKAN_E_NETWORK:
    case SANKAN_E_DEVICE: break;
    }
    return 500;
}

bool sv_check(sv_exchange *x, sankan_status status, const sankan_error *error)
{
    if (status) sv_refuse(x, http_status_of(status), "%s", error->message);
    return !status;
}

bool sv_failed(sv_exchange *x)
{
    if ((x->out_of_memory || x->out.bytes.failed) && !x->error.status) {
        x->error.status = 503;
        snprintf(x->error.message, sizeof x->error.message, "the server is out of memory");
    }
    return x->error.status;
}

bool sv_hold(sv_exchange *x, size_t size)
{
    enum { MOST = 8 * SV_MAX_BODY };
    x->n_held += size;
    if (atomic_fetch_add(&x->server->body_bytes, size) + size <= MOST) return true;
    sv_refuse(x, 429, "the requests under way hold over %d MiB; try again", MOST >> 20);
    return false;
}

void sv_trim_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void sv_release(sv_exchange *x)
{
    /* Each thread's arena would keep as much as it has ever needed. So free memory is given back
     * after a large request, and after every hundred or so small ones. */
    enum { PER_REQUEST = 64 << 10, TRIM_ABOVE = 8 << 20 };
    size_t size = x->n_held + PER_REQUEST;
    if (atomic_fetch_add(&x->server->untrimmed_bytes, size) + size > TRIM_ABOVE) {
        x->server->untrimmed_bytes = 0;
        sv_trim_heap();
    }
    x->server->body_bytes -= x->n_held;
}

static const char *error_type(unsigned status, bool anthropic)
{
    switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return anthropic ? "request_too_large" : "invalid_request_error";
    case 429: return "rate_limit_error";
    case 500: return anthropic ? "api_error" : "server_error";
    case 503: return anthropic ? "overloaded_error" : "unavailable_error";
    default: return "invalid_request_error";
    }
}

void sv_write_error(sv_exchange *x)
{
    const sv_error *error = &x->error;
    bool anthropic = x->route && x->route->flags & SV_ANTHROPIC;
    sv_json(&x->out, anthropic ? "{'type':'error'" : "{");
    sv_json(&x->out, "'error':{'message':%s,'type':%s", error->message,
            error_type(error->status, anthropic));
    if (!anthropic) sv_json(&x->out, "'param':%s,'code':%s", error->param, error->code);
    if (error->n_prompt)
        sv_json(&x->out, "'n_prompt_tokens':%zu,'n_ctx':%zu", error->n_prompt,
                x->server->plan->context);
    sv_json(&x->out, "}}");
}

json_object *sv_member(json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

bool sv_is(json_object *value, const char *word)
{
    return json_object_is_type(value, json_type_string) &&
           strcmp(json_object_get_string(value), word) == 0;
}

bool sv_has_type(json_object *object, const char *type)
{
    return sv_is(sv_member(object, "type"), type);
}

json_object *sv_get(sv_exchange *x, json_object *object, const char *key, json_type type)
{
    static const char *const NAMES[] = {[json_type_boolean] = "true or false",
                                        [json_type_object] = "an object",
                                        [json_type_array] = "a list",
                                        [json_type_string] = "a string"};
    json_object *member = sv_member(object, key);
    if (!member || json_object_is_type(member, type)) return member;
    sv_refuse_member(x, key, NAMES[type]);
    return NULL;
}

const char *sv_get_string(sv_exchange *x, json_object *object, const char *key)
{
    json_object *member = sv_get(x, object, key, json_type_string);
    const char *string = json_object_get_string(member);
    if (string && strlen(string) != (size_t)json_object_get_string_len(member))
        sv_refuse_member(x, key, "free of U+0000");
    return string;
}

const char *sv_need_string(sv_exchange *x, json_object *object, const char *key)
{
    const char *string = sv_get_string(x, object, key);
    if (!string) sv_refuse_member(x, key, "a string");
    return string ? string : "";
}

bool sv_get_bool(sv_exchange *x, json_object *object, const char *key, bool otherwise)
{
    json_object *member = sv_get(x, object, key, json_type_boolean);
    return member ? json_object_get_boolean(member) : otherwise;
}

static double number_or_nan(json_object *value)
{
    bool number =
        json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double);
    return number ? json_object_get_double(value) : NAN;
}

void sv_get_real(sv_exchange *x, json_object *object, const char *key, float *value)
{
    json_object *member = sv_member(object, key);
    double number = number_or_nan(member);
    if (fabs(number) < 1e30)
        *value = (float)number;
    else if (member)
        sv_refuse_member(x, key, "a number");
}

void sv_get_integer(sv_exchange *x, json_object *object, const char *key, int32_t least,
                    int32_t most, int32_t *value)
{
    json_object *member = sv_member(object, key);
    if (!member) return;
    double number = number_or_nan(member);
    if (number > INT32_MAX) number = INT32_MAX;
    if (number == floor(number) && number >= least && number <= most) {
        *value = (int32_t)number;
        return;
    }
    char range[64];
    snprintf(range, sizeof range, "a whole number from %d to %d", least, most);
    sv_refuse_member(x, key, range);
}

void sv_get_tokens(sv_exchange *x, json_object *list, const char *key, sv_text *tokens)
{
    bool valid = json_object_is_type(list, json_type_array);
    SV_EACH (item, list) {
        int32_t token = json_object_is_type(item, json_type_int) ? json_object_get_int(item) : -1;
        valid &= token >= 0 && (size_t)token < x->server->info->n_vocab;
        sv_append(tokens, &token, sizeof token);
    }
    if (!valid) sv_refuse_member(x, key, "a list of the model's token ids");
}
