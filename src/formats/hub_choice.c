/* Which of a repository's GGUF and .ninfer files a tag means, judged by their names. */
#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "base/numeric.h"
#include "formats/hub_internal.h"
#include "formats/mmproj.h"

#define PART_SUFFIX "-00000-of-00000" SK_HUB_GGUF /* each 0 stands for any digit */

/* With no tag: ternary packings from the most compact, then ordinary types. */
static const char *const preferred[] = {
    "PTQ1_0", "PQ2_0", "Q2_0", "Q2_0_g64", "Q2_g64", "TQ1_0", "TQ2_0",
    "I2_S",   "Q1_0",  "Q8_0", "Q4_0",     "BF16",   "F16",   "F32",
};

enum { N_PREFERRED_TERNARY = 9 };

static const char *const not_models[] = {"mmproj", "imatrix", "dflash",
                                         "dspark", "eagle3",  "kv-bias"};

/* Where a GGUF file's part numbers start, or NULL. */
static const char *part_suffix(const char *path)
{
    if (!sk_ends_like(path, SK_HUB_GGUF) || strlen(path) < strlen(PART_SUFFIX)) return NULL;
    const char *suffix = path + strlen(path) - strlen(PART_SUFFIX);
    for (size_t i = 0; PART_SUFFIX[i] != '.'; i++) {
        bool digit = suffix[i] >= '0' && suffix[i] <= '9';
        if ((digit ? '0' : suffix[i]) != PART_SUFFIX[i]) return NULL;
    }
    return suffix;
}

size_t sk_hub_count_parts(const char *first)
{
    const char *suffix = part_suffix(first);
    return suffix ? sk_max(strtoul(strrchr(suffix, '-') + 1, NULL, 10), 1) : 1;
}

void sk_hub_part_path(const char *first, size_t number, char path[SK_HUB_MAX_PATH + 1])
{
    const char *suffix = part_suffix(first);
    if (suffix)
        snprintf(path, SK_HUB_MAX_PATH + 1, "%.*s-%05zu%s", (int)(suffix - first), first, number,
                 strchr(suffix + 1, '-'));
    else
        snprintf(path, SK_HUB_MAX_PATH + 1, "%s", first);
}

bool sk_hub_is_model(const char *path)
{
    if (sk_ends_like(path, SK_HUB_NINFER)) return true;
    if (!sk_ends_like(path, SK_HUB_GGUF) || sk_starts_like(sk_base_name(path), "mtp-"))
        return false;
    for (size_t i = 0; i < SK_COUNT(not_models); i++)
        if (strcasestr(path, not_models[i])) return false;
    const char *suffix = part_suffix(path);
    return !suffix || strtoul(suffix + 1, NULL, 10) == 1;
}

typedef enum { ENDS_NAME, INSIDE_NAME, ABSENT } tag_place;

/* A tag counts only as a whole word, so that Q2_0 does not find PQ2_0. */
static tag_place find_tag(const char *path, const char *tag)
{
    const char *end = part_suffix(path);
    if (!end) end = strrchr(path, '.');
    tag_place place = ABSENT;
    for (const char *word = path; (word = strcasestr(word, tag)); word++) {
        const char *after = word + strlen(tag);
        if (word > path && !strchr("-_./", word[-1])) continue;
        if (after == end) return ENDS_NAME;
        if (after < end && strchr("-./", *after)) place = INSIDE_NAME;
    }
    return place;
}

bool sk_hub_has_head(const char *path)
{
    return find_tag(path, "MTP") != ABSENT;
}

/* The head's own type follows the word, and says nothing of the model's. */
static size_t rank_packing(const char *path)
{
    const char *head = strcasestr(sk_base_name(path), "-MTP-");
    char model[SK_HUB_MAX_PATH + 1];
    snprintf(model, sizeof model, "%.*s.", head ? (int)(head - path) : 0, path);
    const char *names[] = {model, path};
    for (size_t name = 0; name < SK_COUNT(names); name++)
        for (size_t i = 0; i < SK_COUNT(preferred); i++)
            if (find_tag(names[name], preferred[i]) != ABSENT) return i;
    return SK_COUNT(preferred);
}

/* A head is worth a less compact ternary packing, but not an ordinary type. */
static size_t rank_untagged(const char *path, bool wants_head)
{
    size_t packing = rank_packing(path);
    bool ahead = wants_head && sk_hub_has_head(path);
    if (ahead && packing < N_PREFERRED_TERNARY) return packing;
    return N_PREFERRED_TERNARY + 2 * packing + !ahead;
}

/* Lower is better, and SIZE_MAX is no match. */
static size_t rank(const sk_hub *hub, const char *path, const char *extension)
{
    const char *tag = hub->tag;
    if (!sk_ends_like(path, extension)) return SIZE_MAX;
    if (tag && sk_ends_like(tag, extension))
        return !strcasecmp(path, tag) || !strcasecmp(sk_base_name(path), tag) ? 0 : SIZE_MAX;
    if (!sk_hub_is_model(path)) return SIZE_MAX;
    if (!tag || !strcasecmp(tag, extension + 1)) return rank_untagged(path, hub->wants_head);
    tag_place place = find_tag(path, tag);
    return place == ABSENT ? SIZE_MAX : (size_t)place;
}

/* Among equals the plainest name wins: longer ones mark variants. */
static bool is_plainer(const char *path, const char *other)
{
    return strlen(path) == strlen(other) ? strcmp(path, other) < 0 : strlen(path) < strlen(other);
}

const sk_hub_file *sk_hub_choose(const sk_hub *hub, const sk_hub_listing *listing,
                                 const char *extension)
{
    const sk_hub_file *best = NULL, *file;
    size_t best_rank = SIZE_MAX;
    for (size_t i = 0; (file = sk_hub_listing_at(listing, i)); i++) {
        size_t file_rank = rank(hub, file->path, extension);
        if (file_rank < best_rank ||
            (best && file_rank == best_rank && is_plainer(file->path, best->path))) {
            best = file;
            best_rank = file_rank;
        }
    }
    return best;
}

sankan_status sk_hub_choose_mmproj(sk_hub *hub, const sk_hub_listing *listing, const char *model,
                                   const char **mmproj)
{
    sk_buffer paths = {0};
    const sk_hub_file *file;
    size_t depth = (size_t)(sk_base_name(model) - model);
    for (size_t i = 0; (file = sk_hub_listing_at(listing, i)); i++) {
        /* Only these will be found again: beside the model, or at the top. */
        size_t own_depth = (size_t)(sk_base_name(file->path) - file->path);
        if (!own_depth || (own_depth == depth && !strncmp(file->path, model, depth)))
            sk_buffer_append(&paths, &file->path, sizeof file->path);
    }
    bool failed = paths.failed;
    *mmproj = sk_mmproj_take_best((void *)paths.data, paths.size / sizeof(char *), model);
    sk_buffer_free(&paths);
    return failed ? sk_out_of_memory(hub->err) : SANKAN_OK;
}
