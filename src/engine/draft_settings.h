/* What an engine's options ask of drafting. */
#pragma once

#include "formats/checkpoint.h"

typedef struct {
    bool on;
    bool chosen;                /* nothing was asked for, so it may give way when memory is short */
    const sk_draft_block *head; /* or NULL for lookup alone */
    size_t most;                /* drafts for one reply in one step */
    bool fixed;                 /* draft that many whatever they cost */
    sk_checkpoint *head_file;   /* to be closed; or NULL */
    sankan_error notice;        /* or empty */
} sk_draft_settings;

/* `whole` says that all the layers will run; a head is of no use after just some. */
sankan_status sk_draft_settings_read(sk_draft_settings *settings,
                                     const sankan_engine_options *options,
                                     const sk_checkpoint *checkpoint, bool whole,
                                     sankan_error *err);
