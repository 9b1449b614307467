#include "engine/draft_settings.h"

#include <string.h>
#include <strings.h>

#include "engine/draft_budget.h"
#include "formats/draft_block.h"

/* Of a list of modes, the highest counts. */
typedef enum { OFF, FOREIGN, LOOKUP, AUTO, MTP, N_MODES } mode;

/* The other names are llama.cpp's and NInfer's. */
static const char *const NAMES[N_MODES][10] = {
    [OFF] = {"off", "none"},
    [FOREIGN] = {"draft", "draft-simple", "draft-eagle3", "draft-dflash", "draft-dspark", "eagle3",
                 "dflash", "dflash2", "dspark"},
    [LOOKUP] = {"lookup", "ngram", "ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod",
                "ngram-cache"},
    [AUTO] = {"auto", "draft-mtp-adaptive"},
    [MTP] = {"mtp", "draft-mtp"},
};

static mode mode_named(const char *name, size_t size)
{
    for (mode m = 0; m < N_MODES; m++)
        for (const char *const *known = NAMES[m]; *known; known++)
            if (strlen(*known) == size && strncasecmp(name, *known, size) == 0) return m;
    return N_MODES;
}

static sankan_status read_mode(const char *list, mode *highest, sankan_error *err)
{
    *highest = OFF;
    for (const char *name = list;; name++) {
        size_t size = strcspn(name, ",");
        mode m = mode_named(name, size);
        if (m == N_MODES)
            return sk_fail(err, SANKAN_E_ARGUMENT,
                           "unknown way to draft '%s'; use auto, off, lookup or mtp", list);
        if (m > *highest) *highest = m;
        name += size;
        if (!*name) return SANKAN_OK;
    }
}

static sankan_status find_head(sk_draft_settings *settings, mode m, const char *path,
                               const sk_checkpoint *checkpoint, sankan_error *err)
{
    if (path) {
        SK_TRY(sk_draft_block_open(&settings->head_file, path, checkpoint, err));
        settings->head = settings->head_file->draft;
        return SANKAN_OK;
    }
    settings->head = checkpoint->draft;
    const char *fault = checkpoint->draft_fault.message;
    if (*fault && m == MTP)
        return sk_fail(err, SANKAN_E_FORMAT, "the draft head cannot be used: %s", fault);
    if (*fault)
        sk_error_set(&settings->notice, "drafting without the model's head: %s", fault);
    else if (!settings->head && m == MTP)
        sk_error_set(&settings->notice,
                     "the model has no MTP head, so it drafts by lookup alone; see -md");
    return SANKAN_OK;
}

sankan_status sk_draft_settings_read(sk_draft_settings *settings,
                                     const sankan_engine_options *options,
                                     const sk_checkpoint *checkpoint, bool whole, sankan_error *err)
{
    mode m;
    SK_TRY(read_mode(options->spec ? options->spec : "auto", &m, err));
    *settings = (sk_draft_settings){
        .on = m != OFF,
        .chosen = m == AUTO && !options->draft_model,
        .most = sk_min(options->draft_tokens ? options->draft_tokens : SIZE_MAX, SK_MAX_DRAFTS),
    };
    if (m == FOREIGN)
        sk_error_set(&settings->notice, "sankan has no '%.64s' drafter, and uses its own",
                     options->spec);
    if (whole && m != OFF && m != LOOKUP)
        SK_TRY(find_head(settings, m, m == FOREIGN ? NULL : options->draft_model, checkpoint, err));
    settings->fixed = options->draft_tokens && (m == LOOKUP || (m == MTP && settings->head));
    return SANKAN_OK;
}
