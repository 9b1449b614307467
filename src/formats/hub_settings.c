/* What the model's name and the environment ask for. The variables are huggingface_hub's, after
 * llama.cpp's two. */
#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "base/numeric.h"
#include "formats/hub_internal.h"

/* A variable and what follows its value. A list of them ends with {0}; the first set one counts. */
typedef struct {
    const char *variable, *ending;
} source;

static const source endpoints[] = {{"MODEL_ENDPOINT", ""}, {"HF_ENDPOINT", ""}, {0}};
static const source caches[] = {
    {"LLAMA_CACHE", ""},
    {"HF_HUB_CACHE", ""},
    {"HUGGINGFACE_HUB_CACHE", ""},
    {"HF_HOME", "/hub"},
    {"XDG_CACHE_HOME", "/huggingface/hub"},
    {"HOME", "/.cache/huggingface/hub"},
    {0},
};
static const source token_files[] = {
    {"HF_TOKEN_PATH", ""},
    {"HF_HOME", "/token"},
    {"XDG_CACHE_HOME", "/huggingface/token"},
    {"HOME", "/.cache/huggingface/token"},
    {0},
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

/* Leaves `setting` alone when no source is set. */
static sankan_status read_setting(char setting[SK_HUB_MAX_SETTING], const source *sources,
                                  sankan_error *err)
{
    while (sources->variable && !*variable(sources->variable)) sources++;
    if (!sources->variable) return SANKAN_OK;
    const char *value = variable(sources->variable);
    bool in_home = value[0] == '~' && value[1] == '/';
    size_t size = strlen(value += in_home);
    while (size > 1 && value[size - 1] == '/') size--;
    if (snprintf(setting, SK_HUB_MAX_SETTING, "%s%.*s%s", in_home ? variable("HOME") : "",
                 (int)size, value, sources->ending) >= SK_HUB_MAX_SETTING)
        return sk_fail(err, SANKAN_E_ARGUMENT, "%s is too long", sources->variable);
    return SANKAN_OK;
}

/* The length of the owner's or repository's name that `text` starts with. */
static size_t name_part(const char *text)
{
    return *text == '.' ? 0 : strspn(text, "-._" SK_HUB_ALPHANUMERIC);
}

static bool is_well_formed(const char *name)
{
    size_t owner = name_part(name), size = strcspn(name, ":");
    /* Two dashes stand for the slash in the folder's name. */
    return owner && name[owner] == '/' && size > owner + 1 && size <= SK_HUB_MAX_NAME &&
           owner + 1 + name_part(name + owner + 1) == size && !memmem(name, size, "--", 2) &&
           (!name[size] || name[size + 1]);
}

bool sankan_is_hub_name(const char *name)
{
    if (!is_well_formed(name) || sk_path_kind_of(name) != SK_PATH_ABSENT) return false;
    /* A mistyped "models/bonsai.gguf" is a missing file, and none of the hub's business. */
    return strchr(name, ':') ||
           !(sk_ends_like(name, SK_HUB_GGUF) || sk_ends_like(name, SK_HUB_NINFER) ||
             sk_ends_like(name, ".safetensors"));
}

static sankan_status read_name(sk_hub *hub, const char *name)
{
    if (!is_well_formed(name))
        return sk_fail(hub->err, SANKAN_E_ARGUMENT,
                       "\"%s\" is not a model's name; write OWNER/REPO or OWNER/REPO:TAG", name);
    size_t owner = name_part(name), size = strcspn(name, ":");
    memcpy(hub->repo, name, size);
    hub->tag = name[size] ? name + size + 1 : NULL;
    /* The same name may belong to different people on the two hubs. */
    snprintf(hub->folder, sizeof hub->folder, "models--%s%.*s--%.*s",
             hub->modelscope ? "modelscope." : "", (int)owner, name, (int)(size - owner - 1),
             name + owner + 1);
    return SANKAN_OK;
}

static sankan_status add_token(sk_hub *hub, const char *token)
{
    token += strspn(token, " \t\r\n");
    int size = (int)strcspn(token, " \t\r\n");
    if (!size) return SANKAN_OK;
    sk_buffer header = {0};
    sk_buffer_printf(&header, "%s%.*s",
                     hub->modelscope ? "Cookie: m_session_id=" : "Authorization: Bearer ", size,
                     token);
    if (!header.failed) hub->headers = curl_slist_append(NULL, header.data);
    sk_buffer_free(&header);
    return hub->headers ? SANKAN_OK : sk_out_of_memory(hub->err);
}

static sankan_status read_token(sk_hub *hub)
{
    const char *token = variable(hub->modelscope ? "MODELSCOPE_API_TOKEN" : "HF_TOKEN");
    if (*token || hub->modelscope) return add_token(hub, token);
    char path[SK_HUB_MAX_SETTING] = "";
    SK_TRY(read_setting(path, token_files, hub->err));
    sk_buffer text = {0};
    sankan_status status = SANKAN_OK;
    if (!sk_file_read_text(path, SK_HUB_MAX_TEXT, &text, NULL)) status = add_token(hub, text.data);
    sk_buffer_free(&text);
    return status;
}

sankan_status sk_hub_read_settings(sk_hub *hub, const char *name)
{
    snprintf(hub->endpoint, sizeof hub->endpoint, "https://huggingface.co");
    SK_TRY(read_setting(hub->endpoint, endpoints, hub->err));
    /* Left to guess, libcurl would send the token in the clear. */
    if (!sk_starts_like(hub->endpoint, "https://") && !sk_starts_like(hub->endpoint, "http://"))
        return sk_fail(hub->err, SANKAN_E_ARGUMENT,
                       "HF_ENDPOINT must start with https:// or http://");
    hub->modelscope = strcasestr(hub->endpoint, "modelscope");
    SK_TRY(read_name(hub, name));
    SK_TRY(read_setting(hub->cache, caches, hub->err));
    if (!*hub->cache)
        return sk_fail(hub->err, SANKAN_E_ARGUMENT,
                       "there is no home folder to keep models in; set HF_HUB_CACHE");
    static const char *const yes[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; i < SK_COUNT(yes); i++)
        hub->offline |= !strcasecmp(variable("HF_HUB_OFFLINE"), yes[i]);
    return read_token(hub);
}
