/* Macros, call blocks, filter blocks and block assignments all become a SET or PRINT of an
 * expression, so the evaluator has few statements to know. */
#include "base/numeric.h"
#include "text/jinja/builtins.h"
#include "text/jinja/parser.h"

static skj_node *parse_statements(skj_parser *parser);

/* From the end of an opening tag to the name in the next tag that continues or closes it. */
static skj_node *parse_body(skj_parser *parser)
{
    unsigned line = parser->token->line;
    skj_expect(parser, "%}");
    skj_node *body = parse_statements(parser);
    if (parser->token->kind == SKJ_TOKEN_END) {
        parser->run->line = line;
        skj_fail(parser->run, "this block is never closed");
    }
    return body;
}

/* A body that no break or continue may leave. */
static skj_node *parse_enclosed(skj_parser *parser, const char *closer)
{
    bool in_loop = parser->in_loop;
    parser->in_loop = false;
    skj_node *body = parse_body(parser);
    parser->in_loop = in_loop;
    skj_expect(parser, closer);
    return body;
}

static skj_node *parse_target(skj_parser *parser)
{
    if (skj_accept(parser, "(")) {
        skj_enter(parser->run);
        skj_node *tuple = skj_parse_tuple(parser, parse_target);
        skj_leave(parser->run);
        skj_expect(parser, ")");
        return tuple;
    }
    skj_node *name = skj_parse_name(parser, SKJ_NODE_NAME);
    if (!skj_accept(parser, ".")) return name;
    skj_node *attribute = skj_parse_name(parser, SKJ_NODE_ATTRIBUTE);
    attribute->subject = name;
    return attribute;
}

static void parse_if(skj_parser *parser, skj_node *node)
{
    const skj_node *unknown = parser->unknown;
    skj_node **tail = &node->items;
    do {
        *tail = skj_new_node(parser, SKJ_NODE_IF, NULL);
        (*tail)->condition = skj_parse_tuple(parser, skj_parse_disjunction);
        (*tail)->body = parse_body(parser);
        tail = &(*tail)->next;
    } while (skj_accept(parser, "elif"));
    if (skj_accept(parser, "else")) {
        *tail = skj_new_node(parser, SKJ_NODE_IF, NULL);
        (*tail)->body = parse_body(parser);
    }
    skj_expect(parser, "endif");
    parser->unknown = unknown;
}

static void parse_for(skj_parser *parser, skj_node *node)
{
    node->target = skj_parse_tuple(parser, parse_target);
    skj_expect(parser, "in");
    node->subject = skj_parse_tuple(parser, skj_parse_disjunction);
    if (skj_accept(parser, "if")) node->condition = skj_parse_expression(parser);
    if (skj_looking_at(parser, "recursive"))
        skj_fail(parser->run, "recursive loops are not supported; use a macro");
    bool in_loop = parser->in_loop;
    parser->in_loop = true;
    node->body = parse_body(parser);
    parser->in_loop = in_loop;
    if (skj_accept(parser, "else")) node->otherwise = parse_body(parser);
    skj_expect(parser, "endfor");
}

/* Filters, then the body that they apply to. */
static skj_node *parse_capture(skj_parser *parser, bool filtered, const char *closer)
{
    skj_node *capture = skj_new_node(parser, SKJ_NODE_CAPTURE, NULL), *node = capture;
    for (; filtered; filtered = skj_accept(parser, "|")) node = skj_parse_filter(parser, node);
    capture->body = parse_enclosed(parser, closer);
    return node;
}

static void parse_set(skj_parser *parser, skj_node *node)
{
    node->target = skj_parse_tuple(parser, parse_target);
    node->subject = skj_accept(parser, "=")
                        ? skj_parse_tuple(parser, skj_parse_expression)
                        : parse_capture(parser, skj_accept(parser, "|"), "endset");
}

static void parse_filter_block(skj_parser *parser, skj_node *node)
{
    node->subject = parse_capture(parser, true, "endfilter");
}

/* transformers marks the assistant's words so, for training. */
static void parse_generation(skj_parser *parser, skj_node *node)
{
    node->subject = parse_capture(parser, false, "endgeneration");
}

static void parse_with(skj_parser *parser, skj_node *node)
{
    for (skj_node **tail = &node->items; !skj_looking_at(parser, "%}"); tail = &(*tail)->next) {
        if (node->items) skj_expect(parser, ",");
        *tail = skj_new_node(parser, SKJ_NODE_SET, NULL);
        (*tail)->target = skj_parse_tuple(parser, parse_target);
        skj_expect(parser, "=");
        (*tail)->subject = skj_parse_expression(parser);
    }
    node->body = parse_body(parser);
    skj_expect(parser, "endwith");
}

static skj_node *parse_signature(skj_parser *parser)
{
    skj_node *macro = skj_new_node(parser, SKJ_NODE_MACRO, NULL);
    if (!skj_accept(parser, "(")) return macro;
    for (skj_node **tail = &macro->items; !skj_accept(parser, ")"); tail = &(*tail)->next) {
        if (tail != &macro->items) skj_expect(parser, ",");
        *tail = skj_parse_name(parser, SKJ_NODE_KEYWORD);
        if (skj_accept(parser, "=")) (*tail)->operand = skj_parse_expression(parser);
    }
    return macro;
}

static void parse_macro_body(skj_parser *parser, skj_node *macro, const char *closer)
{
    skj_node *outer = parser->macro;
    parser->macro = macro;
    macro->body = parse_enclosed(parser, closer);
    parser->macro = outer;
}

static void parse_macro(skj_parser *parser, skj_node *node)
{
    node->target = skj_parse_name(parser, SKJ_NODE_NAME);
    node->subject = parse_signature(parser);
    parse_macro_body(parser, node->subject, "endmacro");
}

static void parse_call_block(skj_parser *parser, skj_node *node)
{
    skj_node *caller = skj_new_node(parser, SKJ_NODE_KEYWORD, NULL);
    caller->name = skj_plain("caller");
    caller->operand = parse_signature(parser);
    node->subject = skj_parse_expression(parser);
    if (node->subject->kind != SKJ_NODE_CALL) skj_fail(parser->run, "expected a call");
    caller->next = node->subject->items;
    node->subject->items = caller;
    parse_macro_body(parser, caller->operand, "endcall");
}

static void parse_loop_control(skj_parser *parser, skj_node *node)
{
    if (!parser->in_loop)
        skj_fail(parser->run, "%s is outside a loop",
                 node->kind == SKJ_NODE_BREAK ? "break" : "continue");
}

static skj_node *parse_tag(skj_parser *parser)
{
    static const struct {
        const char *name;
        skj_node_kind kind;
        void (*parse)(skj_parser *parser, skj_node *node);
    } tags[] = {
        {"if", SKJ_NODE_IF, parse_if},
        {"for", SKJ_NODE_FOR, parse_for},
        {"set", SKJ_NODE_SET, parse_set},
        {"with", SKJ_NODE_WITH, parse_with},
        {"macro", SKJ_NODE_SET, parse_macro},
        {"call", SKJ_NODE_PRINT, parse_call_block},
        {"filter", SKJ_NODE_PRINT, parse_filter_block},
        {"generation", SKJ_NODE_PRINT, parse_generation},
        {"break", SKJ_NODE_BREAK, parse_loop_control},
        {"continue", SKJ_NODE_CONTINUE, parse_loop_control},
    };
    for (size_t i = 0; i < SK_COUNT(tags); i++) {
        if (!skj_accept(parser, tags[i].name)) continue;
        skj_node *node = skj_new_node(parser, tags[i].kind, NULL);
        tags[i].parse(parser, node);
        skj_expect(parser, "%}");
        return node;
    }
    skj_fail(parser->run, "the tag '%.*s' is not supported", SKJ_QUOTE(parser->token->text));
}

static bool at_block_end(const skj_parser *parser)
{
    skj_text name = parser->token->text;
    return skj_looking_at(parser, "else") || skj_looking_at(parser, "elif") ||
           (name.size > 3 && !memcmp(name.data, "end", 3));
}

static skj_node *parse_print(skj_parser *parser)
{
    skj_node *node = skj_new_node(parser, SKJ_NODE_PRINT, NULL);
    if (skj_accept(parser, "{{")) {
        node->subject = skj_parse_tuple(parser, skj_parse_expression);
        skj_expect(parser, "}}");
    } else {
        node->subject = skj_new_node(parser, SKJ_NODE_CONSTANT, NULL);
        node->subject->constant = skj_string(parser->token->text);
        skj_advance(parser);
    }
    return node;
}

static skj_node *parse_statements(skj_parser *parser)
{
    skj_node *first = NULL;
    skj_enter(parser->run);
    for (skj_node **tail = &first; parser->token->kind != SKJ_TOKEN_END; tail = &(*tail)->next) {
        bool tag = skj_accept(parser, "{%");
        if (tag && at_block_end(parser)) break;
        *tail = tag ? parse_tag(parser) : parse_print(parser);
    }
    skj_leave(parser->run);
    return first;
}

const skj_node *skj_parse(skj_run *run, const char *source, size_t size)
{
    skj_parser parser = {.run = run, .token = skj_lex(run, source, size)};
    const skj_node *statements = parse_statements(&parser);
    if (parser.token->kind != SKJ_TOKEN_END)
        skj_fail(run, "unexpected '%.*s'", SKJ_QUOTE(parser.token->text));
    /* As in Jinja2, one under a condition is a fault only if it is reached. */
    if (parser.unknown) {
        run->line = parser.unknown->line;
        skj_fail_unknown(run, parser.unknown->name);
    }
    return statements;
}
