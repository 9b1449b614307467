#include "text/jinja/builtins.h"
#include "text/jinja/evaluate.h"

typedef struct skj_loop {
    const skj_node *node;
    skj_list items;         /* those known to pass the loop's condition */
    skj_list unseen;        /* those that it has yet to be tried on */
    skj_scope *trial_scope; /* where it is tried */
    size_t index;
    skj_value watched; /* the arguments of the last loop.changed */
} skj_loop;

/* The condition is tried as late as possible, as in Jinja2, so it sees what the body has set. */
static bool has_item(skj_run *run, skj_loop *loop, size_t index)
{
    while (loop->items.size <= index && loop->unseen.size) {
        skj_value item = *loop->unseen.items++;
        loop->unseen.size--;
        skj_assign(run, loop->trial_scope, loop->node->target, item);
        if (skj_truth(skj_evaluate(run, loop->trial_scope, loop->node->condition)))
            skj_push(run, &loop->items, item);
    }
    return index < loop->items.size;
}

skj_flow skj_execute_loop(skj_run *run, skj_scope *scope, const skj_node *node)
{
    skj_loop *loop = SKJ_NEW(run, skj_loop);
    *loop = (skj_loop){.node = node, .trial_scope = skj_new_scope(run, scope)};
    skj_list items = skj_iterate(run, skj_evaluate(run, scope, node->subject));
    *(node->condition ? &loop->unseen : &loop->items) = items;

    skj_scope *inner = skj_new_scope(run, scope);
    bool completed = false; /* Jinja2 runs `else` unless some pass reached the body's end */
    for (; has_item(run, loop, loop->index); loop->index++) {
        inner->variables.size = 0;
        run->line = node->line;
        skj_assign(run, inner, node->target, loop->items.items[loop->index]);
        skj_define(run, inner, skj_plain("loop"), (skj_value){.kind = SKJ_LOOP, .loop = loop});
        skj_flow flow = skj_execute(run, inner, node->body);
        completed |= flow == SKJ_FLOW_NEXT;
        if (flow == SKJ_FLOW_BREAK) break;
    }
    inner->variables.size = 0;
    return completed ? SKJ_FLOW_NEXT : skj_execute(run, inner, node->otherwise);
}

static int64_t count_items(skj_run *run, skj_loop *loop)
{
    has_item(run, loop, SIZE_MAX);
    return (int64_t)loop->items.size;
}

skj_value skj_loop_attribute(skj_run *run, skj_loop *loop, skj_text name)
{
    int64_t index = (int64_t)loop->index;
    if (skj_text_is(name, "index0")) return skj_integer(index);
    if (skj_text_is(name, "index")) return skj_integer(index + 1);
    if (skj_text_is(name, "first")) return skj_boolean(!index);
    if (skj_text_is(name, "last")) return skj_boolean(!has_item(run, loop, loop->index + 1));
    if (skj_text_is(name, "length")) return skj_integer(count_items(run, loop));
    if (skj_text_is(name, "revindex")) return skj_integer(count_items(run, loop) - index);
    if (skj_text_is(name, "revindex0")) return skj_integer(count_items(run, loop) - index - 1);
    if (skj_text_is(name, "depth")) return skj_integer(1);
    if (skj_text_is(name, "depth0")) return skj_integer(0);
    if (skj_text_is(name, "previtem") && index) return loop->items.items[index - 1];
    if (skj_text_is(name, "nextitem") && has_item(run, loop, loop->index + 1))
        return loop->items.items[index + 1];
    return skj_undefined(name);
}

static skj_value cycle(const skj_call *call)
{
    skj_list choices = call->arguments->positional;
    if (!choices.size) skj_fail(call->run, "loop.cycle needs something to cycle through");
    return choices.items[call->self.loop->index % choices.size];
}

static skj_value changed(const skj_call *call)
{
    skj_value before = call->self.loop->watched, now = skj_tuple(call->arguments->positional);
    call->self.loop->watched = now;
    return skj_boolean(!skj_equal(call->run, before, now));
}

const skj_builtin skj_loop_methods[] = {
    {"cycle", cycle, SKJ_ANY_NUMBER, 0},
    {"changed", changed, SKJ_ANY_NUMBER, 0},
    {0},
};
