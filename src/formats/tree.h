/* Building JSON. A failed allocation is recorded in the source, after which these do nothing and
 * return NULL. Each adds a member to an object, or with no `key`, an item to an array. */
#pragma once

#include "formats/source.h"

/* To be released. */
json_object *sk_new_tree(sk_source *source);

/* Takes over `value`, and returns it. */
json_object *sk_put(sk_source *source, json_object *parent, const char *key, json_object *value);

#define sk_put_object(source, parent, key) sk_put(source, parent, key, json_object_new_object())
#define sk_put_array(source, parent, key) sk_put(source, parent, key, json_object_new_array())
#define sk_put_text(source, parent, key, text)                                                     \
    sk_put(source, parent, key, json_object_new_string(text))
#define sk_put_integer(source, parent, key, integer)                                               \
    sk_put(source, parent, key, json_object_new_int64((int64_t)(integer)))
#define sk_put_flag(source, parent, key, flag)                                                     \
    sk_put(source, parent, key, json_object_new_boolean(flag))

/* Empties `text`. */
void sk_put_buffer(sk_source *source, json_object *parent, const char *key, sk_buffer *text);
void sk_put_real(sk_source *source, json_object *parent, const char *key, double real);
void sk_put_counts(sk_source *source, json_object *parent, const char *key, const size_t *counts,
                   size_t n);

/* Adds the members of the object that `json` spells. */
void sk_put_members(sk_source *source, json_object *parent, const char *json);
