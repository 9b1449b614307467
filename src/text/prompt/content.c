/* A message's content, from the parts that clients send to the text and images that templates
 * take. */
#include <string.h>

#include "base/affix.h"
#include "base/json.h"
#include "text/prompt/chat.h"

/* It changes with every request, and would defeat the reuse of all that follows it. */
static const char BILLING_HEADER[] = "x-anthropic-billing-header:";

int32_t sk_find_image_pad(const sk_tokenizer *tokenizer)
{
    int32_t pad = sk_tokenizer_find(tokenizer, SK_IMAGE_PAD, strlen(SK_IMAGE_PAD));
    /* Anyone's text could make a normal token. */
    bool special =
        pad != SK_NO_TOKEN && sk_tokenizer_vocabulary(tokenizer)->kinds[pad] != SK_TOKEN_NORMAL;
    return special ? pad : SK_NO_TOKEN;
}

json_object *sk_image_url(const json_object *part)
{
    json_object *url = sk_json_member(part, "image_url", json_type_string);
    if (url) return url;
    return sk_json_member(sk_json_member(part, "image_url", json_type_object), "url",
                          json_type_string);
}

sankan_status sk_refuse_image(const char *reason, sankan_error *err)
{
    return sk_fail(err, SANKAN_E_UNSUPPORTED, "images cannot be read: %s", reason);
}

static bool is_image(const json_object *part)
{
    const char *type = sk_json_string(part, "type");
    return type &&
           (!strcmp(type, "image_url") || !strcmp(type, "input_image") || !strcmp(type, "image"));
}

static bool brings_its_bytes(const json_object *part)
{
    json_object *url = sk_image_url(part);
    if (url) return sk_starts_like(json_object_get_string(url), "data:");
    return sk_json_member(part, "index", json_type_int);
}

static json_object *take_text(sk_content *content)
{
    sk_buffer *text = &content->text;
    json_object *string = json_object_new_string_len(text->size ? text->data : "", (int)text->size);
    content->failed |= text->failed;
    sk_buffer_truncate(text, 0);
    return string;
}

static json_object *add_part(sk_content *content, const char *type)
{
    json_object *part = json_object_new_object();
    sk_json_put(part, "type", json_object_new_string(type), &content->failed);
    sk_json_push(content->parts, part, &content->failed);
    return content->failed ? NULL : part;
}

static void end_text_part(sk_content *content)
{
    if (!content->text.size) return;
    json_object *part = add_part(content, "text");
    sk_json_put(part, "text", take_text(content), &content->failed);
}

/* The template sees a bare part, which remembers the client's. */
static void add_image(sk_content *content, json_object *given)
{
    if (!content->parts) content->parts = json_object_new_array();
    end_text_part(content);
    json_object *part = add_part(content, "image");
    if (part) json_object_set_userdata(part, given, NULL);
}

/* An agent cannot take back what a tool returned, so that is never refused for its kind. */
static void add_attachment(sk_content *content, json_object *part)
{
    if (is_image(part) && brings_its_bytes(part) && !content->blindness &&
        content->chat->shows_images_in_results)
        add_image(content, part);
    else
        sk_buffer_append_string(&content->text,
                                content->blindness
                                    ? "[An attachment was left out: only text can be read.]"
                                    : "[An attachment was left out: it cannot be read here.]");
}

static sankan_status add_other(sk_content *content, json_object *part, const char *role,
                               sankan_error *err)
{
    const char *type = sk_json_string(part, "type");
    if (!is_image(part))
        return sk_fail(err, SANKAN_E_UNSUPPORTED, "a message has a part of type %s; send text %s",
                       type ? type : "none", content->blindness ? "only" : "and images only");
    if (content->blindness) return sk_refuse_image(content->blindness, err);
    if (!content->chat->shows_images)
        return sk_refuse_image(
            "the chat template has no place for them; give another with --chat-template-file", err);
    if (strcmp(role, "user") != 0)
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "a system message cannot have an image; put it in a user's");
    add_image(content, part);
    return SANKAN_OK;
}

static void add_text(sk_content *content, json_object *string, const char *role)
{
    const char *bytes = json_object_get_string(string);
    size_t start = 0;
    if (!strcmp(role, "system") && sk_starts_with(bytes, BILLING_HEADER)) {
        start = strcspn(bytes, "\r\n"); /* a proxy may have joined the real text to it */
        start += strspn(bytes + start, "\r\n");
    }
    sk_buffer_append(&content->text, bytes + start,
                     (size_t)json_object_get_string_len(string) - start);
}

sankan_status sk_content_add(sk_content *content, json_object *given, const char *role,
                             sankan_error *err)
{
    if (json_object_is_type(given, json_type_string))
        add_text(content, given, role);
    else if (given && !json_object_is_type(given, json_type_array))
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "a message's content must be a string or a list of parts");
    for (size_t i = 0; i < sk_json_length(given); i++) {
        json_object *part = json_object_array_get_idx(given, i), *string = part;
        if (!json_object_is_type(string, json_type_string))
            string = sk_json_member(part, "text", json_type_string);
        if (string)
            add_text(content, string, role);
        else if (!strcmp(role, "tool"))
            add_attachment(content, part);
        else if (strcmp(role, "assistant") != 0)
            SK_TRY(add_other(content, part, role, err));
    }
    return SANKAN_OK;
}

json_object *sk_content_take(sk_content *content)
{
    json_object *parts = content->parts;
    if (parts) end_text_part(content);
    content->parts = NULL;
    json_object *taken = parts ? parts : take_text(content);
    if (!content->failed) return taken;
    json_object_put(taken);
    return NULL;
}

void sk_content_free(sk_content *content)
{
    sk_buffer_free(&content->text);
    json_object_put(content->parts);
}

json_object *sk_list_images(const json_object *messages, bool *failed)
{
    json_object *images = json_object_new_array();
    *failed |= !images;
    for (size_t i = 0; i < sk_json_length(messages); i++) {
        json_object *message = json_object_array_get_idx(messages, i);
        json_object *parts = json_object_object_get(message, "content");
        for (size_t j = 0; j < sk_json_length(parts); j++) {
            json_object *given = json_object_get_userdata(json_object_array_get_idx(parts, j));
            if (!given) continue;
            json_object *image = json_object_new_object();
            sk_json_put(image, "part", json_object_get(given), failed);
            sk_json_put(image, "from_tool", json_object_new_boolean(sk_has_role(message, "tool")),
                        failed);
            sk_json_push(images, image, failed);
        }
    }
    return images;
}

json_object *sk_prompt_image(const sk_prompt *prompt, size_t index)
{
    return json_object_object_get(json_object_array_get_idx(prompt->images, index), "part");
}

bool sk_leave_out_image(const sk_prompt *prompt, size_t index, const char *cause)
{
    json_object *image = prompt->images ? json_object_array_get_idx(prompt->images, index) : NULL;
    if (!json_object_get_boolean(json_object_object_get(image, "from_tool"))) return false;
    sk_buffer notice = {0};
    sk_buffer_printf(&notice, "[An image was left out: it %s.]", cause);
    bool failed = notice.failed;
    /* A part that has a text is that text, whatever its type. */
    if (!failed)
        sk_json_put(sk_prompt_image(prompt, index), "text", json_object_new_string(notice.data),
                    &failed);
    sk_buffer_free(&notice);
    return !failed;
}
