#include "formats/tokenizer_lists.h"

#include <stdlib.h>

#include "formats/folder.h"

typedef struct {
    sk_source *source;
    sk_tokenizer_lists *lists;
    char *at;
} cursor;

static bool take(cursor *c, char wanted)
{
    while (*c->at == ' ' || *c->at == '\n' || *c->at == '\r' || *c->at == '\t') c->at++;
    if (*c->at != wanted) return false;
    c->at++;
    return true;
}

/* From after an opening quote, to the closing one or the end of the text. */
static char *string_end(char *at)
{
    while (*at && *at != '"') at += *at == '\\' && at[1] ? 2 : 1;
    return at;
}

static bool take_string(cursor *c, sk_bytes *string)
{
    if (!take(c, '"')) return false;
    char *start = c->at;
    c->at = string_end(start);
    *string = (sk_bytes){start, (uint32_t)(c->at - start)};
    if (!take(c, '"')) return false;
    if (!memchr(start, '\\', string->size)) return true;

    /* An escape is longer than what it stands for. */
    json_object *plain;
    sankan_status status = sk_json_parse(&plain, start - 1, string->size + 2, "", NULL);
    sk_out_of_memory_if(c->source, status == SANKAN_E_MEMORY);
    if (status) return false;
    string->size = (uint32_t)json_object_get_string_len(plain);
    memcpy(start, json_object_get_string(plain), string->size);
    json_object_put(plain);
    return true;
}

static bool take_token(cursor *c)
{
    sk_listed_token token;
    if (!take_string(c, &token.text) || !take(c, ':')) return false;
    const char *digits = c->at;
    token.id = strtoll(digits, &c->at, 10);
    sk_buffer_append(&c->lists->tokens, &token, sizeof token);
    return c->at != digits;
}

static bool take_merge(cursor *c)
{
    sk_spelled_merge merge = {0};
    bool is_pair = take(c, '[');
    if (!take_string(c, &merge.left)) return false;
    if (is_pair && !(take(c, ',') && take_string(c, &merge.right) && take(c, ']'))) return false;
    sk_buffer_append(&c->lists->merges, &merge, sizeof merge);
    return true;
}

/* From after the opening bracket, to the closing one. */
static void take_entries(cursor *c, bool take_entry(cursor *), char closer)
{
    bool sound = true;
    for (bool first = true; sound && !take(c, closer); first = false)
        sound = (first || take(c, ',')) && take_entry(c);
    if (sound)
        c->at--;
    else
        sk_refuse(c->source, "is damaged: it has a bad entry at byte %zu" SK_DOWNLOAD_AGAIN,
                  (size_t)(c->at - c->lists->text.data));
}

json_object *sk_tokenizer_lists_read(sk_source *source, sk_tokenizer_lists *lists)
{
    if (source->status) return NULL;
    cursor c = {source, lists, lists->text.data};
    sk_buffer rest = {0};
    const char *key = "", *copied = c.at, *end = c.at + lists->text.size;
    for (size_t depth = 0; c.at < end && !source->status;) {
        char mark = *c.at++;
        depth += (size_t)((mark == '{') - (mark == '}'));
        if (mark == '"') {
            key = c.at;
            c.at = string_end(c.at) + 1;
        }
        bool tokens = mark == '{' && depth == 3 && sk_skip_prefix(&key, "vocab\"");
        if (!tokens && !(mark == '[' && depth == 2 && sk_skip_prefix(&key, "merges\""))) continue;
        sk_buffer_append(&rest, copied, (size_t)(c.at - copied));
        take_entries(&c, tokens ? take_token : take_merge, tokens ? '}' : ']');
        copied = c.at;
    }
    sk_buffer_append(&rest, copied, (size_t)(end - copied));
    sk_out_of_memory_if(source, rest.failed || lists->tokens.failed || lists->merges.failed);
    json_object *others = sk_source_parse_json(source, rest.data, rest.size);
    sk_buffer_free(&rest);
    return others;
}

void sk_tokenizer_lists_free(sk_tokenizer_lists *lists)
{
    sk_buffer_free(&lists->text);
    sk_buffer_free(&lists->tokens);
    sk_buffer_free(&lists->merges);
}
