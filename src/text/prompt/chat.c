/* Compiles a model's template and learns what it supports, by rendering small conversations whose
 * texts are markers. A probe that the template refuses just finds nothing. */
#include "text/prompt/chat.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"

static const char CHATML[] =
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content %}"
    "{{ '<|vision_start|>" SK_IMAGE_PAD "<|vision_end|>' if part.type == 'image' else part.text }}"
    "{% endfor %}{% endif %}"
    "<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

sankan_status sk_chat_render(const sk_chat *chat, json_object *variables, sk_rendering *out,
                             sankan_error *err)
{
    const sk_vocabulary *vocabulary = sk_tokenizer_vocabulary(chat->tokenizer);
    sk_bytes bos = sk_tokenizer_bytes(chat->tokenizer, vocabulary->bos);
    sk_bytes eos = sk_tokenizer_bytes(chat->tokenizer, vocabulary->eos);
    bool failed = false;
    sk_json_put(variables, "bos_token", sk_jinja_trusted_string(bos.data, bos.size), &failed);
    sk_json_put(variables, "eos_token", sk_jinja_trusted_string(eos.data, eos.size), &failed);
    return failed ? sk_out_of_memory(err) : sk_jinja_render(chat->jinja, variables, out, err);
}

sankan_status sk_chat_encode(const sk_chat *chat, const sk_rendering *rendering, size_t start,
                             sk_token_list *tokens, sankan_error *err)
{
    sk_tokenizer_input input = {
        .data = rendering->text.data + start,
        .size = rendering->text.size - start,
        .specials = SK_SPECIALS_WHERE_TRUSTED,
        .trusted = (const uint8_t *)rendering->trusted.data + start,
    };
    return sk_tokenizer_encode(chat->tokenizer, &input, tokens, err);
}

/* Probes are JSON, with ' for " and ` for \". */
#define USER "{'role':'user','content':'@user'}"
#define SYSTEM "{'role':'system','content':'@system'}"
#define ASK(messages, rest) "{'add_generation_prompt':true,'messages':[" messages "]" rest "}"
#define THINK(word) ASK(USER, ",'enable_thinking':true,'reasoning_effort':'" word "'")
#define IMAGE_PARTS "[{'type':'image'}]"
#define CALL(arguments, result)                                                                    \
    ASK(USER ",{'role':'assistant','content':'','tool_calls':[{'id':'123456789',"                  \
             "'type':'function','function':{'name':'@name','arguments':" arguments "}}]},"         \
             "{'role':'tool','tool_call_id':'123456789','content':" result "}",                    \
        TOOLS)
#define TOOLS                                                                                      \
    ",'tools':[{'type':'function','function':{'name':'@name','description':'@tool',"               \
    "'parameters':{'type':'object','properties':{'@key':{'type':'string','description':''}},"      \
    "'required':[]}}}]"

enum {
    ON,
    OFF,
    LOW,
    XHIGH,
    LATE_SYSTEM,
    OFFER,
    OBJECT_CALL,
    STRING_CALL,
    REASONING,
    IMAGE,
    IMAGE_RESULT,
    N_PROBES
};

static const char *const probes[N_PROBES] = {
    [ON] = THINK("medium"),
    [OFF] = ASK(USER, ",'enable_thinking':false,'reasoning_effort':'medium'"),
    [LOW] = THINK("low"),
    [XHIGH] = THINK("xhigh"),
    [LATE_SYSTEM] = ASK(USER "," SYSTEM, ""),
    [OFFER] = ASK(SYSTEM "," USER, TOOLS),
    [OBJECT_CALL] = CALL("{'@key':'@value'}", "'@result'"),
    [STRING_CALL] = CALL("'{`@key`:`@value`}'", "'@result'"),
    [REASONING] = "{'messages':[" USER
                  ",{'role':'assistant','content':'','reasoning_content':'@reasoning'}]}",
    [IMAGE] = ASK("{'role':'user','content':" IMAGE_PARTS "}", ""),
    [IMAGE_RESULT] = CALL("{'@key':'@value'}", IMAGE_PARTS),
};

static sankan_status render_probe(const sk_chat *chat, const char *probe, sk_rendering *out)
{
    sk_buffer text = {0};
    for (const char *c = probe; *c; c++)
        sk_buffer_append_string(&text, *c == '\'' ? "\"" : *c == '`' ? "\\\"" : (char[]){*c, '\0'});
    json_object *variables = NULL;
    sankan_status status = text.failed || sk_json_parse(&variables, text.data, text.size, "", NULL)
                               ? SANKAN_E_MEMORY
                               : sk_chat_render(chat, variables, out, NULL);
    json_object_put(variables);
    sk_buffer_free(&text);
    return status;
}

static const char *find(const sk_rendering *rendering, const char *marker)
{
    return rendering->text.data ? strstr(rendering->text.data, marker) : NULL;
}

static bool differ(const sk_rendering *a, const sk_rendering *b)
{
    return a->text.data && b->text.data && strcmp(a->text.data, b->text.data) != 0;
}

static sk_call_syntax read_call_syntax(const sk_rendering *call)
{
    if (find(call, "<function=@name>") && find(call, "<parameter=@key>")) return SK_CALLS_TAGS;
    return find(call, "<tool_call>") && find(call, "\"@value\"") ? SK_CALLS_JSON : SK_CALLS_NONE;
}

static void read_traits(sk_chat *chat, const sk_rendering seen[N_PROBES])
{
    const char *tool = find(&seen[OFFER], "@tool"), *system = find(&seen[OFFER], "@system");
    const char *late = find(&seen[LATE_SYSTEM], "@system"),
               *user = find(&seen[LATE_SYSTEM], "@user");
    chat->traits.thinking_switch = differ(&seen[ON], &seen[OFF]);
    chat->traits.tiers = differ(&seen[ON], &seen[LOW]);
    chat->traits.late_system = late && user && user < late;
    chat->traits.tools = tool;
    chat->traits.call_syntax = read_call_syntax(&seen[OBJECT_CALL]);
    chat->top_tier = differ(&seen[ON], &seen[XHIGH]) ? "xhigh" : "high";
    chat->shows_reasoning = find(&seen[REASONING], "@reasoning");
    chat->shows_images = find(&seen[IMAGE], SK_IMAGE_PAD);
    chat->shows_images_in_results = find(&seen[IMAGE_RESULT], SK_IMAGE_PAD);
    chat->verbatim_calls = find(&seen[STRING_CALL], "{\"@key\":\"@value\"}") &&
                           chat->traits.call_syntax == SK_CALLS_JSON;
    chat->tools_first = tool && system && tool < system;
}

/* From the tokens between a user's text and the reply. */
static sankan_status read_turn_tokens(sk_chat *chat, const sk_rendering *asked, sankan_error *err)
{
    const char *user = find(asked, "@user");
    if (!user) return SANKAN_OK;
    sk_token_list tail = {0};
    sankan_status status =
        sk_chat_encode(chat, asked, (size_t)(user - asked->text.data), &tail, err);
    const uint8_t *kinds = sk_tokenizer_vocabulary(chat->tokenizer)->kinds;
    size_t at = 0, end = 0;
    while (at < tail.count && kinds[tail.ids[at]] == SK_TOKEN_NORMAL) at++;
    while (end < tail.count && tail.ids[end] != chat->think) end++;
    if (at < end) chat->turn_end = tail.ids[at];
    /* The opening's last token is left out: it may merge with what follows it. */
    while (++at + 1 < end && chat->n_opening < SK_MAX_OPENING)
        chat->opening[chat->n_opening++] = tail.ids[at];
    free(tail.ids);
    return status;
}

static sankan_status probe(sk_chat *chat, sankan_error *err)
{
    sk_rendering seen[N_PROBES] = {0};
    sankan_status status = SANKAN_OK;
    for (size_t i = 0; i < N_PROBES && !status; i++)
        if (render_probe(chat, probes[i], &seen[i]) == SANKAN_E_MEMORY)
            status = sk_out_of_memory(err);
    read_traits(chat, seen);
    if (!status) status = read_turn_tokens(chat, &seen[ON], err);
    for (size_t i = 0; i < N_PROBES; i++) sk_rendering_free(&seen[i]);
    return status;
}

sankan_status sk_chat_create(sk_chat **chat, const sk_tokenizer *tokenizer, const char *source,
                             sankan_error *err)
{
    sk_chat *made = *chat = malloc(sizeof *made);
    if (!made) return sk_out_of_memory(err);
    *made = (sk_chat){
        .tokenizer = tokenizer,
        .think = sk_tag_token(tokenizer, SK_TAG_THINK),
        .think_end = sk_tag_token(tokenizer, SK_TAG_THINK_END),
        .turn_end = SK_NO_TOKEN,
    };
    if (!source || !*source) source = CHATML;
    sankan_status status = sk_jinja_compile(&made->jinja, source, strlen(source), err);
    if (!status) status = probe(made, err);
    if (status) {
        sk_chat_destroy(made);
        *chat = NULL;
    }
    return status;
}

void sk_chat_destroy(sk_chat *chat)
{
    if (!chat) return;
    sk_jinja_free(chat->jinja);
    free(chat);
}

const sk_chat_traits *sk_chat_get_traits(const sk_chat *chat)
{
    return &chat->traits;
}
