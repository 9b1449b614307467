#include "text/jinja/evaluate.h"

skj_scope *skj_new_scope(skj_run *run, const skj_scope *parent)
{
    skj_scope *scope = SKJ_NEW(run, skj_scope);
    *scope = (skj_scope){.parent = parent};
    return scope;
}

void skj_define(skj_run *run, skj_scope *scope, skj_text name, skj_value value)
{
    skj_dict_set(run, &scope->variables, skj_string(name), value);
}

void skj_assign(skj_run *run, skj_scope *scope, const skj_node *target, skj_value value)
{
    if (target->kind == SKJ_NODE_NAME) {
        skj_define(run, scope, target->name, value);
    } else if (target->kind == SKJ_NODE_ATTRIBUTE) {
        skj_value owner = skj_evaluate(run, scope, target->subject);
        if (owner.kind != SKJ_NAMESPACE) skj_refuse(run, "set an attribute of", owner);
        skj_dict_set(run, owner.dict, skj_string(target->name), value);
    } else {
        skj_list values = skj_iterate(run, value);
        size_t n = 0;
        const skj_node *part = target->items;
        for (; part && n < values.size; part = part->next)
            skj_assign(run, scope, part, values.items[n++]);
        if (part || n < values.size)
            skj_fail(run, "too %s values to unpack", part ? "few" : "many");
    }
}

static skj_flow execute_if(skj_run *run, skj_scope *scope, const skj_node *node)
{
    for (const skj_node *branch = node->items; branch; branch = branch->next)
        if (!branch->condition || skj_truth(skj_evaluate(run, scope, branch->condition)))
            return skj_execute(run, scope, branch->body);
    return SKJ_FLOW_NEXT;
}

static skj_flow execute_with(skj_run *run, skj_scope *scope, const skj_node *node)
{
    skj_scope *inner = skj_new_scope(run, scope);
    for (const skj_node *set = node->items; set; set = set->next)
        skj_assign(run, inner, set->target, skj_evaluate(run, scope, set->subject));
    return skj_execute(run, inner, node->body);
}

skj_flow skj_execute(skj_run *run, skj_scope *scope, const skj_node *statements)
{
    skj_flow flow = SKJ_FLOW_NEXT;
    skj_enter(run);
    for (const skj_node *node = statements; node && flow == SKJ_FLOW_NEXT; node = node->next) {
        run->line = node->line;
        skj_spend(run, 1);
        switch (node->kind) {
        case SKJ_NODE_PRINT: skj_write_str(run, skj_evaluate(run, scope, node->subject)); break;
        case SKJ_NODE_SET:
            skj_assign(run, scope, node->target, skj_evaluate(run, scope, node->subject));
            break;
        case SKJ_NODE_IF: flow = execute_if(run, scope, node); break;
        case SKJ_NODE_FOR: flow = skj_execute_loop(run, scope, node); break;
        case SKJ_NODE_WITH: flow = execute_with(run, scope, node); break;
        case SKJ_NODE_BREAK: flow = SKJ_FLOW_BREAK; break;
        default: flow = SKJ_FLOW_CONTINUE; break;
        }
    }
    skj_leave(run);
    return flow;
}
