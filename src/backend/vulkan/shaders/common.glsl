/* Memory by address, a step's tables, and sums within a workgroup. Nothing here uses subgroups, so
 * their size changes no result. */
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#include "interface.h"

#define Address uint64_t
#define UNROLL [[unroll]]
#define ROLLED [[dont_unroll]]
#define ARRAY(name, access, type, alignment)                                                       \
    layout(buffer_reference, std430, buffer_reference_align = alignment) access buffer name {      \
        type at[];                                                                                 \
    }

/* As in gpu/tables.h. */
struct Segment {
    uint first_row, n_rows, n_cached, slot, first_page, first_chunk, prompt, tentative;
};

struct Row {
    uint segment, position, split_length;
};

struct QueryTile {
    uint first, count;
};

ARRAY(Floats, readonly, float, 4);
ARRAY(Quads, readonly, vec4, 16);
ARRAY(Words, readonly, uint, 4);
ARRAY(Pairs, readonly, uvec2, 8);
ARRAY(Pieces, readonly, uvec4, 16);
ARRAY(Segments, readonly, Segment, 4);
ARRAY(Rows, readonly, Row, 4);
ARRAY(QueryTiles, readonly, QueryTile, 4);
ARRAY(OutFloats, , float, 4);
ARRAY(OutQuads, , vec4, 16);
ARRAY(OutWords, , uint, 4);
ARRAY(OutPairs, , uvec2, 8);

#define THREAD gl_LocalInvocationID.x

const float LOG2_E = 1.4426950408889634;

uint div_up(uint n, uint unit)
{
    return (n + unit - 1) / unit;
}

/* Some drivers answer an overflowing exp with something other than infinity. */
#define SIGMOID(x) (1 / (1 + exp(min(-(x), 80.0))))

uvec2 pack_halves(vec4 x)
{
    return uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw));
}

vec4 unpack_halves(uvec2 halves)
{
    return vec4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y));
}

/* Spelt out, so that every variant of a shader adds in one order. */
float add_products(float sum, vec4 a, vec4 b)
{
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

/* Comparing these bits lets a NaN win, so that it reaches the logits. */
uint largest_bits(vec4 x)
{
    uvec4 bits = floatBitsToUint(x) & 0x7fffffffu;
    return max(max(bits.x, bits.y), max(bits.z, bits.w));
}
