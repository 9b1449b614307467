/* The settings of a request. Clients mix the protocols' spellings, so each accepts them all. */
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "reply.h"

enum { MAX_SAMPLES = 16, MAX_TOOLS_SIZE = 4 << 20, MAX_SCHEMA_SIZE = 1 << 20 };

static void read_sampling(sv_exchange *x, sankan_request *request)
{
    sankan_sampling *s = &request->sampling;
    sv_get_real(x, x->body, "temperature", &s->temperature);
    sv_get_real(x, x->body, "top_p", &s->top_p);
    sv_get_real(x, x->body, "min_p", &s->min_p);
    sv_get_integer(x, x->body, "top_k", -1, INT32_MAX, &s->top_k);
    sv_get_real(x, x->body, "presence_penalty", &s->presence_penalty);
    sv_get_real(x, x->body, "frequency_penalty", &s->frequency_penalty);
    sv_get_real(x, x->body, "repetition_penalty", &s->repeat_penalty);
    sv_get_real(x, x->body, "repeat_penalty", &s->repeat_penalty);
    sv_get_integer(x, x->body, "repeat_last_n", -1, INT32_MAX, &s->penalty_window);

    json_object *seed = sv_member(x->body, "seed");
    if (seed && !json_object_is_type(seed, json_type_int))
        sv_refuse_member(x, "seed", "a whole number of at most 64 bits");
    int64_t given = json_object_get_int64(seed);
    if (seed ? given == -1 : !x->server->options.fixed_seed)
        request->seed = sankan_default_request().seed;
    else if (seed)
        request->seed = given < 0 ? (uint64_t)given : json_object_get_uint64(seed);
}

sv_reply *sv_reply_create(sv_exchange *x, const sv_protocol *protocol)
{
    static const char *const LIMITS[] = {"n_predict", "max_tokens", "max_completion_tokens",
                                         "max_output_tokens"};
    sv_reply *r = x->reply = malloc(sizeof *r);
    if (!r) {
        x->out_of_memory = true;
        return NULL;
    }
    *r = (sv_reply){.x = x,
                    .out = &x->out,
                    .protocol = protocol,
                    .id = sv_new_id(protocol->id_prefix, &x->out_of_memory),
                    .created = (size_t)time(NULL),
                    .request = x->server->options.defaults,
                    .n_prompts = 1,
                    .n_samples = 1,
                    .streaming = sv_get_bool(x, x->body, "stream", false)};
    r->messages = r->tools = r->tool_name = r->variables = r->schema = r->prompt_tokens = r->stops =
        r->biases = r->tokens = r->choices = sv_text_for(x);

    sankan_request *request = &r->request;
    read_sampling(x, request);
    for (size_t i = 0; i < SK_COUNT(LIMITS); i++)
        sv_get_integer(x, x->body, LIMITS[i], -1, INT32_MAX, &request->max_tokens);
    request->ignore_eos = sv_get_bool(x, x->body, "ignore_eos", request->ignore_eos);
    request->no_cache |= !sv_get_bool(x, x->body, "cache_prompt", true);
    request->single_call = !sv_get_bool(x, x->body, "parallel_tool_calls", true);
    return r;
}

/* What the request's or the server's settings, level by level, say about reasoning. */
typedef struct {
    const char *tier; /* once it is settled */
    bool on;          /* asked for, with no tier yet */
} effort;

static const char *tier_of(const sv_reply *r, const char *word)
{
    const char *high = r->x->server->options.high_effort;
    if (high && word && strcasecmp(word, "high") == 0) word = high;
    return sankan_effort_tier(word);
}

bool sv_is_off(const char *effort_word)
{
    const char *tier = sankan_effort_tier(effort_word);
    return tier && strcmp(tier, "off") == 0;
}

/* An earlier level beats a later one. Within a level, off beats a tier. */
static void hear_level(effort *so_far, const char *tier, bool on, bool off)
{
    if (so_far->tier) return;
    if (off) tier = "off";
    if (!(so_far->on && sv_is_off(tier))) so_far->tier = tier;
    so_far->on |= on;
}

static void hear_variables(sv_reply *r, effort *so_far, json_object *variables)
{
    hear_level(so_far, tier_of(r, sv_get_string(r->x, variables, "reasoning_effort")),
               sv_get_bool(r->x, variables, "enable_thinking", false),
               !sv_get_bool(r->x, variables, "enable_thinking", true));
}

static void hear_body(sv_reply *r, effort *so_far)
{
    sv_exchange *x = r->x;
    json_object *thinking = sv_member(x->body, "thinking");
    const char *words[] = {sv_get_string(x, x->body, "reasoning_effort"),
                           sv_get_string(x, sv_member(x->body, "reasoning"), "effort"),
                           sv_get_string(x, sv_member(x->body, "output_config"), "effort")};
    const char *tier = NULL;
    for (size_t i = 0; i < SK_COUNT(words); i++)
        if (!tier || sv_is_off(words[i])) tier = tier_of(r, words[i]);
    hear_level(so_far, tier,
               sv_has_type(thinking, "enabled") || sv_has_type(thinking, "adaptive") ||
                   sv_get_bool(x, x->body, "enable_thinking", false),
               sv_has_type(thinking, "disabled") ||
                   !sv_get_bool(x, x->body, "enable_thinking", true));
}

static void read_effort(sv_reply *r, json_object *variables, json_object *default_variables)
{
    static const char *const BUDGETS[] = {"thinking_token_budget", "reasoning_budget_tokens",
                                          "thinking_budget_tokens"};
    sv_exchange *x = r->x;
    int32_t *budget = &r->request.reasoning_budget;
    effort e = {0};
    hear_variables(r, &e, variables);
    hear_body(r, &e);
    /* --reasoning-budget 0 is one more way to make "off" the default. */
    if (*budget == 0 && (e.tier || e.on)) *budget = SANKAN_DEFAULT;
    hear_variables(r, &e, default_variables);
    hear_level(&e, tier_of(r, r->request.reasoning_effort), false, false);
    r->request.reasoning_effort = e.tier ? e.tier : "medium";

    sv_get_integer(x, sv_member(x->body, "thinking"), "budget_tokens", -1, INT32_MAX, budget);
    for (size_t i = 0; i < SK_COUNT(BUDGETS); i++)
        sv_get_integer(x, x->body, BUDGETS[i], -1, INT32_MAX, budget);
}

/* The effort has been settled, and its variables would override it. */
static void write_variables(sv_text *out, json_object *variables)
{
    if (!json_object_is_type(variables, json_type_object)) return;
    json_object_object_foreach(variables, key, value)
    {
        if (value && strcmp(key, "enable_thinking") != 0 && strcmp(key, "reasoning_effort") != 0)
            sv_json(out, "%s:%p", key, (void *)value);
    }
}

void sv_use_chat(sv_reply *r)
{
    const sv_options *options = &r->x->server->options;
    const char *text = options->defaults.template_variables;
    json_object *defaults = NULL;
    /* It parsed when the server started. */
    if (text && sk_json_parse(&defaults, text, strlen(text), "", NULL)) r->x->out_of_memory = true;
    json_object *given = sv_get(r->x, r->x->body, "chat_template_kwargs", json_type_object);
    read_effort(r, given, defaults);

    /* Of two members with one name, the later counts. */
    sv_json(&r->variables, "{");
    if (options->preserve_thinking)
        sv_json(&r->variables, "'preserve_thinking':%-s", options->preserve_thinking);
    write_variables(&r->variables, defaults);
    write_variables(&r->variables, given);
    sv_json(&r->variables, "}");
    json_object_put(defaults);

    r->request.template_variables = sv_data(&r->variables);
    r->request.messages = sv_data(&r->messages);
    r->request.tools = sv_size(&r->tools) ? sv_data(&r->tools) : NULL;
    if (sv_size(&r->tools) > MAX_TOOLS_SIZE) sv_refuse_member(r->x, "tools", "at most 4 MiB");
}

static void add_stop(sv_reply *r, const char *key, json_object *stop)
{
    const char *text =
        json_object_is_type(stop, json_type_string) ? json_object_get_string(stop) : NULL;
    if (text && strlen(text) == (size_t)json_object_get_string_len(stop))
        sv_append(&r->stops, (const void *)&text, sizeof text);
    else
        sv_refuse_member(r->x, key, "a string or a list of strings, free of U+0000");
}

void sv_read_stops(sv_reply *r, const char *key)
{
    json_object *stops = sv_member(r->x->body, key);
    if (!stops) return;
    if (!json_object_is_type(stops, json_type_array)) add_stop(r, key, stops);
    SV_EACH (stop, stops) add_stop(r, key, stop);
    r->request.n_stops = sv_size(&r->stops) / sizeof *r->request.stops;
    r->request.stops = r->request.n_stops ? (const void *)sv_data(&r->stops) : NULL;
}

/* OpenAI's -100 and llama-server's false both ban the token. */
static void add_bias(sv_reply *r, const char *token, json_object *value)
{
    char *end = NULL;
    long id = token ? strtol(token, &end, 10) : -1;
    json_type type = json_object_get_type(value);
    bool number = type == json_type_int || type == json_type_double;
    bool ban = type == json_type_boolean && !json_object_get_boolean(value);
    if (id < 0 || id > INT32_MAX || end == token || *end || !(number || ban)) {
        sv_refuse_member(r->x, "logit_bias", "{\"ID\": BIAS, ...} or [[ID, BIAS], ...]");
        return;
    }
    double amount = json_object_get_double(value);
    sankan_logit_bias bias = {(int32_t)id, ban || amount <= -100 ? -INFINITY : (float)amount};
    sv_append(&r->biases, &bias, sizeof bias);
}

static void read_biases(sv_reply *r)
{
    json_object *biases = sv_member(r->x->body, "logit_bias");
    if (!biases) return;
    if (json_object_is_type(biases, json_type_object)) {
        json_object_object_foreach(biases, token, value)
        {
            add_bias(r, token, value);
        }
    } else if (!json_object_is_type(biases, json_type_array)) {
        add_bias(r, NULL, NULL);
    }
    SV_EACH (pair, biases) {
        bool sound = sk_json_length(pair) == 2;
        add_bias(r, sound ? json_object_get_string(json_object_array_get_idx(pair, 0)) : NULL,
                 sound ? json_object_array_get_idx(pair, 1) : NULL);
    }
    r->request.n_logit_bias = sv_size(&r->biases) / sizeof *r->request.logit_bias;
    r->request.logit_bias = r->request.n_logit_bias ? (const void *)sv_data(&r->biases) : NULL;
}

/* NULL stands for any JSON object, and yields to a schema. */
static void use_schema(sv_reply *r, json_object *schema)
{
    if (r->given_schema) {
        if (schema && !json_object_equal(schema, r->given_schema))
            sv_refuse(r->x, 400, "the request has two different schemas; give one");
        return;
    }
    r->given_schema = schema;
    sv_clear(&r->schema);
    if (schema)
        sv_json(&r->schema, "%p", (void *)schema);
    else
        sv_json(&r->schema, "{'type':'object'}");
    r->request.json_schema = sv_data(&r->schema);
    if (sv_size(&r->schema) > MAX_SCHEMA_SIZE) sv_refuse_member(r->x, "schema", "at most 1 MiB");
}

void sv_read_format(sv_reply *r, json_object *format, json_object *holder)
{
    if (!format || sv_has_type(format, "text")) return;
    if (!sv_has_type(format, "json_object") && !sv_has_type(format, "json_schema"))
        sv_refuse(r->x, 400, "a format's type must be text, json_object or json_schema");
    json_object *schema = sv_member(holder ? holder : format, "schema");
    if (!schema && sv_has_type(format, "json_schema"))
        sv_refuse_member(r->x, "schema", "given in a json_schema format; for any, use json_object");
    use_schema(r, schema);
}

void sv_read_completion_options(sv_reply *r)
{
    sv_exchange *x = r->x;
    sv_read_stops(r, "stop");
    read_biases(r);
    int32_t n_samples = 1;
    sv_get_integer(x, x->body, "n", 1, MAX_SAMPLES, &n_samples);
    r->n_samples = (size_t)n_samples;

    json_object *format = sv_get(x, x->body, "response_format", json_type_object);
    json_object *schema = sv_member(x->body, "json_schema");
    if (schema) use_schema(r, schema);
    sv_read_format(r, format, sv_get(x, format, "json_schema", json_type_object));
    const char *grammar = sv_get_string(x, x->body, "grammar");
    if (grammar && *grammar) r->request.grammar = grammar;

    r->wants_usage = sv_get_bool(x, sv_member(x->body, "stream_options"), "include_usage", false);
    r->wants_progress = sv_get_bool(x, x->body, "return_progress", false);
    r->wants_timings = sv_get_bool(x, x->body, "timings_per_token", false);
    r->request.token_events = r->wants_timings;
}

void sv_read_tool_mode(sv_reply *r, json_object *mode)
{
    if (sv_is(mode, "none"))
        r->request.tool_choice = SANKAN_TOOLS_NONE;
    else if (sv_is(mode, "required") || sv_is(mode, "any"))
        r->request.tool_choice = SANKAN_TOOLS_REQUIRED;
    else if (mode && !sv_is(mode, "auto"))
        sv_refuse_member(r->x, "tool_choice", "auto, none, required or one named tool");
}

void sv_read_logprobs(sv_reply *r, const char *key)
{
    int32_t n_top = 0;
    sv_get_integer(r->x, r->x->body, key, 0, SANKAN_MAX_TOP_LOGPROBS, &n_top);
    r->request.logprobs = true;
    r->request.n_top_logprobs = (size_t)n_top;
}
