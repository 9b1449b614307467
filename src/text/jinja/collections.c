#include <stdlib.h>

#include "base/numeric.h"
#include "text/jinja/value.h"

enum { MAX_UNINDEXED = 16 };

struct skj_spare {
    skj_value *next, *end;
    skj_value items[];
};

void skj_push(skj_run *run, skj_list *list, skj_value item)
{
    skj_spend(run, 1);
    struct skj_spare *spare = list->spare;
    if (!spare || spare->next != list->items + list->size || spare->next == spare->end) {
        size_t capacity = 2 * list->size + 2;
        spare = skj_alloc(run, 1, sizeof *spare + capacity * sizeof item);
        if (list->size) memcpy(spare->items, list->items, list->size * sizeof item);
        spare->next = spare->items + list->size;
        spare->end = spare->items + capacity;
        list->items = spare->items;
        list->spare = spare;
    }
    *spare->next++ = item;
    list->size++;
}

skj_value skj_iterator(skj_run *run, skj_list items)
{
    skj_value value = {.kind = SKJ_ITERATOR, .iterator = SKJ_NEW(run, skj_list)};
    *value.iterator = items;
    return value;
}

skj_list skj_iterate(skj_run *run, skj_value value)
{
    skj_list list = {0};
    switch (value.kind) {
    case SKJ_UNDEFINED: return list;
    case SKJ_LIST:
    case SKJ_TUPLE: return value.list;
    case SKJ_DICT: return skj_dict_view(run, value.dict, SKJ_KEYS);
    case SKJ_ITERATOR:
        list = *value.iterator;
        value.iterator->size = 0;
        return list;
    case SKJ_STRING:
        for (size_t start = 0, end = 0; start < value.text.size; start = end) {
            skj_next_character(value.text, &end);
            skj_push(run, &list, skj_string(skj_cut(value.text, start, end)));
        }
        return list;
    default: skj_refuse(run, "loop over", value);
    }
}

/* A merge sort of our own, because qsort is not stable and may not be left by a jump. */
static void sort_order(skj_run *run, size_t *order, size_t *scratch, size_t n,
                       const skj_value *keys, bool reverse)
{
    if (n < 2) return;
    size_t half = n / 2;
    sort_order(run, order, scratch, half, keys, reverse);
    sort_order(run, order + half, scratch, n - half, keys, reverse);
    memcpy(scratch, order, half * sizeof *order);
    for (size_t left = 0, right = half; left < half;) {
        size_t *next = &order[left + right - half];
        bool overtakes =
            right < n && (reverse ? skj_less(run, keys[scratch[left]], keys[order[right]])
                                  : skj_less(run, keys[order[right]], keys[scratch[left]]));
        *next = overtakes ? order[right++] : scratch[left++];
    }
}

skj_list skj_sort(skj_run *run, skj_list items, skj_list keys, bool reverse)
{
    size_t *order = skj_alloc(run, 2 * items.size, sizeof *order);
    for (size_t i = 0; i < items.size; i++) order[i] = i;
    sort_order(run, order, order + items.size, items.size, keys.items, reverse);
    skj_list sorted = {0};
    for (size_t i = 0; i < items.size; i++) skj_push(run, &sorted, items.items[order[i]]);
    return sorted;
}

skj_value skj_new_dict(skj_run *run, size_t capacity)
{
    skj_dict *dict = SKJ_NEW(run, skj_dict);
    *dict =
        (skj_dict){.entries = skj_alloc(run, capacity, sizeof(skj_entry)), .capacity = capacity};
    return (skj_value){.kind = SKJ_DICT, .dict = dict};
}

static int compare_keys(const void *a, const void *b)
{
    return skj_text_order((*(skj_entry *const *)a)->key.text, (*(skj_entry *const *)b)->key.text);
}

void skj_dict_index(skj_run *run, skj_dict *dict)
{
    if (dict->size <= MAX_UNINDEXED) return;
    dict->sorted = skj_alloc(run, dict->size, sizeof(skj_entry *));
    for (size_t i = 0; i < dict->size; i++) dict->sorted[i] = &dict->entries[i];
    qsort(dict->sorted, dict->size, sizeof(skj_entry *), compare_keys);
}

static skj_value *find_text(skj_run *run, const skj_dict *dict, skj_value key)
{
    if (dict->sorted) {
        skj_spend_bytes(run, MAX_UNINDEXED * (size_t)key.text.size);
        const skj_entry *sought = &(skj_entry){.key = key};
        skj_entry **found =
            bsearch(&sought, dict->sorted, dict->size, sizeof(skj_entry *), compare_keys);
        return found ? &(*found)->value : NULL;
    }
    skj_spend_bytes(run, dict->size * key.text.size / 4 + dict->size);
    for (size_t i = 0; i < dict->size; i++) {
        skj_entry *entry = &dict->entries[i];
        if (entry->key.kind == SKJ_STRING && skj_same_text(entry->key.text, key.text))
            return &entry->value;
    }
    return NULL;
}

skj_value *skj_dict_find(skj_run *run, const skj_dict *dict, skj_value key)
{
    if (key.kind == SKJ_STRING) return find_text(run, dict, key);
    if (key.kind == SKJ_LIST || key.kind == SKJ_DICT) skj_refuse(run, "make a key of", key);
    for (size_t i = 0; i < dict->size; i++)
        if (skj_equal(run, dict->entries[i].key, key)) return &dict->entries[i].value;
    return NULL;
}

void skj_dict_set(skj_run *run, skj_dict *dict, skj_value key, skj_value value)
{
    skj_value *known = skj_dict_find(run, dict, key);
    if (known) {
        *known = value;
        return;
    }
    if (dict->size == dict->capacity) {
        dict->capacity = sk_max(2 * dict->capacity, 4);
        skj_entry *entries = skj_alloc(run, dict->capacity, sizeof *entries);
        if (dict->size) memcpy(entries, dict->entries, dict->size * sizeof *entries);
        dict->entries = entries;
    }
    dict->entries[dict->size++] = (skj_entry){key, value};
}

skj_list skj_dict_view(skj_run *run, const skj_dict *dict, skj_view view)
{
    skj_list list = {0};
    for (size_t i = 0; i < dict->size; i++) {
        const skj_entry *entry = &dict->entries[i];
        skj_value item = view == SKJ_KEYS ? entry->key : entry->value;
        if (view == SKJ_PAIRS) {
            item = skj_tuple((skj_list){0});
            skj_push(run, &item.list, entry->key);
            skj_push(run, &item.list, entry->value);
        }
        skj_push(run, &list, item);
    }
    return list;
}
