/* Image files, from their names to the parts of a message. */
#include "cli.h"

/* Reads its header now, when the error can name the file and nothing has been loaded or typed. */
static int check_image(cli_session *session, const char *path, const sankan_image *image)
{
    static const char PAD[] = "<|image_pad|>", NAME[] = "image 1 ";
    sankan_request request = sankan_default_request();
    request.text = PAD;
    request.text_size = strlen(PAD);
    request.images = image;
    request.n_images = 1;
    int32_t *tokens = NULL;
    size_t n_tokens;
    const char *message = session->error.message;
    sankan_status status =
        sankan_request_tokens(session->model, &request, &tokens, &n_tokens, &session->error);
    sankan_free(tokens);
    if (status && !strncmp(message, NAME, strlen(NAME)))
        return cli_fail("%s %s", path, message + strlen(NAME));
    return cli_result(session, status);
}

int cli_attach(cli_session *session, const char *path)
{
    cli_attachments *attached = &session->attachments;
    sankan_image *larger = realloc(attached->images, (attached->count + 1) * sizeof *larger);
    if (!larger) return cli_out_of_memory();
    attached->images = larger;
    sk_buffer file = {0};
    int status = cli_read_bytes(path, &file);
    larger[attached->count] = (sankan_image){file.data, file.size};
    if (!status) status = check_image(session, path, &larger[attached->count]);
    if (status)
        free(file.data);
    else
        attached->count++;
    return status;
}

/* Terminals quote or escape the name of a file that is dropped on them. */
static void unquote(char *to, const char *from)
{
    from += strspn(from, " \t");
    const char *end = from + strlen(from);
    while (end > from && strchr(" \t\n", end[-1])) end--;
    for (char quote = 0; from < end; from++) {
        if (*from == quote)
            quote = 0;
        else if (!quote && strchr("'\"", *from) && strchr(from + 1, *from))
            quote = *from;
        else
            *to++ = !quote && *from == '\\' && from + 1 < end ? *++from : *from;
    }
    *to = '\0';
}

int cli_attach_typed(cli_session *session, const char *typed)
{
    const char *home = getenv("HOME");
    typed += strspn(typed, " \t");
    bool at_home = home && !strncmp(typed, "~/", 2);
    char *path = malloc((at_home ? strlen(home) : 0) + strlen(typed) + 1);
    if (!path) return cli_out_of_memory();
    unquote(at_home ? stpcpy(path, home) : path, typed + at_home);
    int status = *path && strcmp(path, "-") != 0 ? cli_attach(session, path)
                                                 : cli_fail("name a file after /image");
    free(path);
    return status;
}

void cli_drop_attachments(cli_attachments *attachments, size_t n_kept)
{
    while (attachments->count > n_kept)
        free((void *)attachments->images[--attachments->count].data);
    attachments->n_sent = n_kept;
}

static void add_part(json_object *parts, const char *type, const char *key, json_object *value)
{
    json_object *part = json_object_new_object();
    cli_add_text(part, "type", type);
    cli_add(part, key, value);
    cli_append(parts, part);
}

json_object *cli_show_attachments(cli_attachments *attachments, const char *text)
{
    if (attachments->n_sent == attachments->count) return json_object_new_string(text);
    json_object *parts = json_object_new_array();
    while (attachments->n_sent < attachments->count)
        add_part(parts, "image", "index", json_object_new_uint64(attachments->n_sent++));
    add_part(parts, "text", "text", json_object_new_string(text));
    return parts;
}
