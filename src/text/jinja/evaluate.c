#include "text/jinja/evaluate.h"

#include "text/jinja/builtins.h"

static skj_value look_up(skj_run *run, const skj_scope *scope, skj_text name)
{
    for (; scope; scope = scope->parent) {
        const skj_value *value = skj_dict_find(run, &scope->variables, skj_string(name));
        if (value) return *value;
    }
    const skj_builtin *global = skj_find_global(name);
    if (global) return (skj_value){.kind = SKJ_FUNCTION, .function = {global, NULL}};
    return skj_undefined(name);
}

static skj_list evaluate_items(skj_run *run, skj_scope *scope, const skj_node *item)
{
    skj_list list = {0};
    for (; item; item = item->next) skj_push(run, &list, skj_evaluate(run, scope, item));
    return list;
}

static skj_value evaluate_dict(skj_run *run, skj_scope *scope, const skj_node *node)
{
    skj_value result = skj_new_dict(run, 0);
    for (const skj_node *item = node->items; item; item = item->next->next) {
        skj_value key = skj_evaluate(run, scope, item);
        skj_dict_set(run, result.dict, key, skj_evaluate(run, scope, item->next));
    }
    return result;
}

static skj_arguments evaluate_arguments(skj_run *run, skj_scope *scope, const skj_node *item)
{
    skj_arguments arguments = {0};
    for (; item; item = item->next) {
        if (item->kind == SKJ_NODE_KEYWORD)
            skj_dict_set(run, &arguments.keywords, skj_string(item->name),
                         skj_evaluate(run, scope, item->operand));
        else
            skj_push(run, &arguments.positional, skj_evaluate(run, scope, item));
    }
    return arguments;
}

static skj_value capture(skj_run *run, skj_scope *scope, const skj_node *body)
{
    size_t mark = skj_mark(run);
    skj_execute(run, scope, body);
    return skj_string(skj_collect(run, mark));
}

/* Gives a macro what its parameters left over, as varargs, kwargs and caller. */
static void bind_leftovers(skj_run *run, skj_scope *scope, const skj_arguments *arguments,
                           size_t n_parameters)
{
    skj_value varargs = skj_tuple((skj_list){0}), kwargs = skj_new_dict(run, 0);
    for (size_t i = n_parameters; i < arguments->positional.size; i++)
        skj_push(run, &varargs.list, arguments->positional.items[i]);
    for (size_t i = 0; i < arguments->keywords.size; i++) {
        skj_entry entry = arguments->keywords.entries[i];
        if (skj_text_is(entry.key.text, "caller"))
            skj_define(run, scope, entry.key.text, entry.value);
        else if (!skj_dict_find(run, &scope->variables, entry.key))
            skj_dict_set(run, kwargs.dict, entry.key, entry.value);
    }
    skj_define(run, scope, skj_plain("varargs"), varargs);
    skj_define(run, scope, skj_plain("kwargs"), kwargs);
}

static skj_value call_macro(skj_run *run, skj_value macro, const skj_arguments *arguments)
{
    const skj_node *definition = macro.macro.definition;
    skj_scope *scope = skj_new_scope(run, macro.macro.scope);
    size_t index = 0, n_used = 0;
    for (const skj_node *parameter = definition->items; parameter; parameter = parameter->next) {
        const skj_value *given = skj_find_argument(run, arguments, index++, parameter->name);
        n_used += given != NULL;
        skj_value value = given                ? *given
                          : parameter->operand ? skj_evaluate(run, scope, parameter->operand)
                                               : skj_undefined(parameter->name);
        skj_define(run, scope, parameter->name, value);
    }
    if (definition->open_ended)
        bind_leftovers(run, scope, arguments, index);
    else if (n_used < arguments->positional.size + arguments->keywords.size)
        skj_fail(run, "a macro was given an argument that it does not take");
    return capture(run, scope, definition->body);
}

static skj_value evaluate_call(skj_run *run, skj_scope *scope, const skj_node *node,
                               skj_value subject)
{
    skj_arguments arguments = evaluate_arguments(run, scope, node->items);
    run->line = node->line;
    if (node->kind == SKJ_NODE_FILTER) {
        if (!node->builtin) skj_fail_unknown(run, node->name);
        return skj_invoke(run, node->builtin, subject, &arguments);
    }
    if (subject.kind == SKJ_MACRO) return call_macro(run, subject, &arguments);
    if (subject.kind != SKJ_FUNCTION) skj_refuse(run, "call", subject);
    const skj_value *self = subject.function.self;
    return skj_invoke(run, subject.function.builtin, self ? *self : skj_none(), &arguments);
}

static skj_value evaluate_chain(skj_run *run, skj_scope *scope, const skj_node *node,
                                skj_value left)
{
    for (const skj_node *link = node->items; link; link = link->next) {
        skj_value right = skj_evaluate(run, scope, link->operand);
        run->line = link->line;
        if (node->kind == SKJ_NODE_CHAIN)
            right = skj_calculate(run, link->op, left, right);
        else if (!skj_compare(run, link->op, left, right))
            return skj_boolean(false);
        left = right;
    }
    return node->kind == SKJ_NODE_CHAIN ? left : skj_boolean(true);
}

static skj_value evaluate_slice(skj_run *run, skj_scope *scope, const skj_node *start,
                                skj_value subject)
{
    skj_value from = skj_evaluate(run, scope, start), to = skj_evaluate(run, scope, start->next);
    return skj_slice(run, subject, from, to, skj_evaluate(run, scope, start->next->next));
}

/* The kinds that begin by evaluating their subject. */
static skj_value apply(skj_run *run, skj_scope *scope, const skj_node *node, skj_value subject)
{
    switch (node->kind) {
    case SKJ_NODE_ATTRIBUTE: return skj_get_attribute(run, subject, node->name);
    case SKJ_NODE_ITEM: return skj_get_item(run, subject, skj_evaluate(run, scope, node->operand));
    case SKJ_NODE_SLICE: return evaluate_slice(run, scope, node->items, subject);
    case SKJ_NODE_CALL:
    case SKJ_NODE_FILTER: return evaluate_call(run, scope, node, subject);
    case SKJ_NODE_NOT: return skj_boolean(!skj_truth(subject));
    case SKJ_NODE_AND:
    case SKJ_NODE_OR:
        if (skj_truth(subject) == (node->kind == SKJ_NODE_OR)) return subject;
        return skj_evaluate(run, scope, node->operand);
    case SKJ_NODE_SIGN:
        skj_need_number(run, subject);
        return skj_calculate(run, SKJ_MULTIPLY, skj_integer(node->op == SKJ_ADD ? 1 : -1), subject);
    default: return evaluate_chain(run, scope, node, subject);
    }
}

static skj_value evaluate(skj_run *run, skj_scope *scope, const skj_node *node)
{
    switch (node->kind) {
    case SKJ_NODE_CONSTANT: return node->constant;
    case SKJ_NODE_NAME: return look_up(run, scope, node->name);
    case SKJ_NODE_LIST: return skj_list_value(evaluate_items(run, scope, node->items));
    case SKJ_NODE_TUPLE: return skj_tuple(evaluate_items(run, scope, node->items));
    case SKJ_NODE_DICT: return evaluate_dict(run, scope, node);
    case SKJ_NODE_CAPTURE: return capture(run, skj_new_scope(run, scope), node->body);
    case SKJ_NODE_MACRO: return (skj_value){.kind = SKJ_MACRO, .macro = {node, scope}};
    case SKJ_NODE_CONDITIONAL: {
        bool holds = skj_truth(skj_evaluate(run, scope, node->condition));
        return skj_evaluate(run, scope, holds ? node->subject : node->otherwise);
    }
    default: {
        skj_value subject = skj_evaluate(run, scope, node->subject);
        run->line = node->line;
        return apply(run, scope, node, subject);
    }
    }
}

skj_value skj_evaluate(skj_run *run, skj_scope *scope, const skj_node *node)
{
    skj_enter(run);
    skj_value value = evaluate(run, scope, node);
    skj_leave(run);
    return value;
}
