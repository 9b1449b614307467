#include "text/listings.h"

#include <string.h>

#include "base/buffer.h"
#include "base/numeric.h"

enum { MAX_DIGITS = 9, LEAST_LINES = 2 };

static const struct separator {
    const char *text;
    bool may_be_spaced;
} SEPARATORS[] = {{"\t", false}, {"→", false}, {":", true}, {"|", true}};

typedef struct {
    const char *start, *end; /* the end is past its line feed */
    const struct separator *separator;
    size_t number;
} line;

static const char *skip_spaces(const char *at, const char *end)
{
    while (at < end && *at == ' ') at++;
    return at;
}

/* If it has a number and a separator, it starts after them. */
static line line_at(const char *start, const char *limit)
{
    const char *feed = memchr(start, '\n', (size_t)(limit - start));
    line l = {start, .end = feed ? feed + 1 : limit};
    const char *at = skip_spaces(start, l.end);
    if (at < l.end && *at == 'L') at++;
    const char *digits = at;
    for (; at < l.end && at - digits < MAX_DIGITS && *at >= '0' && *at <= '9'; at++)
        l.number = l.number * 10 + (size_t)(*at - '0');
    for (size_t i = 0; at > digits && i < SK_COUNT(SEPARATORS); i++) {
        size_t size = strlen(SEPARATORS[i].text);
        if (size > (size_t)(l.end - at) || memcmp(at, SEPARATORS[i].text, size) != 0) continue;
        l.separator = &SEPARATORS[i];
        l.start = at + size;
    }
    return l;
}

typedef struct {
    size_t n_lines;
    bool spaced; /* the first space after each separator belongs to it */
} listing;

/* Text is indented by even amounts, so an odd least indent has the separator's space in it. */
static listing measure(line first, const char *limit)
{
    size_t n = 0, least_indent = SIZE_MAX;
    for (line l = first; l.separator == first.separator && l.number == first.number + n;
         l = line_at(l.end, limit), n++) {
        const char *text = skip_spaces(l.start, l.end);
        if (text < l.end && *text != '\r' && *text != '\n')
            least_indent = sk_min(least_indent, (size_t)(text - l.start));
    }
    return (listing){n, first.separator->may_be_spaced && least_indent % 2};
}

static void copy_listings(const char *at, const char *limit, sk_buffer *to)
{
    while (at < limit) {
        line l = line_at(at, limit);
        listing found = l.separator ? measure(l, limit) : (listing){0};
        at = l.end;
        for (size_t i = 0; found.n_lines >= LEAST_LINES && i < found.n_lines; i++) {
            l.start += found.spaced && l.start < l.end && *l.start == ' ';
            sk_buffer_append(to, l.start, (size_t)(l.end - l.start));
            at = l.end;
            l = line_at(at, limit);
        }
    }
}

sankan_status sk_tokenize_listings(const sk_tokenizer *tokenizer, const int32_t *tokens,
                                   size_t n_tokens, sk_token_list *listings, sankan_error *err)
{
    sk_buffer text = {0}, bare = {0};
    for (size_t i = 0; i < n_tokens; i++) {
        sk_bytes bytes = sk_tokenizer_bytes(tokenizer, tokens[i]);
        if (bytes.size) sk_buffer_append(&text, bytes.data, bytes.size);
    }
    if (text.size) copy_listings(text.data, text.data + text.size, &bare);
    sankan_status status = text.failed || bare.failed ? sk_out_of_memory(err) : SANKAN_OK;
    sk_tokenizer_input input = {bare.data, sk_min(bare.size, SK_TOKENIZER_MAX_TEXT),
                                .specials = SK_SPECIALS_NOWHERE};
    if (!status && bare.size) status = sk_tokenizer_encode(tokenizer, &input, listings, err);
    sk_buffer_free(&text);
    sk_buffer_free(&bare);
    return status;
}
