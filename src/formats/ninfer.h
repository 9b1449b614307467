/* What the parts of the .ninfer reader share. */
#pragma once

#include "formats/ninfer_names.h"
#include "formats/settings.h"

typedef struct {
    sk_source *source;
    unsigned version;
    json_object *root;    /* the directory. Version 2's is given version 3's members */
    json_object *objects; /* by id */
    const sk_file *file;  /* the first; the others follow it */
    uint64_t payload_start, resumes_at;
} sk_ninfer;

/* ---- ninfer_directory.c ---- */

/* Reads the directory, opens any further files, and checks that every object lies within them.
 * `ninfer` is to be closed even after a failure. */
void sk_ninfer_open(sk_ninfer *ninfer, sk_source *source, const sk_file *file);
void sk_ninfer_close(sk_ninfer *ninfer);

/* A member of the directory, or its object with this id. Those that are absent have no values. */
sk_settings sk_ninfer_section(const sk_ninfer *ninfer, const char *key);
sk_settings sk_ninfer_object(const sk_ninfer *ninfer, const char *id);

/* A tensor object's rows and columns, without padding. Both are 0 when it is absent. */
sk_tensor sk_ninfer_shape(const sk_settings *object);
const sk_ninfer_format *sk_ninfer_format_of(const sk_settings *object);

/* Where an object starts, counted from the start of the first file. */
uint64_t sk_ninfer_offset(const sk_ninfer *ninfer, const sk_settings *object);

/* Appends what a binding names to a tensor that starts zeroed. */
void sk_ninfer_bind(const sk_ninfer *ninfer, const json_object *binding, sk_stored_tensor *stored);

/* ---- ninfer_version_2.c ---- */

/* Works the hyperparameters out from the objects, and adds `components` and `bindings`. */
void sk_ninfer_upgrade(const sk_ninfer *ninfer);

/* ---- ninfer_rotation.c ---- */

/* Marks the rotated tensors, once they are listed. `config` is the text component's. */
void sk_ninfer_read_rotation(const sk_ninfer *ninfer, const sk_settings *config);
