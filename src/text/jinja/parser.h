/* What the two halves of the parser share. The grammar is that of Jinja2's own parser. */
#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

typedef struct {
    skj_run *run;
    const skj_token *token;
    skj_node *macro;         /* the innermost one being defined */
    bool in_loop;            /* break and continue are allowed */
    const skj_node *unknown; /* the first use of an unknown filter or test outside a condition */
} skj_parser;

skj_node *skj_new_node(skj_parser *parser, skj_node_kind kind, skj_node *subject);

/* `word` is a name or a symbol. */
bool skj_looking_at(const skj_parser *parser, const char *word);
void skj_advance(skj_parser *parser);
bool skj_accept(skj_parser *parser, const char *word);
void skj_expect(skj_parser *parser, const char *word);
skj_node *skj_parse_name(skj_parser *parser, skj_node_kind kind);

skj_node *skj_parse_expression(skj_parser *parser);

/* An expression with no `if` at its top. */
skj_node *skj_parse_disjunction(skj_parser *parser);

/* One element, or a tuple of several. */
skj_node *skj_parse_tuple(skj_parser *parser, skj_node *(*element)(skj_parser *parser));

/* After the bar. */
skj_node *skj_parse_filter(skj_parser *parser, skj_node *subject);
