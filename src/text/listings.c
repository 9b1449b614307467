#include "text/listings.h"

#include <string.h>

#include "base/buffer.h"
#include "base/numeric.h"

enum { MAX_DIGITS = 9, LEAST_LINES = 2 };

/* Those with a space come first, and so win when every line has it. */
static const char *const SEPARATORS[] = {"\t", "→", ": ", "| ", ":", "|"};

typedef struct {
    const char *start, *end; /* the end is past its line feed */
} line;

static line line_at(const char *start, const char *limit)
{
    const char *feed = memchr(start, '\n', (size_t)(limit - start));
    return (line){start, feed ? feed + 1 : limit};
}

/* Moves the line's start past its number and separator, if it has them. */
static bool take_number(line *l, const char *separator, size_t *number)
{
    const char *at = l->start;
    while (at < l->end && *at == ' ') at++;
    if (at < l->end && *at == 'L') at++;
    const char *digits = at;
    for (*number = 0; at < l->end && at - digits < MAX_DIGITS && *at >= '0' && *at <= '9'; at++)
        *number = *number * 10 + (size_t)(*at - '0');
    if (at == digits) return false;
    for (; *separator && at < l->end && *at == *separator; at++) separator++;
    bool trimmed = *separator == ' ' && (at == l->end || *at == '\n' || *at == '\r');
    l->start = at;
    return !*separator || trimmed;
}

/* Counts the numbered lines from `*at` on and steps past them, copying them if there is a `to`. */
static size_t take_run(const char **at, const char *limit, const char *separator, sk_buffer *to)
{
    size_t n = 0;
    for (size_t number, last = 0; *at < limit; n++, last = number) {
        line l = line_at(*at, limit);
        if (!take_number(&l, separator, &number) || (n && number != last + 1)) break;
        if (to) sk_buffer_append(to, l.start, (size_t)(l.end - l.start));
        *at = l.end;
    }
    return n;
}

static void copy_listings(const char *at, const char *limit, sk_buffer *to)
{
    while (at < limit) {
        const char *best = NULL;
        size_t most = LEAST_LINES - 1;
        for (size_t i = 0; i < SK_COUNT(SEPARATORS); i++) {
            size_t n = take_run(&(const char *){at}, limit, SEPARATORS[i], NULL);
            if (n > most) best = SEPARATORS[i];
            most = sk_max(most, n);
        }
        if (best)
            take_run(&at, limit, best, to);
        else
            at = line_at(at, limit).end;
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
