/* A workgroup caches one KV head of a few rows. */
#version 450
#include "common.glsl"
#include "workgroup.glsl"

#include "vectors.glsl"

#include "paged.glsl"

void main()
{
    cache_rows(first_row + gl_WorkGroupID.y * SK_VK_CACHED_ROWS, first_row + n_rows);
}
