/* Between the two halves of OpenAI's Responses.
 *
 * The model knows only functions with plain names. So `known_tools` holds, under the name that the
 * model sees, each tool's own {name, namespace, custom}. */
#pragma once

#include "reply.h"

/* Some clients return only a reasoning item's encrypted_content, so that holds the text too: this
 * and base64. It is no secret from the client, which gets the text anyway. */
#define SV_REASONING_MARK "sankan:"

/* The one parameter of a custom tool. */
#define SV_CUSTOM_INPUT "input"

void sv_read_responses_request(sv_reply *r);

/* The stored {items, response}, for json_object_put; or NULL, after a refusal. */
json_object *sv_find_response(sv_exchange *x, const char *id, unsigned status);
