#include "formats/mmproj.h"

#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#include "base/affix.h"
#include "base/disk.h"
#include "base/numeric.h"

#define MMPROJ "mmproj"

/* From the fastest. */
static const char *const TYPES[] = {"Q8_0", "BF16", "F16", "F32"};

static bool is_gguf(const char *path)
{
    return path && sk_ends_like(path, ".gguf");
}

static bool is_mmproj(const char *path)
{
    return is_gguf(path) && strcasestr(sk_base_name(path), MMPROJ);
}

/* The length of the word at `text`, if it says nothing about which model is meant. */
static size_t measure_filler(const char *text)
{
    static const char *const WORDS[] = {MMPROJ, ".gguf", "model", "-", "_", "."};
    for (size_t i = 0; i < SK_COUNT(WORDS) + SK_COUNT(TYPES); i++) {
        const char *word = i < SK_COUNT(WORDS) ? WORDS[i] : TYPES[i - SK_COUNT(WORDS)];
        if (sk_starts_like(text, word)) return strlen(word);
    }
    return 0;
}

static const char *skip_filler(const char *text)
{
    for (size_t size; (size = measure_filler(text));) text += size;
    return text;
}

/* How many letters the mmproj's name has, fillers aside, if the model's starts with them; or 0. */
static size_t kinship(const char *mmproj, const char *model)
{
    const char *own = sk_base_name(mmproj), *other = sk_base_name(model);
    size_t n_letters = 0;
    for (; *(own = skip_filler(own)); own++, other++, n_letters++)
        if (strncasecmp(own, other = skip_filler(other), 1) != 0) return 0;
    return n_letters;
}

/* Higher is better, and 0 is of no use. */
static size_t score(const char *path, const char **paths, size_t n_paths, const char *model_path)
{
    if (!is_mmproj(path)) return 0;
    size_t n_letters = kinship(path, model_path), type = 0;
    for (size_t i = 0; !n_letters && i < n_paths; i++)
        if (is_gguf(paths[i]) && !is_mmproj(paths[i]) && kinship(path, paths[i])) return 0;
    while (type < SK_COUNT(TYPES) && !strcasestr(sk_base_name(path), TYPES[type])) type++;
    return (n_letters + 1) * (SK_COUNT(TYPES) + 1) - type;
}

const char *sk_mmproj_take_best(const char **paths, size_t n_paths, const char *model_path)
{
    const char **best = NULL;
    size_t best_score = 0;
    for (size_t i = 0; i < n_paths; i++) {
        size_t own = score(paths[i], paths, n_paths, model_path);
        if (own < best_score || !own || (own == best_score && strcmp(paths[i], *best) > 0))
            continue;
        best = &paths[i];
        best_score = own;
    }
    const char *taken = best ? *best : NULL;
    if (best) *best = NULL;
    return taken;
}

/* ---- Beside the model ---- */

typedef struct {
    char folder[PATH_MAX]; /* with its slash */
    sk_buffer paths;       /* each terminated */
    size_t n_paths;
} neighbours;

static void add_neighbour(void *context, const char *name)
{
    neighbours *found = context;
    if (!is_gguf(name)) return;
    sk_buffer_printf(&found->paths, "%s%s%c", found->folder, name, '\0');
    found->n_paths++;
}

static void list_folder(neighbours *found, const char *path, const char *end)
{
    snprintf(found->folder, sizeof found->folder, "%.*s", (int)(end - path), path);
    sk_disk_list(*found->folder ? found->folder : ".", add_neighbour, found);
}

static void list_neighbours(neighbours *found, const char *model_path)
{
    static const char SNAPSHOTS[] = "/snapshots/";
    list_folder(found, model_path, sk_base_name(model_path));
    /* A repository may keep each packing in a folder, and the mmproj above them. */
    const char *repository = strstr(model_path, "models--");
    const char *snapshots = repository ? strstr(repository, SNAPSHOTS) : NULL;
    const char *top = snapshots ? strchr(snapshots + strlen(SNAPSHOTS), '/') : NULL;
    if (top && top + 1 != sk_base_name(model_path)) list_folder(found, model_path, top + 1);
}

bool sk_mmproj_open_beside(sk_tower **tower, char **path, const char *model_path,
                           const sk_checkpoint *model, sankan_error *err)
{
    neighbours found = {0};
    list_neighbours(&found, model_path);
    const char **paths = found.paths.failed ? NULL : calloc(found.n_paths + 1, sizeof *paths);
    size_t n_paths = paths ? found.n_paths : 0;
    for (size_t i = 0; i < n_paths; i++)
        paths[i] = i ? strchr(paths[i - 1], '\0') + 1 : found.paths.data;

    const char *best;
    *tower = NULL;
    *err = (sankan_error){0};
    while ((best = sk_mmproj_take_best(paths, n_paths, model_path)) &&
           sk_tower_open(tower, best, model, *err->message ? NULL : err))
        continue;
    *path = best ? strdup(best) : NULL;
    if (!*path) {
        sk_tower_close(*tower);
        *tower = NULL;
    }
    if (!paths || (best && !*path)) (void)sk_out_of_memory(err);
    free(paths);
    sk_buffer_free(&found.paths);
    return *path;
}
