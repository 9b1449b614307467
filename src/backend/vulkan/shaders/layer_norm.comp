/* A workgroup takes one row. */
#version 450
#include "common.glsl"
#include "workgroup.glsl"

layout(push_constant) uniform Arguments {
    Address source, weight, bias, result;
    float epsilon;
    uint width;
};

void main()
{
    uint start = 4 * gl_WorkGroupID.y * width;
    Quads row = Quads(source + start);
    float sum = 0, squares = 0;
    for (uint i = THREAD; i < width / 4; i += SK_VK_THREADS) sum += dot(row.at[i], vec4(1));
    float mean = workgroup_sum(sum) / width;
    for (uint i = THREAD; i < width / 4; i += SK_VK_THREADS)
        squares = add_products(squares, row.at[i] - mean, row.at[i] - mean);
    float factor = inversesqrt(workgroup_sum(squares) / width + epsilon);
    for (uint i = THREAD; i < width / 4; i += SK_VK_THREADS)
        OutQuads(result + start).at[i] =
            fma((row.at[i] - mean) * factor, Quads(weight).at[i], Quads(bias).at[i]);
}
