/* Finding a sequence's keys and values in the cache, and adding to them. */
layout(push_constant) uniform Arguments {
    Address query, key, value, query_norm, key_norm, rope, pages, tails, partials;
    Address segments; /* the other tables are at these offsets from it */
    uint rows_at, tiles_at, page_ids_at;
    uint log_sums_at; /* from `partials` */
    float epsilon;
    uint n_heads, n_kv_heads, rope_width, tail_pages;
    uint first_row, n_rows, n_splits; /* of this pass */
};

Row row_at(uint row)
{
    return Rows(segments + rows_at).at[row];
}

Address page_block(Segment segment, uint page)
{
    uint id = Words(segments + page_ids_at).at[segment.first_page + page];
    return pages + (id * n_kv_heads + gl_WorkGroupID.x) * SK_VK_BLOCK_BYTES(WIDTH, BITS);
}

/* The exact tail is a ring, long enough that a step's new rows overwrite nothing it reads. */
Address tail_block(Segment segment, uint page)
{
    uint ring = segment.slot * n_kv_heads + gl_WorkGroupID.x;
    return tails + (ring * tail_pages + page % tail_pages) * SK_VK_BLOCK_BYTES(WIDTH, 16);
}

/* The first half of the pool's vectors are the keys of the rows from `start`, and the rest their
 * values. */
void cache_rows(uint start, uint end)
{
    uint index = start + VECTOR % SK_VK_CACHED_ROWS, own = min(index, end - 1);
    bool is_value = VECTOR >= SK_VK_CACHED_ROWS;
    load_vectors((is_value ? value : key) + 4 * (own * n_kv_heads + gl_WorkGroupID.x) * WIDTH,
                 is_value ? 0ul : key_norm, epsilon, is_value ? 0ul : rope + 4 * own * rope_width,
                 rope_width);
    Row row = row_at(own);
    Segment segment = Segments(segments).at[row.segment];
    uint page = row.position / KEYS, place = row.position % KEYS;
    store_vectors(index < end ? page_block(segment, page) : 0ul, place, is_value, BITS);
    if (BITS == 4) store_vectors(index < end ? tail_block(segment, page) : 0ul, place, is_value, 16);
}
