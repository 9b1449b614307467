/* The server's API keys. */
#include <errno.h>
#include <limits.h>
#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>

#include "serve.h"

/* Takes over `text`, and adds the keys that stand in it between any of the `gaps`. */
static int add_keys(cli_keys *keys, char *text, const char *gaps, const char *source)
{
    static const char BLANKS[] = " \t\r\n\v\f";
    if (!text) return cli_out_of_memory();
    keys->texts[keys->n_texts++] = text;
    size_t before = keys->keys.count;
    for (char *rest, *key = strtok_r(text, gaps, &rest); key; key = strtok_r(NULL, gaps, &rest)) {
        key += strspn(key, BLANKS);
        char *end = key + strcspn(key, BLANKS);
        if (end[strspn(end, BLANKS)])
            return cli_bad_usage("%s holds a key with white space in it; remove that", source);
        if (end == key) continue;
        *end = '\0';
        if (keys->keys.count == CLI_MAX_LIST)
            return cli_fail("there are over %d keys", CLI_MAX_LIST);
        keys->keys.values[keys->keys.count++] = key;
    }
    /* An unset shell variable must not open the server to all. */
    return keys->keys.count > before ? 0 : cli_bad_usage("%s holds no key", source);
}

static int add_file(cli_keys *keys, const char *path)
{
    sk_buffer text = {0};
    int status = cli_read_text(path, &text);
    if (status) {
        free(text.data);
        return status;
    }
    /* The words of a comment must not become keys. */
    for (char *at = text.data; (at = strchr(at, '#')); at++)
        if (at == text.data || strchr(" \t\r\n", at[-1])) memset(at, ' ', strcspn(at, "\r\n"));
    return add_keys(keys, text.data, "\r\n", path);
}

/* The file appears whole or not at all, so servers that start together agree on one key. */
static bool create_key_file(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    unsigned long long bits[3];
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int file = RAND_bytes((unsigned char *)bits, sizeof bits) == 1 ? mkstemp(draft) : -1;
    if (file < 0) return false;
    bool made = dprintf(file, "sk-%016llx%016llx%016llx\n", bits[0], bits[1], bits[2]) > 0 &&
                !fsync(file) && (!link(draft, path) || errno == EEXIST);
    int fault = errno;
    close(file);
    unlink(draft);
    errno = fault;
    return made;
}

static int add_kept_key(cli_keys *keys)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    bool in_home = !state || !*state;
    if (in_home && !home) return cli_fail("there is no HOME to keep a key in; use --api-key");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s/sankan/api-key", in_home ? home : state,
             in_home ? "/.local/state" : "");
    if (access(path, F_OK) && !create_key_file(path))
        return cli_fail("cannot keep a key in %s: %s; use --api-key", path, strerror(errno));
    CLI_TRY(add_file(keys, path));
    cli_log("other machines can reach this address, so requests need the API key %s (kept in %s; "
            "see --api-key and --no-api-key)",
            keys->keys.values[0], path);
    return 0;
}

int cli_find_keys(const cli_serving *serving, bool loopback, cli_keys *keys)
{
    for (size_t i = 0; i < serving->keys.count; i++)
        CLI_TRY(add_keys(keys, strdup(serving->keys.values[i]), ",", "--api-key"));
    if (serving->key_path) CLI_TRY(add_file(keys, serving->key_path));
    if (keys->keys.count || loopback) return 0;
    if (!serving->no_key) return add_kept_key(keys);
    cli_log("anyone who can reach this address may use the model");
    return 0;
}

void cli_free_keys(cli_keys *keys)
{
    for (size_t i = 0; i < keys->n_texts; i++) free(keys->texts[i]);
}
