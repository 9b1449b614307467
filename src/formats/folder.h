/* The small files beside a model's weights, or inside their file. */
#pragma once

#include "formats/folder_names.h"
#include "formats/source.h"

/* To be freed, or NULL. */
char *sk_source_folder_of(sk_source *source, const char *path);
char *sk_source_path_in(sk_source *source, const char *folder, const char *name);
bool sk_source_has_file(sk_source *source, const char *folder, const char *name);

/* Later refusals give `name`, which must last. */
void sk_source_read_text(sk_source *source, const char *folder, const char *name, size_t limit,
                         sk_buffer *text);

/* These give a JSON object to be released, or NULL. An absent file is no failure. */
json_object *sk_source_parse_json(sk_source *source, const char *text, size_t size);
json_object *sk_source_read_json(sk_source *source, const char *folder, const char *name);
json_object *sk_source_read_header(sk_source *source, const sk_file *file, uint64_t offset,
                                   size_t size);
