/* describe_checkpoint PATH [--hash]: prints what the readers make of a model, as JSON. */
#include <stdio.h>

#include "base/json.h"
#include "checkpoint_rows.h"

static void put_integer(json_object *object, const char *key, int64_t value)
{
    json_object_object_add(object, key, json_object_new_int64(value));
}

static json_object *describe_matrices(const sk_checkpoint *checkpoint, bool hash)
{
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < count_matrices(checkpoint); i++) {
        const sk_tensor *tensor = matrix_at(checkpoint, i);
        if (!tensor->n_rows) continue;
        json_object *item = json_object_new_object();
        json_object_object_add(item, "name", json_object_new_string(tensor->name));
        put_integer(item, "offset", (int64_t)tensor->offset);
        put_integer(item, "rotated", tensor->rotated);
        if (hash) put_integer(item, "hash", (int64_t)hash_matrix(tensor));
        json_object_array_add(list, item);
    }
    return list;
}

static void describe_vocabulary(json_object *out, const sk_vocabulary *vocabulary)
{
    json_object *ends = json_object_new_array();
    for (size_t i = 0; i < vocabulary->n_end_tokens; i++)
        json_object_array_add(ends, json_object_new_int(vocabulary->end_tokens[i]));
    json_object_object_add(out, "end_tokens", ends);
    put_integer(out, "bos", vocabulary->bos);
    put_integer(out, "eos", vocabulary->eos);
    put_integer(out, "add_bos", vocabulary->add_bos);
    const char *text = vocabulary->chat_template;
    json_object_object_add(out, "chat_template", text ? json_object_new_string(text) : NULL);
}

int main(int argc, char **argv)
{
    sk_checkpoint *checkpoint;
    sankan_error err;
    if (sk_checkpoint_open(&checkpoint, argv[1], &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    json_object *out = json_object_new_object(), *axes = json_object_new_array();
    json_object_object_add(out, "matrices", describe_matrices(checkpoint, argc > 2));
    describe_vocabulary(out, &checkpoint->vocabulary);
    for (size_t i = 0; i < checkpoint->shape.rope.width / 2; i++)
        json_object_array_add(axes, json_object_new_int(checkpoint->shape.rope.axes[i]));
    json_object_object_add(out, "rope_axes", axes);
    put_integer(out, "n_layers", (int64_t)checkpoint->shape.n_layers);
    put_integer(out, "has_draft_block", checkpoint->has_draft_block);
    put_integer(out, "top_k", checkpoint->sampling.top_k);
    json_object_object_add(out, "temperature",
                           json_object_new_double(checkpoint->sampling.temperature));
    puts(json_object_to_json_string(out));
    json_object_put(out);
    sk_checkpoint_close(checkpoint);
    return 0;
}
