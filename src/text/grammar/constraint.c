/* The grammar of a whole answer: what opens it, its text, and its calls. */
#include "text/grammar/constraint.h"

#include "base/json.h"
#include "text/grammar/characters.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/schema.h"
#include "text/tools.h"

static bool is_strict(const json_object *function)
{
    return json_object_get_boolean(sk_json_member(function, "strict", json_type_boolean));
}

static bool forces_call(const sk_constraint *c)
{
    return c->call_required || c->tool_name;
}

static bool can_call(const sk_constraint *c)
{
    return sk_json_length(c->tools) && c->call_syntax != SK_CALLS_NONE;
}

bool sk_constrains(const sk_constraint *constraint)
{
    for (size_t i = 0; can_call(constraint) && i < sk_json_length(constraint->tools); i++)
        if (is_strict(sk_tool_function(constraint->tools, i))) return true;
    return constraint->json_schema || constraint->grammar || forces_call(constraint);
}

static sk_term tag(sk_terms *t, char symbol)
{
    return sk_text(t, (char[]){symbol, '\0'});
}

/* Text in which the reply parser finds no call. */
static sk_term prose(sk_terms *t)
{
    sk_term line_start = sk_optional(t, sk_then(t, SK_ANYTHING, sk_text(t, "\n")));
    sk_term untagged_call = SK_SEQUENCE(t, line_start, sk_zero_or_more(t, sk_one_of(t, " \t\r")),
                                        sk_text(t, SK_FUNCTION_START), SK_ANYTHING);
    return sk_except(t, sk_any_text(t, SK_SPELL_BARE), untagged_call);
}

/* Any keys and values. A value ends just where the reply parser ends it. */
static sk_term free_parameters(sk_terms *t)
{
    sk_term blanks = sk_zero_or_more(t, sk_one_of(t, " \t\r\n"));
    sk_term start = sk_text(t, SK_PARAMETER_START), end = sk_text(t, SK_PARAMETER_END);
    sk_term function_end = sk_text(t, SK_FUNCTION_END);
    sk_term closers = SK_CHOICE(t, SK_SEQUENCE(t, end, blanks, SK_CHOICE(t, start, function_end)),
                                SK_SEQUENCE(t, function_end, blanks, tag(t, SK_TAG_CALL_END)));
    sk_term symbol = SK_CHOICE(t, sk_character_between(t, 0, SK_LAST_CHARACTER, SK_SPELL_BARE),
                               sk_byte_range(t, (uint8_t)SK_TAG_THINK, (uint8_t)SK_TAG_CALL_END));
    sk_term value =
        sk_except(t, sk_zero_or_more(t, symbol), SK_SEQUENCE(t, SK_ANYTHING, closers, SK_ANYTHING));
    sk_buffer set = {0};
    sk_add_characters(&set, 0, ' ' - 1);
    sk_add_characters(&set, '>', '>');
    sk_invert_characters(&set);
    sk_term key = sk_repeat(t, sk_one_character(t, &set, SK_SPELL_BARE), 1, SK_UNBOUNDED);
    return sk_zero_or_more(
        t, SK_SEQUENCE(t, start, key, sk_text(t, ">"), value, end, sk_text(t, "\n")));
}

/* Pushes each tool's name with its arguments. */
static sankan_status push_tools(sk_terms *t, const sk_constraint *c, sankan_error *err)
{
    bool tags = c->call_syntax == SK_CALLS_TAGS;
    sk_schema_use use = tags ? SK_FOR_TAGS_CALL : SK_FOR_JSON_CALL;
    sk_term any_arguments = tags ? free_parameters(t) : SK_NOTHING;
    if (!tags) SK_TRY(sk_compile_schema(t, NULL, use, &any_arguments, err));
    for (size_t i = 0; i < sk_json_length(c->tools); i++) {
        json_object *function = sk_tool_function(c->tools, i);
        const char *name = sk_json_string(function, "name");
        if (!name || (c->tool_name && strcmp(name, c->tool_name) != 0)) continue;
        sk_term arguments = any_arguments;
        if (is_strict(function)) SK_TRY(sk_compile_schema(t, function, use, &arguments, err));
        sk_push(
            t, SK_SEQUENCE(t, sk_spell(t, name, strlen(name), tags ? SK_SPELL_BARE : SK_SPELL_JSON),
                           sk_text(t, tags ? ">\n" : "\", \"arguments\": "), arguments));
    }
    return SANKAN_OK;
}

static sankan_status compile_calls(sk_terms *t, const sk_constraint *c, sk_term *calls,
                                   sankan_error *err)
{
    bool tags = c->call_syntax == SK_CALLS_TAGS;
    size_t mark = sk_mark(t);
    SK_TRY(push_tools(t, c, err));
    sk_term tools = sk_pop_choice(t, mark), newline = sk_text(t, "\n");
    sk_term call = SK_SEQUENCE(
        t, tag(t, SK_TAG_CALL), newline, sk_text(t, tags ? SK_FUNCTION_START : "{\"name\": \""),
        tools, sk_text(t, tags ? SK_FUNCTION_END : "}"), newline, tag(t, SK_TAG_CALL_END));
    *calls = SK_SEQUENCE(t, call, sk_zero_or_more(t, sk_then(t, newline, call)),
                         sk_optional(t, newline));
    return SANKAN_OK;
}

static sankan_status compile_json(sk_terms *t, const char *text, sk_term *term, sankan_error *err)
{
    json_object *schema;
    sk_skip_prefix(&text, "\xef\xbb\xbf");
    sankan_status status = sk_json_parse(&schema, text, strlen(text), "the JSON schema", err);
    if (status) return status == SANKAN_E_FORMAT ? SANKAN_E_ARGUMENT : status;
    status = sk_compile_schema(t, schema, SK_FOR_ANSWER, term, err);
    json_object_put(schema);
    return status;
}

static sankan_status compile_answer(sk_terms *t, const sk_constraint *c, sk_term *answer,
                                    sankan_error *err)
{
    if (c->grammar) return sk_compile_gbnf(t, c->grammar, answer, err);
    sk_term calls = SK_NOTHING, json = SK_NOTHING;
    if (can_call(c)) SK_TRY(compile_calls(t, c, &calls, err));
    if (c->json_schema) SK_TRY(compile_json(t, c->json_schema, &json, err));
    *answer = forces_call(c)   ? calls
              : c->json_schema ? SK_CHOICE(t, json, calls)
                               : sk_then(t, prose(t), sk_optional(t, calls));
    if (!sk_settle_rules(t)) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_ARGUMENT,
                   "a schema's \"$ref\" leads back to itself; put an object or an array between");
}

static sankan_status compile_reply(sk_terms *t, const sk_constraint *c, sk_term *reply,
                                   sankan_error *err)
{
    sk_term answer = SK_NOTHING;
    SK_TRY(compile_answer(t, c, &answer, err));
    sk_term after_reasoning = sk_then(t, sk_text(t, SK_ANSWER_LEAD), answer);
    if (c->start == SK_START_IN_REASONING || c->start == SK_START_MID_REASONING)
        *reply = after_reasoning;
    else if (c->start == SK_START_TURN && c->may_reason)
        *reply = SK_CHOICE(t, answer, sk_then(t, tag(t, SK_TAG_THINK), after_reasoning));
    else
        *reply = answer;
    SK_TRY(sk_terms_check(t, c->grammar ? "the grammar" : "the schema", err));
    if (t->nodes[answer].flags & SK_PRODUCTIVE) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_ARGUMENT, "no answer can meet %s; look for a contradiction in it",
                   c->grammar       ? "the grammar"
                   : forces_call(c) ? "the tool's schema"
                                    : "the JSON schema");
}

/* What is wrong with the request as a whole, or NULL. */
static const char *find_conflict(const sk_constraint *c, const sk_token_index *index)
{
    const char *text = c->grammar ? c->grammar : c->json_schema;
    bool has_tools = sk_json_length(c->tools);
    bool has_tags = sk_tag_token(index->tokenizer, SK_TAG_CALL) != SK_NO_TOKEN &&
                    sk_tag_token(index->tokenizer, SK_TAG_CALL_END) != SK_NO_TOKEN;
    if (c->grammar && c->json_schema) return "give a grammar or a JSON schema, and not both";
    if (c->grammar && has_tools) return "a grammar leaves no way to call tools; drop one of them";
    if (text && strlen(text) > SK_MAX_CONSTRAINT_SIZE)
        return "the schema or grammar is over the limit of 1 MiB; shorten it";
    if (text && c->start == SK_START_MID_TEXT)
        return "a constrained answer starts afresh; drop the final assistant message";
    if (!forces_call(c)) return NULL;
    if (!has_tools) return "the tool choice asks for a call, so the request needs tools";
    if (!can_call(c) || !has_tags)
        return "this model has no known way to write tool calls; leave the tool choice at auto";
    return NULL;
}

sankan_status sk_constraint_compile(sk_matcher **matcher, const sk_constraint *constraint,
                                    const sk_token_index *index, sankan_error *err)
{
    const char *conflict = find_conflict(constraint, index), *name = constraint->tool_name;
    if (conflict) return sk_fail(err, SANKAN_E_ARGUMENT, "%s", conflict);
    if (name && !sk_find_tool(constraint->tools, name))
        return sk_fail(err, SANKAN_E_ARGUMENT, "the tool choice names %.80s; add it to the tools",
                       name);
    sk_terms terms;
    sk_term reply = SK_NOTHING;
    sankan_status status = sk_terms_init(&terms, err);
    if (!status) status = compile_reply(&terms, constraint, &reply, err);
    if (!status) return sk_matcher_create(matcher, &terms, reply, index, err);
    sk_terms_free(&terms);
    return status;
}
