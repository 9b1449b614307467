/* One conversation gives one prompt, whichever protocol it came by. */
#include "reply.h"

sv_turn sv_new_turn(sv_reply *r)
{
    return (sv_turn){sv_text_for(r->x), sv_text_for(r->x), sv_text_for(r->x)};
}

void sv_add_call(sv_turn *turn, json_object *id, const char *name, json_object *arguments)
{
    sv_json(&turn->calls, "{'id':%p,'type':'function','function':{'name':%s,'arguments':%p}}",
            (void *)id, name, (void *)arguments);
}

void sv_end_turn(sv_reply *r, sv_turn *turn, const char *role)
{
    if (!sv_size(&turn->parts) && !sv_size(&turn->reasoning) && !sv_size(&turn->calls)) return;
    sv_json(&r->messages, "{'role':%s,'content':[%-s]", role, sv_data(&turn->parts));
    if (sv_size(&turn->reasoning))
        sv_json(&r->messages, "'reasoning_content':%.*s", SV_SPAN(&turn->reasoning));
    if (sv_size(&turn->calls)) sv_json(&r->messages, "'tool_calls':[%-s]", sv_data(&turn->calls));
    sv_json(&r->messages, "}");
    sv_clear(&turn->parts);
    sv_clear(&turn->reasoning);
    sv_clear(&turn->calls);
}

void sv_write_tool(sv_exchange *x, sv_text *out, const char *name, json_object *tool,
                   json_object *parameters, bool deferred)
{
    json_object *description = sv_get(x, tool, "description", json_type_string);
    sv_json(out, "{'type':'function','function':{'name':%s", name);
    if (description) sv_json(out, "'description':%p", (void *)description);
    if (parameters) sv_json(out, "'parameters':%p", (void *)parameters);
    if (sv_get_bool(x, tool, "strict", false)) sv_json(out, "'strict':true");
    sv_json(out, deferred ? "},'defer_loading':true}" : "}}");
}

void sv_remember_tool(sv_reply *r, const char *name, json_object *facts)
{
    if (!r->known_tools) r->known_tools = json_object_new_object();
    if (facts && r->known_tools && !json_object_object_add(r->known_tools, name, facts))
        json_object_get(facts);
    else
        r->x->out_of_memory = true;
}
