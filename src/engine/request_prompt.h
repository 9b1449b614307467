/* From a request's messages, text or tokens to its prompt, with one pad for each image. */
#pragma once

#include "engine/open_model.h"

/* The JSON is parsed unless it has been. The caller releases it and the prompt, also after a
 * failure. */
sankan_status sk_request_prompt(sankan_model *model, const sankan_request *request,
                                sk_prompt *prompt, json_object **messages, json_object **tools,
                                sankan_error *err);
