/* A workgroup takes one tile of one KV head's queries over one split of the keys. */
#version 450
#include "common.glsl"
#include "workgroup.glsl"

#include "vectors.glsl"

/* Replies save a dispatch: whoever needs a new row's key caches it. Where several workgroups do,
 * they write the same words. */
layout(constant_id = 3) const bool FRESH = false;

#include "attention.glsl"
#include "paged.glsl"

QueryTile tile;
Row first;
uint group;

uint row_of(uint own_query)
{
    return (tile.first + min(own_query, tile.count - 1)) / group;
}

/* Counted from the step's first row. */
uint head_of(uint own_query)
{
    return row_of(own_query) * n_heads + gl_WorkGroupID.x * group + (tile.first + own_query) % group;
}

uint position_of(uint own_query)
{
    return first.position + row_of(own_query) - row_of(0);
}

void write_attended(uint own_query, uint quad, vec4 attended, float log_sum)
{
    if (own_query >= tile.count || position_of(own_query) < gl_WorkGroupID.z * first.split_length)
        return;
    uint index = (head_of(own_query) - first_row * n_heads) * n_splits + gl_WorkGroupID.z;
    OutPairs(partials).at[index * QUADS + quad] = pack_halves(attended);
    if (quad == 0) OutFloats(partials + log_sums_at).at[index] = log_sum;
}

void main()
{
    tile = QueryTiles(segments + tiles_at).at[gl_WorkGroupID.y];
    group = n_heads / n_kv_heads;
    first = row_at(row_of(0));
    uint start = gl_WorkGroupID.z * first.split_length;
    uint end = min(start + first.split_length, position_of(tile.count) + 1);
    if (start >= end) return;
    Segment segment = Segments(segments).at[first.segment];

    if (FRESH) {
        uint to_row = segment.first_row - segment.n_cached;
        ROLLED for (uint i = max(start, segment.n_cached); i < end; i += SK_VK_CACHED_ROWS)
            cache_rows(i + to_row, end + to_row);
        memoryBarrierBuffer();
    }
    load_vectors(VECTOR < tile.count ? query + 4 * head_of(VECTOR) * WIDTH : 0ul, query_norm, epsilon,
                 rope + 4 * row_of(VECTOR) * rope_width, rope_width);
    start_attention();

    ivec4 ends;
    UNROLL for (uint i = 0; i < 4; i++) ends[i] = int(position_of(4 * QUARTER + i) + 1);
    /* How many keys on a query must be to read a page from the pages rather than the tail. */
    const int exact_within = BITS == 4 ? (SK_VK_EXACT_PAGES + 1) * SK_VK_PAGE_KEYS : 0;
    ROLLED for (uint at = start; at < end; at += KEYS) {
        ivec4 n_seen = ends - int(at);
        bvec4 exact = lessThanEqual(n_seen, ivec4(exact_within));
        uint n_keys = min(end - at, KEYS);
        if (position_of(tile.count) - at >= exact_within)
            attend_block(page_block(segment, at / KEYS), n_keys, mix(n_seen, ivec4(0), exact), BITS);
        if (BITS == 4 && int(first.position - at) < exact_within)
            attend_block(tail_block(segment, at / KEYS), n_keys, mix(ivec4(0), n_seen, exact), 16);
    }
    finish_attention();
}
