/* JSON Schema. Every text of the result is valid, and docs/constraints.md says which valid
 * documents are left out. The caller settles the rules. */
#pragma once

#include <json.h>

#include "text/grammar/terms.h"

typedef enum {
    SK_FOR_ANSWER,    /* properties come in order, and what cannot be enforced is refused */
    SK_FOR_JSON_CALL, /* an object; they come in any order, and that is skipped */
    SK_FOR_TAGS_CALL, /* the same, as <parameter=...> blocks */
} sk_schema_use;

/* For a call, `source` is the tool's function, or NULL for any arguments. */
sankan_status sk_compile_schema(sk_terms *t, json_object *source, sk_schema_use use, sk_term *term,
                                sankan_error *err);
