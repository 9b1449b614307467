/* Cuts out the special tokens, normalises and splits the text between, and merges each piece. */
#include "text/tokenizer/tokenizer.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/numeric.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/normalize.h"

enum { MAX_SPECIAL_SIZE = 1024 };

/* A node in the trie of special tokens. Node i below 256 stands for the first byte i, so 0 is
 * nobody's child or sibling and ends a list. */
typedef struct {
    uint32_t child, sibling;
    int32_t token;
    uint8_t byte;
} trie_node;

struct sk_tokenizer {
    const sk_vocabulary *vocabulary;
    sk_bpe *bpe;
    trie_node *specials;
    pcre2_code *patterns[SK_MAX_SPLIT_PATTERNS];
};

static uint32_t find_child(const trie_node *trie, uint32_t parent, char byte)
{
    uint32_t node = trie[parent].child;
    while (node && trie[node].byte != (uint8_t)byte) node = trie[node].sibling;
    return node;
}

static size_t special_size(const sk_vocabulary *vocabulary, size_t id)
{
    sk_token_kind kind = vocabulary->kinds[id];
    return kind == SK_TOKEN_CONTROL || kind == SK_TOKEN_ADDED ? vocabulary->tokens[id].size : 0;
}

static sankan_status index_specials(sk_tokenizer *tokenizer, sankan_error *err)
{
    const sk_vocabulary *vocabulary = tokenizer->vocabulary;
    size_t capacity = 256;
    for (size_t id = 0; id < vocabulary->n_tokens; id++) {
        if (special_size(vocabulary, id) > MAX_SPECIAL_SIZE)
            return sk_fail(err, SANKAN_E_UNSUPPORTED,
                           "the model's special token %zu is over the limit of %d bytes", id,
                           MAX_SPECIAL_SIZE);
        capacity += special_size(vocabulary, id);
    }
    trie_node *trie = tokenizer->specials = calloc(capacity, sizeof *trie);
    if (!trie) return sk_out_of_memory(err);

    uint32_t n_nodes = 0;
    while (n_nodes < 256) trie[n_nodes++].token = SK_NO_TOKEN;
    for (size_t id = 0; id < vocabulary->n_tokens; id++) {
        if (!special_size(vocabulary, id)) continue;
        sk_bytes text = vocabulary->tokens[id];
        uint32_t node = (uint8_t)text.data[0];
        for (size_t i = 1; i < text.size; i++) {
            uint32_t child = find_child(trie, node, text.data[i]);
            if (!child) {
                trie[n_nodes] = (trie_node){0, trie[node].child, SK_NO_TOKEN, text.data[i]};
                child = trie[node].child = n_nodes++;
            }
            node = child;
        }
        trie[node].token = (int32_t)id;
    }
    return SANKAN_OK;
}

/* The longest special token that starts at `start`, or SK_NO_TOKEN. */
static int32_t match_special(const trie_node *trie, const sk_tokenizer_input *text, size_t start)
{
    int32_t token = SK_NO_TOKEN;
    uint32_t node = (uint8_t)text->data[start];
    for (size_t i = start; text->specials == SK_SPECIALS_EVERYWHERE || text->trusted[i];) {
        if (trie[node].token != SK_NO_TOKEN) token = trie[node].token;
        if (++i == text->size || !(node = find_child(trie, node, text->data[i]))) break;
    }
    return token;
}

static sankan_status pattern_fault(sankan_error *err, int code)
{
    if (code == PCRE2_ERROR_NOMEMORY) return sk_out_of_memory(err);
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(code, reason, sizeof reason);
    return sk_fail(err, SANKAN_E_UNSUPPORTED, "the model's pattern for splitting text fails: %s",
                   (const char *)reason);
}

static sankan_status compile_pattern(pcre2_code **code, const char *pattern, sankan_error *err)
{
    /* PCRE2's \s also takes U+180E, which Unicode, and Hugging Face's engine, do not. */
    sk_buffer source = {0};
    for (size_t size = 0; *pattern; pattern += size) {
        size = pattern[0] == '\\' && pattern[1] ? 2 : 1;
        if (size == 2 && (pattern[1] == 's' || pattern[1] == 'S'))
            sk_buffer_printf(&source, "\\%c{White_Space}", pattern[1] == 's' ? 'p' : 'P');
        else
            sk_buffer_append(&source, pattern, size);
    }
    int fault = PCRE2_ERROR_NOMEMORY;
    PCRE2_SIZE offset;
    if (!source.failed)
        *code =
            pcre2_compile((PCRE2_SPTR)source.data, source.size,
                          PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &fault, &offset, NULL);
    sk_buffer_free(&source);
    if (!*code) return pattern_fault(err, fault);
    pcre2_jit_compile(*code, PCRE2_JIT_COMPLETE); /* Where it cannot, matching interprets. */
    return SANKAN_OK;
}

static sankan_status build(sk_tokenizer *tokenizer, sankan_error *err)
{
    const sk_vocabulary *vocabulary = tokenizer->vocabulary;
    for (size_t i = 0; i < vocabulary->n_split_patterns; i++)
        SK_TRY(compile_pattern(&tokenizer->patterns[i], vocabulary->split_patterns[i], err));
    SK_TRY(index_specials(tokenizer, err));
    tokenizer->bpe = sk_bpe_create(vocabulary);
    return tokenizer->bpe ? SANKAN_OK : sk_out_of_memory(err);
}

sankan_status sk_tokenizer_create(sk_tokenizer **tokenizer, const sk_vocabulary *vocabulary,
                                  sankan_error *err)
{
    *tokenizer = NULL;
    if (!vocabulary->n_tokens)
        return sk_fail(err, SANKAN_E_FORMAT,
                       "the model has no tokenizer; put its tokenizer.json beside the weights");
    sk_tokenizer *made = calloc(1, sizeof *made);
    if (!made) return sk_out_of_memory(err);
    made->vocabulary = vocabulary;
    sankan_status status = build(made, err);
    if (status)
        sk_tokenizer_free(made);
    else
        *tokenizer = made;
    return status;
}

void sk_tokenizer_free(sk_tokenizer *tokenizer)
{
    if (!tokenizer) return;
    for (size_t i = 0; i < SK_MAX_SPLIT_PATTERNS; i++) pcre2_code_free(tokenizer->patterns[i]);
    sk_bpe_free(tokenizer->bpe);
    free(tokenizer->specials);
    free(tokenizer);
}

const sk_vocabulary *sk_tokenizer_vocabulary(const sk_tokenizer *tokenizer)
{
    return tokenizer->vocabulary;
}

/* What one call to encode works with. */
typedef struct {
    const sk_tokenizer *tokenizer;
    sk_token_list *tokens;
    sk_buffer normalized, merge_scratch;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    sankan_error *err;
} encoding;

static sankan_status reserve(encoding *job, size_t more)
{
    sk_token_list *tokens = job->tokens;
    if (more <= tokens->capacity - tokens->count) return SANKAN_OK;
    size_t capacity = sk_max(tokens->count + more, 2 * tokens->capacity);
    int32_t *ids = realloc(tokens->ids, capacity * sizeof *ids);
    if (!ids) return sk_out_of_memory(job->err);
    tokens->ids = ids;
    tokens->capacity = capacity;
    return SANKAN_OK;
}

/* Splits `piece` by the patterns from number `level` on, and merges what they leave. */
static sankan_status encode_piece(encoding *job, const char *piece, size_t size, size_t level)
{
    const sk_tokenizer *tokenizer = job->tokenizer;
    if (!size) return SANKAN_OK;
    if (level == tokenizer->vocabulary->n_split_patterns) {
        SK_TRY(reserve(job, size));
        int32_t *ids = job->tokens->ids + job->tokens->count;
        job->tokens->count += sk_bpe_encode(tokenizer->bpe, piece, size, ids, &job->merge_scratch);
        return job->merge_scratch.failed ? sk_out_of_memory(job->err) : SANKAN_OK;
    }
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(job->match);
    size_t done = 0;
    while (done < size) {
        int found = pcre2_match(tokenizer->patterns[level], (PCRE2_SPTR)piece, size, done,
                                PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, job->match, job->limits);
        if (found == PCRE2_ERROR_NOMATCH) break;
        if (found < 0) return pattern_fault(job->err, found);
        size_t start = bounds[0], end = bounds[1];
        SK_TRY(encode_piece(job, piece + done, start - done, level + 1));
        SK_TRY(encode_piece(job, piece + start, end - start, level + 1));
        done = end;
    }
    return encode_piece(job, piece + done, size - done, level + 1);
}

static sankan_status encode_plain(encoding *job, const char *text, size_t size)
{
    sk_buffer_truncate(&job->normalized, 0);
    sk_normalize_text(&job->normalized, text, size, job->tokenizer->vocabulary->nfc);
    if (job->normalized.failed) return sk_out_of_memory(job->err);
    return encode_piece(job, job->normalized.data, job->normalized.size, 0);
}

static sankan_status encode_text(encoding *job, const sk_tokenizer_input *text)
{
    if (!job->match || !job->limits) return sk_out_of_memory(job->err);
    /* Sound patterns step back over a long run of spaces once, which the default would refuse. */
    pcre2_set_match_limit(job->limits, (uint32_t)(1000000 + 16 * text->size));

    size_t done = 0;
    for (size_t i = 0; i < text->size && text->specials != SK_SPECIALS_NOWHERE;) {
        int32_t special = match_special(job->tokenizer->specials, text, i);
        if (special == SK_NO_TOKEN) {
            i++;
            continue;
        }
        SK_TRY(encode_plain(job, text->data + done, i - done));
        SK_TRY(reserve(job, 1));
        job->tokens->ids[job->tokens->count++] = special;
        done = i += sk_tokenizer_bytes(job->tokenizer, special).size;
    }
    return encode_plain(job, text->data + done, text->size - done);
}

sankan_status sk_tokenizer_encode(const sk_tokenizer *tokenizer, const sk_tokenizer_input *text,
                                  sk_token_list *tokens, sankan_error *err)
{
    if (!text->size) return SANKAN_OK;
    if (text->size > SK_TOKENIZER_MAX_TEXT)
        return sk_fail(err, SANKAN_E_ARGUMENT, "the text is over the limit of %d MiB; shorten it",
                       SK_TOKENIZER_MAX_TEXT >> 20);
    encoding job = {
        .tokenizer = tokenizer,
        .tokens = tokens,
        .match = pcre2_match_data_create(1, NULL),
        .limits = pcre2_match_context_create(NULL),
        .err = err,
    };
    size_t count = tokens->count;
    sankan_status status = encode_text(&job, text);
    if (status) tokens->count = count;
    pcre2_match_context_free(job.limits);
    pcre2_match_data_free(job.match);
    sk_buffer_free(&job.merge_scratch);
    sk_buffer_free(&job.normalized);
    return status;
}

sk_bytes sk_tokenizer_bytes(const sk_tokenizer *tokenizer, int32_t token)
{
    const sk_vocabulary *vocabulary = tokenizer->vocabulary;
    if ((size_t)token >= vocabulary->n_tokens || vocabulary->kinds[token] == SK_TOKEN_UNUSED)
        return (sk_bytes){"", 0};
    return vocabulary->tokens[token];
}

int32_t sk_tokenizer_find(const sk_tokenizer *tokenizer, const char *text, size_t size)
{
    if (!size) return SK_NO_TOKEN;
    sk_tokenizer_input input = {.data = text, .size = size, .specials = SK_SPECIALS_EVERYWHERE};
    int32_t special = match_special(tokenizer->specials, &input, 0);
    if (sk_tokenizer_bytes(tokenizer, special).size == size) return special;
    return sk_bpe_find(tokenizer->bpe, text, size);
}
