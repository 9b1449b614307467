#include "text/jinja/jinja.h"

#include <stdlib.h>

#include "text/jinja/evaluate.h"

struct sk_jinja {
    skj_arena arena;
    const skj_node *statements;
};

typedef struct {
    const char *source;
    size_t size;
    const skj_node *statements;
} compilation;

static void compile(skj_run *run, void *context)
{
    compilation *job = context;
    job->statements = skj_parse(run, job->source, job->size);
}

sankan_status sk_jinja_compile(sk_jinja **jinja, const char *source, size_t size, sankan_error *err)
{
    *jinja = NULL;
    if (size > SKJ_MAX_SOURCE)
        return sk_fail(err, SANKAN_E_FORMAT, "the chat template is over the limit of %d MiB",
                       SKJ_MAX_SOURCE >> 20);
    skj_run run = {.fault = SANKAN_E_FORMAT, .err = err};
    compilation job = {.source = source, .size = size};
    sankan_status status = skj_protect(&run, compile, &job);
    sk_rendering_free(&run.out);
    if (!status && !(*jinja = malloc(sizeof **jinja))) status = sk_out_of_memory(err);
    if (status)
        skj_arena_free(&run.arena);
    else
        **jinja = (sk_jinja){run.arena, job.statements};
    return status;
}

void sk_jinja_free(sk_jinja *jinja)
{
    if (!jinja) return;
    skj_arena_free(&jinja->arena);
    free(jinja);
}

typedef struct {
    const skj_node *statements;
    json_object *variables;
} rendering_job;

static void render(skj_run *run, void *context)
{
    const rendering_job *job = context;
    skj_scope *given = skj_new_scope(run, NULL);
    given->variables = *skj_from_json(run, job->variables).dict;
    skj_write_plain(run, ""); /* so that even an empty rendering has its buffers */
    skj_execute(run, skj_new_scope(run, given), job->statements);
}

sankan_status sk_jinja_render(const sk_jinja *jinja, json_object *variables, sk_rendering *out,
                              sankan_error *err)
{
    *out = (sk_rendering){0};
    if (!json_object_is_type(variables, json_type_object))
        return sk_fail(err, SANKAN_E_ARGUMENT, "a template's variables must be a JSON object");
    skj_run run = {.line = 1, .fault = SANKAN_E_ARGUMENT, .err = err};
    sankan_status status =
        skj_protect(&run, render, &(rendering_job){jinja->statements, variables});
    skj_arena_free(&run.arena);
    if (status) sk_rendering_free(&run.out);
    *out = run.out;
    return status;
}

void sk_rendering_free(sk_rendering *rendering)
{
    sk_buffer_free(&rendering->text);
    sk_buffer_free(&rendering->trusted);
}
