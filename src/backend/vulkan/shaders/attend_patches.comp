/* A vision tower's attention. One dispatch lays all keys and values out as f16 pages; in the others,
 * a workgroup takes one head of 16 patches. */
#version 450
#include "common.glsl"
#include "workgroup.glsl"

#include "vectors.glsl"

#define FRESH false
#include "attention.glsl"

layout(push_constant) uniform Arguments {
    Address qkv, rope, pages, result;
    uint n_heads, n_patches, first_patch, n_rows, caching;
};

const uint QUERY_KIND = 0, KEY_KIND = 1, VALUE_KIND = 2;

void load_patches(uint index, uint kind)
{
    uint own = min(index, n_patches - 1);
    load_vectors(qkv + 4 * ((3 * own + kind) * n_heads + gl_WorkGroupID.x) * WIDTH, 0ul, 1,
                 kind == VALUE_KIND ? 0ul : rope + 4 * own * WIDTH, WIDTH);
}

Address block_of(uint index)
{
    return pages + (index / KEYS * n_heads + gl_WorkGroupID.x) * SK_VK_BLOCK_BYTES(WIDTH, 16);
}

void write_attended(uint query, uint quad, vec4 attended, float log_sum)
{
    uint row = gl_WorkGroupID.y * QUERIES + query;
    if (row < n_rows) OutQuads(result).at[(row * n_heads + gl_WorkGroupID.x) * QUADS + quad] = attended;
}

void main()
{
    if (caching != 0) {
        uint index = gl_WorkGroupID.y * SK_VK_CACHED_ROWS + VECTOR % SK_VK_CACHED_ROWS;
        bool is_value = VECTOR >= SK_VK_CACHED_ROWS;
        load_patches(index, is_value ? VALUE_KIND : KEY_KIND);
        store_vectors(index < n_patches ? block_of(index) : 0ul, index % KEYS, is_value, 16);
        return;
    }
    load_patches(first_patch + gl_WorkGroupID.y * QUERIES + VECTOR, QUERY_KIND);
    start_attention();
    ROLLED for (uint at = 0; at < n_patches; at += KEYS) {
        uint n_keys = min(n_patches - at, KEYS);
        attend_block(block_of(at), n_keys, ivec4(n_keys), 16);
    }
    finish_attention();
}
