/* Walking the tree: expressions in evaluate.c, statements in execute.c, loops in loop.c. */
#pragma once

#include "text/jinja/syntax.h"

/* Loops, macros and captured blocks each have one; an `if` does not. Allocated in the arena,
 * because a macro keeps the one that it was defined in. */
typedef struct skj_scope {
    skj_dict variables;
    const struct skj_scope *parent;
} skj_scope;

typedef enum { SKJ_FLOW_NEXT, SKJ_FLOW_BREAK, SKJ_FLOW_CONTINUE } skj_flow;

skj_scope *skj_new_scope(skj_run *run, const skj_scope *parent);
void skj_define(skj_run *run, skj_scope *scope, skj_text name, skj_value value);
void skj_assign(skj_run *run, skj_scope *scope, const skj_node *target, skj_value value);

skj_value skj_evaluate(skj_run *run, skj_scope *scope, const skj_node *node);

/* Runs a statement and those after it. */
skj_flow skj_execute(skj_run *run, skj_scope *scope, const skj_node *statements);

skj_flow skj_execute_loop(skj_run *run, skj_scope *scope, const skj_node *node);
skj_value skj_loop_attribute(skj_run *run, struct skj_loop *loop, skj_text name);
