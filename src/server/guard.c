/* Who may call. A loopback address keeps other machines out, but not the pages in its user's
 * browser: they give themselves away by their Origin, or, after DNS rebinding, by their Host. */
#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <strings.h>

#include "exchange.h"

static bool is_among(sv_words words, const char *word)
{
    for (size_t i = 0; i < words.count; i++)
        if (strcasecmp(words.values[i], word) == 0) return true;
    return false;
}

static void check_host(sv_exchange *x, const char *host)
{
    static const char *const LOCAL[] = {"localhost", "[::1]", "host.docker.internal"};
    char name[256];
    size_t size = *host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":");
    snprintf(name, sizeof name, "%.*s", (int)size, host);
    unsigned char address[4];
    bool loopback = inet_pton(AF_INET, name, address) == 1 && address[0] == 127;
    if (loopback || is_among((sv_words){LOCAL, SK_COUNT(LOCAL)}, name) ||
        is_among(x->server->options.hosts, name))
        return;
    sv_refuse(x, 403, "the Host %s is not this machine; if it should be, use --allow-host %s", name,
              name);
}

void sv_check_source(sv_exchange *x)
{
    const sv_options *options = &x->server->options;
    const char *host = sv_header(x, "Host"), *origin = sv_header(x, "Origin");
    if (host && x->server->loopback) check_host(x, host);
    if (!origin) return;

    const char *authority = strstr(origin, "://");
    bool own = host && authority && strcasecmp(authority + strlen("://"), host) == 0;
    bool key_decides = !x->server->loopback && options->keys.count;
    if (is_among(options->origins, origin) || is_among(options->origins, "*"))
        x->allowed_origin = origin;
    else if (!own && !key_decides)
        sv_refuse(x, 403,
                  "pages from %.200s may not call this server; to allow it, use --cors %.200s",
                  origin, origin);
}

/* Digests are compared, so that the time tells neither a key's bytes nor its length. */
static bool is_a_key(sv_words keys, const char *given)
{
    unsigned char offered[SHA256_DIGEST_LENGTH], wanted[SHA256_DIGEST_LENGTH];
    if (!given || !SHA256((const unsigned char *)given, strlen(given), offered)) return false;
    bool found = false;
    for (size_t i = 0; i < keys.count; i++) {
        if (!SHA256((const unsigned char *)keys.values[i], strlen(keys.values[i]), wanted))
            return false;
        found |= CRYPTO_memcmp(offered, wanted, sizeof wanted) == 0;
    }
    return found;
}

void sv_check_key(sv_exchange *x)
{
    static const char SCHEME[] = "Bearer ";
    sv_words keys = x->server->options.keys;
    const char *header = sv_header(x, "Authorization"), *bearer = NULL;
    if (header && strncasecmp(header, SCHEME, strlen(SCHEME)) == 0)
        bearer = header + strlen(SCHEME);
    if (!keys.count || is_a_key(keys, bearer) || is_a_key(keys, sv_header(x, "x-api-key"))) return;
    if (!x->error.status) x->error.code = "invalid_api_key";
    sv_refuse(x, 401, "send the server's API key, as Authorization: Bearer KEY or x-api-key: KEY");
}
