#include "base/numeric.h"
#include "text/jinja/builtins.h"
#include "text/jinja/parser.h"

skj_node *skj_new_node(skj_parser *parser, skj_node_kind kind, skj_node *subject)
{
    skj_node *node = SKJ_NEW(parser->run, skj_node);
    *node = (skj_node){.kind = kind, .line = parser->token->line, .subject = subject};
    return node;
}

static skj_node *new_constant(skj_parser *parser, skj_value constant)
{
    skj_node *node = skj_new_node(parser, SKJ_NODE_CONSTANT, NULL);
    node->constant = constant;
    return node;
}

static bool token_is(const skj_token *token, const char *word)
{
    return (token->kind == SKJ_TOKEN_NAME || token->kind == SKJ_TOKEN_SYMBOL) &&
           skj_text_is(token->text, word);
}

bool skj_looking_at(const skj_parser *parser, const char *word)
{
    return token_is(parser->token, word);
}

void skj_advance(skj_parser *parser)
{
    parser->token = parser->token->next;
    parser->run->line = parser->token->line;
}

bool skj_accept(skj_parser *parser, const char *word)
{
    if (!skj_looking_at(parser, word)) return false;
    skj_advance(parser);
    return true;
}

void skj_expect(skj_parser *parser, const char *word)
{
    if (!skj_accept(parser, word))
        skj_fail(parser->run, "expected '%s', not '%.*s'", word, SKJ_QUOTE(parser->token->text));
}

skj_node *skj_parse_name(skj_parser *parser, skj_node_kind kind)
{
    skj_node *node = skj_new_node(parser, kind, NULL);
    node->name = parser->token->text;
    if (parser->token->kind != SKJ_TOKEN_NAME)
        skj_fail(parser->run, "expected a name, not '%.*s'", SKJ_QUOTE(node->name));
    skj_advance(parser);
    return node;
}

/* Elements between commas, through the closing bracket. An element may be a run of nodes. */
static skj_node *parse_sequence(skj_parser *parser, skj_node *(*element)(skj_parser *parser),
                                const char *closer)
{
    skj_node *first = NULL, **tail = &first;
    while (!skj_accept(parser, closer)) {
        for (*tail = element(parser); *tail;) tail = &(*tail)->next;
        if (!skj_looking_at(parser, closer)) skj_expect(parser, ",");
    }
    return first;
}

static skj_node *parse_pair(skj_parser *parser)
{
    skj_node *key = skj_parse_expression(parser);
    skj_expect(parser, ":");
    key->next = skj_parse_expression(parser);
    return key;
}

static skj_node *parse_argument(skj_parser *parser)
{
    if (skj_looking_at(parser, "*") || skj_looking_at(parser, "**"))
        skj_fail(parser->run, "unpacking arguments with * is not supported");
    if (!token_is(parser->token->next, "=")) return skj_parse_expression(parser);
    skj_node *keyword = skj_parse_name(parser, SKJ_NODE_KEYWORD);
    skj_advance(parser);
    keyword->operand = skj_parse_expression(parser);
    return keyword;
}

static skj_node *parse_word(skj_parser *parser)
{
    if (skj_accept(parser, "true") || skj_accept(parser, "True"))
        return new_constant(parser, skj_boolean(true));
    if (skj_accept(parser, "false") || skj_accept(parser, "False"))
        return new_constant(parser, skj_boolean(false));
    if (skj_accept(parser, "none") || skj_accept(parser, "None"))
        return new_constant(parser, skj_none());
    if (parser->macro && (skj_looking_at(parser, "varargs") || skj_looking_at(parser, "kwargs") ||
                          skj_looking_at(parser, "caller")))
        parser->macro->open_ended = true;
    return skj_parse_name(parser, SKJ_NODE_NAME);
}

static skj_node *parse_primary(skj_parser *parser)
{
    if (parser->token->kind == SKJ_TOKEN_NAME) return parse_word(parser);
    skj_node *node = new_constant(parser, parser->token->literal);
    if (parser->token->kind == SKJ_TOKEN_LITERAL) {
        skj_advance(parser);
    } else if (skj_accept(parser, "[")) {
        node->kind = SKJ_NODE_LIST;
        node->items = parse_sequence(parser, skj_parse_expression, "]");
    } else if (skj_accept(parser, "{")) {
        node->kind = SKJ_NODE_DICT;
        node->items = parse_sequence(parser, parse_pair, "}");
    } else if (skj_accept(parser, "(")) {
        node->kind = SKJ_NODE_TUPLE;
        if (!skj_looking_at(parser, ")")) node = skj_parse_tuple(parser, skj_parse_expression);
        skj_expect(parser, ")");
    } else {
        skj_fail(parser->run, "expected an expression, not '%.*s'", SKJ_QUOTE(parser->token->text));
    }
    return node;
}

static skj_node *parse_bound(skj_parser *parser)
{
    bool absent = skj_looking_at(parser, ":") || skj_looking_at(parser, "]");
    return absent ? new_constant(parser, skj_none()) : skj_parse_expression(parser);
}

static skj_node *parse_subscript(skj_parser *parser, skj_node *subject)
{
    skj_node *node = skj_new_node(parser, SKJ_NODE_ITEM, subject);
    skj_node *first =
        skj_looking_at(parser, ":") ? parse_bound(parser) : skj_parse_expression(parser);
    if (skj_accept(parser, ":")) {
        node->kind = SKJ_NODE_SLICE;
        node->items = first;
        first->next = parse_bound(parser);
        skj_accept(parser, ":");
        first->next->next = parse_bound(parser);
    } else {
        node->operand = first;
    }
    skj_expect(parser, "]");
    return node;
}

static skj_node *parse_call(skj_parser *parser, skj_node *subject)
{
    skj_node *call = skj_new_node(parser, SKJ_NODE_CALL, subject);
    call->items = parse_sequence(parser, parse_argument, ")");
    return call;
}

static skj_node *parse_postfix(skj_parser *parser, skj_node *node)
{
    for (;;) {
        if (skj_accept(parser, "[")) {
            node = parse_subscript(parser, node);
        } else if (skj_accept(parser, "(")) {
            node = parse_call(parser, node);
        } else if (!skj_accept(parser, ".")) {
            return node;
        } else if (parser->token->literal.kind == SKJ_INTEGER) {
            node = skj_new_node(parser, SKJ_NODE_ITEM, node);
            node->operand = parse_primary(parser);
        } else {
            skj_node *attribute = skj_parse_name(parser, SKJ_NODE_ATTRIBUTE);
            attribute->subject = node;
            node = attribute;
        }
    }
}

static skj_node *parse_builtin(skj_parser *parser, skj_node *subject,
                               const skj_builtin *(*find)(skj_text name))
{
    skj_node *node = skj_parse_name(parser, SKJ_NODE_FILTER);
    node->subject = subject;
    node->builtin = find(node->name);
    if (!node->builtin && !parser->unknown) parser->unknown = node;
    if (skj_accept(parser, "(")) node->items = parse_sequence(parser, parse_argument, ")");
    return node;
}

skj_node *skj_parse_filter(skj_parser *parser, skj_node *subject)
{
    return parse_builtin(parser, subject, skj_find_filter);
}

static bool at_bare_argument(const skj_parser *parser)
{
    if (parser->token->kind == SKJ_TOKEN_NAME)
        return !skj_looking_at(parser, "else") && !skj_looking_at(parser, "or") &&
               !skj_looking_at(parser, "and");
    return parser->token->kind == SKJ_TOKEN_LITERAL || skj_looking_at(parser, "[") ||
           skj_looking_at(parser, "{");
}

static skj_node *parse_test(skj_parser *parser, skj_node *subject)
{
    bool negated = skj_accept(parser, "not"), bracketed = token_is(parser->token->next, "(");
    skj_node *node = parse_builtin(parser, subject, skj_find_test);
    if (!bracketed && at_bare_argument(parser))
        node->items = parse_postfix(parser, parse_primary(parser));
    return negated ? skj_new_node(parser, SKJ_NODE_NOT, node) : node;
}

static skj_node *parse_signed(skj_parser *parser)
{
    bool minus = skj_accept(parser, "-");
    if (!minus && !skj_accept(parser, "+")) return parse_postfix(parser, parse_primary(parser));
    skj_enter(parser->run);
    skj_node *node = skj_new_node(parser, SKJ_NODE_SIGN, parse_signed(parser));
    node->op = minus ? SKJ_SUBTRACT : SKJ_ADD;
    skj_leave(parser->run);
    return node;
}

static skj_node *parse_filtered(skj_parser *parser)
{
    for (skj_node *node = parse_signed(parser);;) {
        if (skj_accept(parser, "|"))
            node = skj_parse_filter(parser, node);
        else if (skj_accept(parser, "is"))
            node = parse_test(parser, node);
        else if (skj_accept(parser, "("))
            node = parse_call(parser, node);
        else
            return node;
    }
}

/* From the loosest binding to the tightest. */
enum { COMPARING, ADDING, JOINING, MULTIPLYING, RAISING, N_LEVELS };

static bool accept_operator(skj_parser *parser, int level, skj_operator *op)
{
    static const struct {
        int level;
        const char *symbol;
        skj_operator op;
    } operators[] = {
        {COMPARING, "==", SKJ_EQUAL},   {COMPARING, "!=", SKJ_NOT_EQUAL},
        {COMPARING, "<", SKJ_LESS},     {COMPARING, "<=", SKJ_LESS_EQUAL},
        {COMPARING, ">", SKJ_GREATER},  {COMPARING, ">=", SKJ_GREATER_EQUAL},
        {COMPARING, "in", SKJ_IN},      {COMPARING, "not", SKJ_NOT_IN},
        {ADDING, "+", SKJ_ADD},         {ADDING, "-", SKJ_SUBTRACT},
        {JOINING, "~", SKJ_JOIN},       {MULTIPLYING, "*", SKJ_MULTIPLY},
        {MULTIPLYING, "/", SKJ_DIVIDE}, {MULTIPLYING, "//", SKJ_FLOOR_DIVIDE},
        {MULTIPLYING, "%", SKJ_MODULO}, {RAISING, "**", SKJ_POWER},
    };
    for (size_t i = 0; i < SK_COUNT(operators); i++) {
        if (operators[i].level != level || !skj_accept(parser, operators[i].symbol)) continue;
        *op = operators[i].op;
        if (*op == SKJ_NOT_IN) skj_expect(parser, "in");
        return true;
    }
    return false;
}

static skj_node *parse_chain(skj_parser *parser, int level)
{
    if (level == N_LEVELS) return parse_filtered(parser);
    skj_node *first = parse_chain(parser, level + 1), *links = NULL, **tail = &links;
    skj_node_kind kind = level == COMPARING ? SKJ_NODE_COMPARISON : SKJ_NODE_CHAIN;
    for (skj_operator op; accept_operator(parser, level, &op); tail = &(*tail)->next) {
        *tail = skj_new_node(parser, kind, NULL);
        (*tail)->op = op;
        (*tail)->operand = parse_chain(parser, level + 1);
    }
    if (!links) return first;
    skj_node *chain = skj_new_node(parser, kind, first);
    chain->items = links;
    return chain;
}

static skj_node *parse_negation(skj_parser *parser)
{
    skj_enter(parser->run);
    skj_node *node = skj_accept(parser, "not")
                         ? skj_new_node(parser, SKJ_NODE_NOT, parse_negation(parser))
                         : parse_chain(parser, COMPARING);
    skj_leave(parser->run);
    return node;
}

/* `kind` is SKJ_NODE_OR, or SKJ_NODE_AND, which binds tighter. */
static skj_node *parse_logic(skj_parser *parser, skj_node_kind kind)
{
    bool either = kind == SKJ_NODE_OR;
    skj_node *node = NULL;
    do {
        skj_node *operand = either ? parse_logic(parser, SKJ_NODE_AND) : parse_negation(parser);
        if (node) {
            node = skj_new_node(parser, kind, node);
            node->operand = operand;
        } else {
            node = operand;
        }
    } while (skj_accept(parser, either ? "or" : "and"));
    return node;
}

skj_node *skj_parse_disjunction(skj_parser *parser)
{
    return parse_logic(parser, SKJ_NODE_OR);
}

skj_node *skj_parse_expression(skj_parser *parser)
{
    const skj_node *unknown = parser->unknown;
    skj_enter(parser->run);
    skj_node *node = skj_parse_disjunction(parser);
    while (skj_accept(parser, "if")) {
        node = skj_new_node(parser, SKJ_NODE_CONDITIONAL, node);
        node->condition = skj_parse_disjunction(parser);
        node->otherwise = skj_accept(parser, "else")
                              ? skj_parse_expression(parser)
                              : new_constant(parser, skj_undefined(skj_plain("")));
        parser->unknown = unknown;
    }
    skj_leave(parser->run);
    return node;
}

skj_node *skj_parse_tuple(skj_parser *parser, skj_node *(*element)(skj_parser *parser))
{
    skj_node *last = element(parser);
    if (!skj_looking_at(parser, ",")) return last;
    skj_node *tuple = skj_new_node(parser, SKJ_NODE_TUPLE, NULL);
    tuple->items = last;
    while (skj_accept(parser, ",") && !skj_looking_at(parser, ")") &&
           !skj_looking_at(parser, "}}") && !skj_looking_at(parser, "%}"))
        last = last->next = element(parser);
    return tuple;
}
