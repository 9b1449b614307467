/* Requests to the hub: credentials, resuming, retries and what a failure is called. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/numeric.h"
#include "formats/folder_names.h"
#include "formats/hub_internal.h"

enum {
    MAX_FRUITLESS_TRIES = 4,
    CONNECT_SECONDS = 15,
    STALL_SECONDS = 60,
    MAX_PAUSE_SECONDS = 60,
    MAX_LISTING_SIZE = 32 << 20,
};
#define FIRST_PAUSE_SECONDS 0.25
#define REPORT_SECONDS 0.1

sankan_status sk_hub_report(sk_hub *hub, const char *file, uint64_t done, uint64_t total)
{
    double now = sk_now();
    bool complete = file && done == total;
    if (!hub->options.progress || (!complete && now - hub->reported_at < REPORT_SECONDS))
        return SANKAN_OK;
    hub->reported_at = now;
    if (hub->options.progress(hub->options.context, file, done, total)) return SANKAN_OK;
    return sk_fail(hub->err, SANKAN_E_CANCELLED, "stopped downloading %s; the next try resumes",
                   hub->repo);
}

sankan_status sk_hub_wait(sk_hub *hub, double seconds)
{
    for (double end = sk_now() + seconds; sk_now() < end; sk_sleep(REPORT_SECONDS / 2))
        SK_TRY(sk_hub_report(hub, NULL, 0, 0));
    return SANKAN_OK;
}

/* The file of certificate authorities, or NULL for libcurl's own. A libcurl that came inside a
 * wheel looks where the system that built it keeps them, and this one may differ. */
static const char *find_authorities(CURL *curl)
{
    static const char *const USUAL[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* Red Hat, Amazon */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/cert.pem",
    };
    const char *chosen = getenv("SSL_CERT_FILE"), *built_in = NULL;
    if (chosen && *chosen) return chosen;
    curl_easy_getinfo(curl, CURLINFO_CAINFO, &built_in);
    if (!built_in || sk_path_kind_of(built_in) != SK_PATH_ABSENT) return NULL;
    for (size_t i = 0; i < SK_COUNT(USUAL); i++)
        if (sk_path_kind_of(USUAL[i]) == SK_PATH_FILE) return USUAL[i];
    return NULL;
}

sankan_status sk_hub_connect(sk_hub *hub)
{
    CURL *curl = hub->curl = curl_easy_init();
    if (!curl) return sk_out_of_memory(hub->err);
    bool secure = sk_starts_like(hub->endpoint, "https:");
    /* libcurl drops the Authorization and Cookie headers when a redirect leaves the host. */
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, hub->headers);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    const char *authorities = find_authorities(curl);
    CURLcode result =
        curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, secure ? "https" : "http,https");
    if (!result) result = curl_easy_setopt(curl, CURLOPT_USERAGENT, "sankan/" SANKAN_VERSION);
    if (!result && authorities) result = curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
    if (result == CURLE_OUT_OF_MEMORY) return sk_out_of_memory(hub->err);
    if (result)
        return sk_fail(hub->err, SANKAN_E_NETWORK, "libcurl lacks HTTPS or is older than 7.85");
    return SANKAN_OK;
}

void sk_hub_disconnect(sk_hub *hub)
{
    curl_easy_cleanup(hub->curl);
    curl_slist_free_all(hub->headers);
}

typedef struct {
    sk_hub *hub;
    sk_hub_sink *sink;
    bool started;
    sankan_status status; /* why a callback stopped the transfer */
} transfer;

static long response_code(const sk_hub *hub)
{
    long code = 0;
    curl_easy_getinfo(hub->curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
}

static bool is_success(long code)
{
    return code == 200 || code == 206;
}

static size_t receive(char *bytes, size_t unit, size_t count, void *context)
{
    transfer *job = context;
    sk_hub_sink *sink = job->sink;
    long code = response_code(job->hub);
    count *= unit;
    if (!is_success(code)) return 0;
    if (!job->started && code == 200) sink->size = 0; /* The server ignored the range. */
    job->started = true;
    if (count > sink->limit - sink->size)
        job->status = sk_fail(job->hub->err, SANKAN_E_NETWORK,
                              "the hub sent more than the %" PRIu64 " bytes expected for %s",
                              sink->limit, sink->file ? sink->file : "a list of files");
    else
        job->status = sink->write(sink, bytes, count);
    if (job->status) return 0;
    sink->size += count;
    return count;
}

static int tick(void *context, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                curl_off_t sent)
{
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    transfer *job = context;
    const sk_hub_sink *sink = job->sink;
    /* A file counts as complete only once its hash has been checked. */
    if (!job->status && sink->size < sink->limit)
        job->status = sink->file ? sk_hub_report(job->hub, sink->file, sink->size, sink->limit)
                                 : sk_hub_report(job->hub, NULL, 0, 0);
    return job->status != SANKAN_OK;
}

static CURLcode perform(transfer *job, const char *url)
{
    CURL *curl = job->hub->curl;
    char range[32];
    snprintf(range, sizeof range, "%" PRIu64 "-", job->sink->size);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, job);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, job);
    CURLcode result = curl_easy_setopt(curl, CURLOPT_URL, url);
    if (!result) result = curl_easy_setopt(curl, CURLOPT_RANGE, job->sink->size ? range : NULL);
    if (!result) result = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, NULL); /* It would outlive `job`. */
    return result;
}

sankan_status sk_hub_refusal(sk_hub *hub, long code)
{
    return sk_fail(hub->err, SANKAN_E_NETWORK,
                   "the hub refused %s (HTTP %ld); check the name, and if the model is gated or "
                   "private, set %s to a token that has access",
                   hub->repo, code, hub->modelscope ? "MODELSCOPE_API_TOKEN" : "HF_TOKEN");
}

static sankan_status give_up(sk_hub *hub, const char *file, CURLcode result, long code)
{
    hub->unreachable = !file;
    const char *password_end = strrchr(hub->endpoint, '@');
    const char *host = password_end ? password_end + 1 : hub->endpoint;
    if (code >= 400)
        return sk_fail(hub->err, SANKAN_E_NETWORK, "%s is %s (HTTP %ld); try again later", host,
                       code == 429 ? "limiting requests" : "failing", code);
    const char *reason = result ? curl_easy_strerror(result) : "the reply was incomplete";
    if (file)
        return sk_fail(hub->err, SANKAN_E_NETWORK,
                       "the download of %s broke off (%s); the next try resumes", file, reason);
    return sk_fail(hub->err, SANKAN_E_NETWORK,
                   "cannot reach %s (%s); check the network, or set HF_ENDPOINT to a mirror", host,
                   reason);
}

sankan_status sk_hub_get(sk_hub *hub, const char *address, sk_hub_sink *sink)
{
    char url[SK_HUB_MAX_SETTING + SK_HUB_MAX_TEXT];
    snprintf(url, sizeof url, "%s/%s", hub->endpoint, address);
    uint64_t furthest = sink->size;
    for (int n_fruitless = 0;;) {
        if (!sink->file) sink->size = 0;
        transfer job = {.hub = hub, .sink = sink};
        CURLcode result = perform(&job, url);
        SK_TRY(job.status);
        if (result == CURLE_OUT_OF_MEMORY) return sk_out_of_memory(hub->err);
        long code = response_code(hub);
        if (is_success(code) && (sink->file ? sink->size == sink->limit : !result))
            return SANKAN_OK;
        if (code >= 400 && code < 500 && code != 408 && code != 429)
            return sk_hub_refusal(hub, code);

        bool fruitful = sink->file && sink->size > furthest;
        if (fruitful) furthest = sink->size;
        n_fruitless = fruitful ? 0 : n_fruitless + 1;
        /* A machine that is offline should hear so at once. */
        if (n_fruitless == MAX_FRUITLESS_TRIES || (!code && !sink->file))
            return give_up(hub, sink->file, result, code);
        curl_off_t asked = 0;
        curl_easy_getinfo(hub->curl, CURLINFO_RETRY_AFTER, &asked);
        SK_TRY(sk_hub_wait(hub, asked > 0 ? (double)sk_min((size_t)asked, MAX_PAUSE_SECONDS)
                                          : FIRST_PAUSE_SECONDS * (1 << n_fruitless)));
    }
}

static sankan_status append_text(sk_hub_sink *sink, const void *bytes, size_t count)
{
    sk_buffer_truncate(sink->context, sink->size);
    sk_buffer_append(sink->context, bytes, count);
    return SANKAN_OK;
}

sankan_status sk_hub_get_json(sk_hub *hub, const char *address, json_object **value)
{
    sk_buffer text = {0};
    sk_hub_sink sink = {.limit = MAX_LISTING_SIZE, .write = append_text, .context = &text};
    sankan_status status = sk_hub_get(hub, address, &sink);
    if (!status && text.failed) status = sk_out_of_memory(hub->err);
    if (!status) status = sk_json_parse(value, text.data, sink.size, "the reply", hub->err);
    if (status == SANKAN_E_FORMAT)
        status = give_up(hub, NULL, CURLE_WEIRD_SERVER_REPLY, 0); /* A hotel's login page, say. */
    sk_buffer_free(&text);
    return status;
}

void sk_hub_next_page(sk_hub *hub, char query[SK_HUB_MAX_SETTING])
{
    /* Only the query is taken: a mirror's link may name a host that must not get the token. */
    struct curl_header *link;
    *query = '\0';
    if (curl_easy_header(hub->curl, "Link", 0, CURLH_HEADER, -1, &link)) return;
    const char *end = strstr(link->value, ">; rel=\"next\""), *start = end;
    while (start && start > link->value && *start != '?') start--;
    if (start && *start == '?')
        snprintf(query, SK_HUB_MAX_SETTING, "%.*s", (int)(end - start), start);
}
