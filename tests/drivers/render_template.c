/* {"template", "variables"} to {"text", "origins"}; an origin is t for template or d for data. */
#include "json_lines.h"
#include "text/jinja/jinja.h"

static sankan_status render(void *context, json_object *request, json_object *answer,
                            sankan_error *err)
{
    (void)context;
    json_object *source = json_object_object_get(request, "template");
    sk_jinja *jinja;
    SK_TRY(sk_jinja_compile(&jinja, json_object_get_string(source),
                            (size_t)json_object_get_string_len(source), err));
    sk_rendering out;
    sankan_status status =
        sk_jinja_render(jinja, json_object_object_get(request, "variables"), &out, err);
    sk_jinja_free(jinja);
    if (status) return status;
    for (size_t i = 0; i < out.trusted.size; i++)
        out.trusted.data[i] = out.trusted.data[i] ? 't' : 'd';
    json_object_object_add(answer, "text",
                           json_object_new_string_len(out.text.data, (int)out.text.size));
    json_object_object_add(answer, "origins", json_object_new_string(out.trusted.data));
    sk_rendering_free(&out);
    return SANKAN_OK;
}

int main(void)
{
    answer_json_lines(render, NULL);
    return 0;
}
