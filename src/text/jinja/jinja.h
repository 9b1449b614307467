/* The Jinja that chat templates are written in, as transformers configures Jinja2.
 * docs/chat.md lists what is supported and the limits. */
#pragma once

#include <json.h>

#include "base/buffer.h"
#include "base/error.h"

/* A compiled template. Any number of threads may render it at once. */
typedef struct sk_jinja sk_jinja;

/* Starts as {0}. */
typedef struct {
    sk_buffer text;
    sk_buffer trusted; /* per byte of `text`: 1 if the template wrote it, 0 if it came from data */
} sk_rendering;

/* A byte-order mark and CRLF line ends make no difference. Errors name the line. */
sankan_status sk_jinja_compile(sk_jinja **jinja, const char *source, size_t size,
                               sankan_error *err);
void sk_jinja_free(sk_jinja *jinja);

/* Renders with the members of the object `variables`, which is only read. A template that raises,
 * meets data it cannot use or passes a limit gives SANKAN_E_ARGUMENT. Failure leaves `out` {0}. */
sankan_status sk_jinja_render(const sk_jinja *jinja, json_object *variables, sk_rendering *out,
                              sankan_error *err);
void sk_rendering_free(sk_rendering *rendering);

/* A new JSON string whose bytes count as the template's own, as bos_token's must; or NULL. */
json_object *sk_jinja_trusted_string(const char *text, size_t size);
