/* Markdown as a JSON tree, from which the page builds nodes. No HTML is read or written, so a
 * model's words have no way to become markup. A node is a string or [kind, {details}, nodes...]. */
#include <md4c-html.h>
#include <md4c.h>

#include "exchange.h"

enum {
    MAX_TEXTS_SIZE = 1 << 20,
    MAX_DEPTH = 48,
    /* A wide table's empty cells, or a long link that is used often, can outgrow any text. */
    MAX_GROWTH = 24,
    FREE_GROWTH = 1 << 10,
};

typedef struct {
    sv_text json;
    sv_text words; /* that will be the next string */
    size_t depth, max_size;
} tree;

static void append_html(const MD_CHAR *html, MD_SIZE size, void *text)
{
    static const char *const SPELLINGS[][2] = {{"<p>", ""},   {"</p>\n", ""}, {"&amp;", "&"},
                                               {"&lt;", "<"}, {"&gt;", ">"},  {"&quot;", "\""}};
    for (size_t i = 0; i < SK_COUNT(SPELLINGS); i++) {
        if (strlen(SPELLINGS[i][0]) != size || memcmp(SPELLINGS[i][0], html, size) != 0) continue;
        sv_append_string(text, SPELLINGS[i][1]);
        return;
    }
    sv_append(text, html, size);
}

static void append_text(sv_text *text, MD_TEXTTYPE type, const char *bytes, MD_SIZE size)
{
    if (type == MD_TEXT_NULLCHAR)
        sv_append_string(text, "\xef\xbf\xbd");
    else if (type != MD_TEXT_ENTITY)
        sv_append(text, bytes, size);
    /* Only md4c's HTML writer has the table of entities. */
    else if (md_html(bytes, size, append_html, text, 0, 0))
        *text->failed = true;
}

static void write_attribute(tree *t, const char *key, const MD_ATTRIBUTE *attribute)
{
    if (!attribute->size) return;
    sv_text value = {.failed = t->json.failed};
    const MD_OFFSET *offsets = attribute->substr_offsets;
    for (size_t i = 0; offsets[i] < attribute->size; i++)
        append_text(&value, attribute->substr_types[i], attribute->text + offsets[i],
                    offsets[i + 1] - offsets[i]);
    sv_json(&t->json, "%s:%.*s", key, SV_SPAN(&value));
    sv_clear(&value);
}

static void flush_words(tree *t)
{
    if (sv_size(&t->words)) sv_json(&t->json, "%.*s", SV_SPAN(&t->words));
    sv_clear(&t->words);
}

/* md4c stops at a callback's negative result. */
static int verdict(const tree *t)
{
    return t->depth > MAX_DEPTH || sv_size(&t->json) > t->max_size || *t->json.failed ? -1 : 0;
}

static void open_node(tree *t, const char *kind)
{
    flush_words(t);
    sv_json(&t->json, "[%s,{", kind);
    t->depth++;
}

static int end_details(tree *t)
{
    sv_json(&t->json, "}");
    return verdict(t);
}

static int close_node(tree *t)
{
    flush_words(t);
    sv_json(&t->json, "]");
    t->depth--;
    return verdict(t);
}

static void write_block_details(tree *t, MD_BLOCKTYPE type, const void *detail)
{
    static const char *const ALIGNMENTS[] = {
        [MD_ALIGN_LEFT] = "left", [MD_ALIGN_CENTER] = "center", [MD_ALIGN_RIGHT] = "right"};
    if (type == MD_BLOCK_H) {
        sv_json(&t->json, "'level':%d", (int)((const MD_BLOCK_H_DETAIL *)detail)->level);
    } else if (type == MD_BLOCK_OL) {
        sv_json(&t->json, "'start':%zu", (size_t)((const MD_BLOCK_OL_DETAIL *)detail)->start);
    } else if (type == MD_BLOCK_LI) {
        const MD_BLOCK_LI_DETAIL *item = detail;
        if (item->is_task) sv_json(&t->json, "'checked':%i", item->task_mark != ' ');
    } else if (type == MD_BLOCK_CODE) {
        write_attribute(t, "language", &((const MD_BLOCK_CODE_DETAIL *)detail)->lang);
    } else if (type == MD_BLOCK_TH || type == MD_BLOCK_TD) {
        MD_ALIGN align = ((const MD_BLOCK_TD_DETAIL *)detail)->align;
        if (align != MD_ALIGN_DEFAULT) sv_json(&t->json, "'align':%s", ALIGNMENTS[align]);
    }
}

static int enter_block(MD_BLOCKTYPE type, void *detail, void *t)
{
    static const char *const KINDS[] = {
        [MD_BLOCK_DOC] = "document", [MD_BLOCK_QUOTE] = "blockquote",
        [MD_BLOCK_UL] = "ul",        [MD_BLOCK_OL] = "ol",
        [MD_BLOCK_LI] = "li",        [MD_BLOCK_HR] = "hr",
        [MD_BLOCK_H] = "heading",    [MD_BLOCK_CODE] = "pre",
        [MD_BLOCK_P] = "p",          [MD_BLOCK_TABLE] = "table",
        [MD_BLOCK_THEAD] = "thead",  [MD_BLOCK_TBODY] = "tbody",
        [MD_BLOCK_TR] = "tr",        [MD_BLOCK_TH] = "th",
        [MD_BLOCK_TD] = "td"};
    open_node(t, KINDS[type]);
    write_block_details(t, type, detail);
    return end_details(t);
}

static int enter_span(MD_SPANTYPE type, void *detail, void *t)
{
    static const char *const KINDS[] = {
        [MD_SPAN_EM] = "em",     [MD_SPAN_STRONG] = "strong", [MD_SPAN_A] = "link",
        [MD_SPAN_IMG] = "image", [MD_SPAN_CODE] = "code",     [MD_SPAN_DEL] = "del"};
    open_node(t, KINDS[type]);
    if (type == MD_SPAN_A) write_attribute(t, "url", &((MD_SPAN_A_DETAIL *)detail)->href);
    if (type == MD_SPAN_IMG) write_attribute(t, "url", &((MD_SPAN_IMG_DETAIL *)detail)->src);
    return end_details(t);
}

static int leave_block(MD_BLOCKTYPE type, void *detail, void *t)
{
    (void)type;
    (void)detail;
    return close_node(t);
}

static int leave_span(MD_SPANTYPE type, void *detail, void *t)
{
    (void)type;
    (void)detail;
    return close_node(t);
}

/* Both kinds of line break come as a line feed, which the page shows as one. */
static int take_text(MD_TEXTTYPE type, const MD_CHAR *text, MD_SIZE size, void *context)
{
    tree *t = context;
    append_text(&t->words, type, text, size);
    return verdict(t);
}

/* The tree of a text that is too deep, or grows too much, is null. */
static void write_tree(sv_exchange *x, json_object *text)
{
    static const MD_PARSER PARSER = {.flags = MD_DIALECT_GITHUB | MD_FLAG_NOHTML,
                                     .enter_block = enter_block,
                                     .leave_block = leave_block,
                                     .enter_span = enter_span,
                                     .leave_span = leave_span,
                                     .text = take_text};
    size_t size = (size_t)json_object_get_string_len(text);
    tree t = {sv_text_for(x), sv_text_for(x), .max_size = MAX_GROWTH * size + FREE_GROWTH};
    bool whole = md_parse(json_object_get_string(text), (MD_SIZE)size, &PARSER, &t) == 0;
    sv_json(&x->out, "%-s", whole ? sv_data(&t.json) : "null");
    sv_clear(&t.json);
    sv_clear(&t.words);
}

void sv_markdown(sv_exchange *x)
{
    enum { MAX_TEXTS = 1024 };
    json_object *texts = sv_get(x, x->body, "texts", json_type_array);
    bool sound = texts && sk_json_length(texts) <= MAX_TEXTS;
    size_t size = 0;
    SV_EACH (text, texts) {
        sound &= json_object_is_type(text, json_type_string);
        size += (size_t)json_object_get_string_len(text);
    }
    if (!sound || size > MAX_TEXTS_SIZE) {
        sv_refuse_member(x, "texts", "a list of at most 1024 strings, of 1 MiB in all");
        return;
    }
    sv_json(&x->out, "{'trees':[");
    SV_EACH (text, texts) write_tree(x, text);
    sv_json(&x->out, "]}");
}
