#include "formats/tokenizer_lists.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "formats/folder.h"

typedef struct {
    sk_source *source;
    sk_tokenizer_lists *lists;
    char *at;
} cursor;

static void skip_blanks(cursor *c)
{
    while (*c->at == ' ' || *c->at == '\n' || *c->at == '\r' || *c->at == '\t') c->at++;
}

static bool take(cursor *c, char wanted)
{
    skip_blanks(c);
    if (*c->at != wanted) return false;
    c->at++;
    return true;
}

/* What stands between the quotes, escapes and all. */
static bool take_quoted(cursor *c, sk_bytes *quoted)
{
    if (!take(c, '"')) return false;
    char *end = c->at;
    while ((unsigned char)*end >= ' ' && *end != '"') end += *end == '\\' && end[1] ? 2 : 1;
    *quoted = (sk_bytes){c->at, (uint32_t)(end - c->at)};
    c->at = end + (*end == '"');
    return *end == '"';
}

/* For json_object_put, or NULL. */
static json_object *unescape(const cursor *c, sk_bytes quoted)
{
    json_object *plain = NULL;
    sankan_status status = sk_json_parse(&plain, quoted.data - 1, quoted.size + 2, "", NULL);
    sk_out_of_memory_if(c->source, status == SANKAN_E_MEMORY);
    return plain;
}

static bool take_string(cursor *c, sk_bytes *string)
{
    if (!take_quoted(c, string)) return false;
    if (!memchr(string->data, '\\', string->size)) return true;

    /* An escape is longer than what it stands for. */
    json_object *plain = unescape(c, *string);
    if (!plain) return false;
    char *start = c->at - 1 - string->size;
    string->size = (uint32_t)json_object_get_string_len(plain);
    memcpy(start, json_object_get_string(plain), string->size);
    json_object_put(plain);
    return true;
}

/* Merges need no check for UTF-8: they must be made of these. */
static bool take_token(cursor *c)
{
    sk_listed_token token;
    if (!take_string(c, &token.text) || !take(c, ':') ||
        sk_utf8_n_valid(token.text.data, token.text.size) < token.text.size)
        return false;
    skip_blanks(c);
    const char *digits = c->at + (*c->at == '-');
    if (*digits < '0' || *digits > '9') return false;
    token.id = strtoll(c->at, &c->at, 10);
    sk_buffer_append(&c->lists->tokens, &token, sizeof token);
    return *digits != '0' || c->at == digits + 1;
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

static void refuse_entry(const cursor *c)
{
    sk_refuse(c->source, "is damaged: it has a bad entry at byte %zu" SK_DOWNLOAD_AGAIN,
              (size_t)(c->at - c->lists->text.data));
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
        refuse_entry(c);
}

static bool is_key(const cursor *c, sk_bytes quoted, const char *key)
{
    size_t size = strlen(key);
    if (quoted.size == size) return memcmp(quoted.data, key, size) == 0;
    json_object *plain = memchr(quoted.data, '\\', quoted.size) ? unescape(c, quoted) : NULL;
    bool same = plain && strcmp(json_object_get_string(plain), key) == 0;
    json_object_put(plain);
    return same;
}

json_object *sk_tokenizer_lists_read(sk_source *source, sk_tokenizer_lists *lists)
{
    if (source->status) return NULL;
    cursor c = {source, lists, lists->text.data};
    sk_buffer rest = {0};
    const char *copied = c.at, *end = c.at + lists->text.size;
    bool in_model = false;
    for (size_t depth = 0; c.at < end && !source->status;) {
        if (*c.at != '"') {
            char mark = *c.at++;
            depth += (size_t)((mark == '{') - (mark == '}'));
            continue;
        }
        sk_bytes key;
        if (!take_quoted(&c, &key)) refuse_entry(&c);
        if (source->status || !take(&c, ':')) continue;
        if (depth == 1) in_model = is_key(&c, key, "model");
        if (!in_model) continue;
        bool tokens = depth == 2 && is_key(&c, key, "vocab");
        bool merges = depth == 2 && is_key(&c, key, "merges");
        /* Of a key that comes twice, the last counts. */
        if (tokens || depth == 1) sk_buffer_truncate(&lists->tokens, 0);
        if (merges || depth == 1) sk_buffer_truncate(&lists->merges, 0);
        if (!(tokens || merges) || !take(&c, tokens ? '{' : '[')) continue;
        depth += tokens;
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
