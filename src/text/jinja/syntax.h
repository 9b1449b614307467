/* The tree that the parser builds and the evaluator walks. */
#pragma once

#include "text/jinja/operators.h"

/* Each kind lists the fields that it uses. */
typedef enum {
    /* Expressions */
    SKJ_NODE_CONSTANT,    /* constant */
    SKJ_NODE_NAME,        /* name */
    SKJ_NODE_LIST,        /* items */
    SKJ_NODE_TUPLE,       /* items */
    SKJ_NODE_DICT,        /* items: keys and values in turn */
    SKJ_NODE_ATTRIBUTE,   /* subject.name */
    SKJ_NODE_ITEM,        /* subject[operand] */
    SKJ_NODE_SLICE,       /* subject[items: start, stop and step] */
    SKJ_NODE_CALL,        /* subject(items) */
    SKJ_NODE_FILTER,      /* subject | name(items), or a test; builtin is NULL if it is unknown */
    SKJ_NODE_KEYWORD,     /* name=operand among arguments; a parameter's operand may be NULL */
    SKJ_NODE_NOT,         /* subject */
    SKJ_NODE_SIGN,        /* op subject */
    SKJ_NODE_AND,         /* subject and operand */
    SKJ_NODE_OR,          /* subject or operand */
    SKJ_NODE_CHAIN,       /* subject, then items each with op and operand, from left to right */
    SKJ_NODE_COMPARISON,  /* the same, as in a < b < c */
    SKJ_NODE_CONDITIONAL, /* subject if condition else otherwise */
    SKJ_NODE_CAPTURE,     /* what body prints, as a string */
    SKJ_NODE_MACRO,       /* items: parameters; body; open_ended */

    /* Statements */
    SKJ_NODE_PRINT, /* subject */
    SKJ_NODE_IF,    /* items each with condition (NULL for else) and body */
    SKJ_NODE_FOR,   /* for target in subject if condition: body, else otherwise */
    SKJ_NODE_SET,   /* target = subject */
    SKJ_NODE_WITH,  /* items: SET nodes; body */
    SKJ_NODE_BREAK,
    SKJ_NODE_CONTINUE,
} skj_node_kind;

typedef struct skj_node {
    skj_node_kind kind;
    unsigned line;
    skj_operator op;
    bool open_ended; /* a macro that mentions varargs, kwargs or caller */
    skj_text name;
    skj_value constant;
    const struct skj_builtin *builtin;
    struct skj_node *subject, *operand, *target, *condition, *body, *otherwise, *items;
    struct skj_node *next; /* in `items` or a body */
} skj_node;

/* The template's statements, in the run's arena; NULL if there are none. */
const skj_node *skj_parse(skj_run *run, const char *source, size_t size);
