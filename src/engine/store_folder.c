#include "engine/store_folder.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/pending.h"

enum { END_DIGITS = 8, HALF_KEY_DIGITS = 16, NAME_SIZE = 80 };

typedef struct {
    char text[NAME_SIZE];
} spelling;

static spelling spell(sk_file_name name)
{
    spelling s;
    snprintf(s.text, sizeof s.text, "%08zx%016" PRIx64 "%016" PRIx64 ".%s", name.end, name.key.high,
             name.key.low, name.kind == SK_RECORD_PAGE ? "page" : "state");
    return s;
}

sk_path sk_folder_path(const char *folder, sk_file_name name)
{
    sk_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, spell(name).text);
    return path;
}

static uint64_t read_hex(const char **text, size_t n_digits)
{
    char digits[HALF_KEY_DIGITS + 1] = {0};
    memcpy(digits, *text, n_digits);
    *text += n_digits;
    return strtoull(digits, NULL, 16);
}

/* Returns whether `text` is a name of ours. */
static bool parse_name(const char *text, sk_file_name *name)
{
    if (strlen(text) < END_DIGITS + 2 * HALF_KEY_DIGITS) return false;
    const char *rest = text;
    name->end = read_hex(&rest, END_DIGITS);
    name->key.high = read_hex(&rest, HALF_KEY_DIGITS);
    name->key.low = read_hex(&rest, HALF_KEY_DIGITS);
    name->kind = strncmp(rest, ".p", 2) == 0 ? SK_RECORD_PAGE : SK_RECORD_STATE;
    return strcmp(text, spell(*name).text) == 0;
}

typedef struct {
    sk_file_name name;
    uint64_t size;
    int64_t used;
} listed_file;

typedef struct {
    const char *folder;
    sk_buffer files; /* of listed_file */
    uint64_t total;
} listing;

static void list_file(void *context, const char *text)
{
    listing *list = context;
    sk_file_name name;
    sk_file file;
    if (!parse_name(text, &name) ||
        sk_file_open(&file, sk_folder_path(list->folder, name).text, NULL))
        return;
    sk_buffer_append(&list->files, &(listed_file){name, file.size, file.modified},
                     sizeof(listed_file));
    list->total += file.size;
    sk_file_close(&file);
}

sankan_status sk_folder_open(const char *folder, uint64_t *room, sankan_error *err)
{
    if (!*folder || strlen(folder) >= PATH_MAX - NAME_SIZE)
        return sk_fail(err, SANKAN_E_ARGUMENT, "the cache folder's name is empty or too long");
    SK_TRY(sk_disk_make_private_folder(folder, err));
    listing list = {.folder = folder};
    sk_disk_walk(folder, list_file, &list);
    sk_buffer_free(&list.files);

    sk_pending trial;
    sk_path path = sk_folder_path(folder, (sk_file_name){.kind = SK_RECORD_PAGE});
    sk_pending_sweep(path.text);
    if (sk_pending_open(&trial, path.text, NULL)) return sk_disk_fault(folder, err);
    *room = list.total + sk_min(sk_disk_space(fileno(trial.file)), UINT64_MAX - list.total);
    sk_pending_close(&trial, path.text, SANKAN_E_CANCELLED, NULL);
    return SANKAN_OK;
}

/* Where dates are coarse, later positions go first: they are of no use without the earlier. */
static int compare_uses(const void *left, const void *right)
{
    const listed_file *a = left, *b = right;
    if (a->used != b->used) return a->used < b->used ? -1 : 1;
    return (a->name.end < b->name.end) - (a->name.end > b->name.end);
}

sankan_status sk_folder_trim(const char *folder, uint64_t limit, sk_buffer *states,
                             sankan_error *err)
{
    listing list = {.folder = folder};
    sk_disk_walk(folder, list_file, &list);
    listed_file *files = (void *)list.files.data;
    size_t n_files = list.files.failed ? 0 : list.files.size / sizeof *files;
    if (n_files) qsort(files, n_files, sizeof *files, compare_uses);
    for (size_t i = 0; i < n_files; i++) {
        if (list.total > limit) {
            sk_disk_remove(sk_folder_path(folder, files[i].name).text);
            list.total -= files[i].size;
        } else if (files[i].name.kind == SK_RECORD_STATE) {
            sk_buffer_append(states, &files[i].name, sizeof files[i].name);
        }
    }
    bool failed = list.files.failed || states->failed;
    sk_buffer_free(&list.files);
    return failed ? sk_out_of_memory(err) : SANKAN_OK;
}
