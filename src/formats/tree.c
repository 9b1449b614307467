#include "formats/tree.h"

#include "formats/folder.h"

json_object *sk_new_tree(sk_source *source)
{
    json_object *tree = json_object_new_object();
    sk_out_of_memory_if(source, !tree);
    return tree;
}

json_object *sk_put(sk_source *source, json_object *parent, const char *key, json_object *value)
{
    bool failed = source->status;
    if (failed)
        json_object_put(value);
    else if (key)
        sk_json_put(parent, key, value, &failed);
    else
        sk_json_push(parent, value, &failed);
    sk_out_of_memory_if(source, failed);
    return failed ? NULL : value;
}

void sk_put_buffer(sk_source *source, json_object *parent, const char *key, sk_buffer *text)
{
    const char *data = text->size ? text->data : "";
    sk_put(source, parent, key,
           text->failed ? NULL : json_object_new_string_len(data, (int)text->size));
    sk_buffer_truncate(text, 0);
}

/* Settings pass through floats. Written in full, a millionth would be 9.9999999747524271e-07. */
void sk_put_real(sk_source *source, json_object *parent, const char *key, double real)
{
    json_object *value = sk_put(source, parent, key, json_object_new_double(real));
    if (!value) return;
    static const char *const formats[] = {"%.6g", "%.9g"};
    for (size_t i = 0; i < SK_COUNT(formats); i++) {
        json_object_set_serializer(value, json_object_double_to_json_string, (void *)formats[i],
                                   NULL);
        const char *text = sk_json_spell(value, 0, NULL);
        json_object *read_back = text ? json_tokener_parse(text) : NULL;
        sk_out_of_memory_if(source, !read_back);
        bool same = (float)json_object_get_double(read_back) == (float)real;
        json_object_put(read_back);
        if (same) return;
    }
}

void sk_put_counts(sk_source *source, json_object *parent, const char *key, const size_t *counts,
                   size_t n)
{
    json_object *array = sk_put_array(source, parent, key);
    for (size_t i = 0; i < n; i++) sk_put_integer(source, array, NULL, counts[i]);
}

void sk_put_members(sk_source *source, json_object *parent, const char *json)
{
    json_object *members = sk_source_parse_json(source, json, strlen(json));
    json_object_iter member;
    SK_EACH_MEMBER (members, member)
        sk_put(source, parent, member.key, json_object_get(member.val));
    json_object_put(members);
}
