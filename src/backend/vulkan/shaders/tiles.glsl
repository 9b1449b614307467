/* What the matrix shaders share: unpacking a row of a tile, multiplying it, and the epilogue. */
layout(constant_id = 0) const uint TILES = SK_VK_WIDE;

struct Part {
    Address weights, result;
    float scale;
    uint n_rows;
};

layout(push_constant) uniform Arguments {
    Part parts[4];
    Address records, bias;
    uint n_tokens, n_groups, epilogue;
    uint paired; /* parts 0 and 1 are gate and up; otherwise a gate is already in the result */
};

/* A stage is eight pieces of a row, and a span is those of them that have one scale. */
const bool DENSE = TILES == SK_VK_DENSE, CODES = TILES < SK_VK_BLOCKS;
const uint STAGES_PER_GROUP = DENSE ? 2 : 1, SPANS = TILES == SK_VK_BLOCKS ? 4 : 1;
const uint SPAN_PIECES = 8 / SPANS;
const uint RECORD_PIECES = SK_VK_RECORD_PIECES(DENSE), TILE_BYTES = SK_VK_TILE_BYTES(TILES);

/* Binary and ternary weights unpack to codes, one more than themselves, four to a word. */
struct Stage {
    uvec4 pieces[8];
    vec4 scales;
};

void unpack_compact(inout Stage stage, Address tile, uint row)
{
    uvec4 first = Pieces(tile).at[row];
    uvec2 second = Pairs(tile + 256).at[row];
    uint last = Words(tile + 384).at[row];
    UNROLL for (uint word = 0; word < 6; word++) {
        uint even = word < 4 ? first[word % 4] : second[word % 2], odd = even >> 8;
        UNROLL for (uint i = 5 * word; i < 5 * word + 5; i++) {
            even = (even & 0x00ff00ffu) * 3;
            odd = (odd & 0x00ff00ffu) * 3;
            stage.pieces[i / 4][i % 4] = (even >> 8 & 0x00030003u) | (odd & 0x03000300u);
        }
    }
    uint nibbles = (last & 0x0f0fu) | (last & 0xf0f0u) << 12;
    stage.pieces[7].zw = uvec2(nibbles, nibbles >> 2) & 0x03030303u;
    stage.scales.x = unpackHalf2x16(last).y;
}

/* A driver may flush subnormal halves to zero, and most scales of dense tiles are subnormal, as are
 * those of small blocks. */
vec2 unpack_small_scales(uint pair)
{
    uvec2 bits = uvec2(pair, pair >> 16);
    uvec2 subnormal = floatBitsToUint(vec2(bits & 0x3ffu) * (1.0 / 16777216)) | (bits & 0x8000u) << 16;
    return mix(unpackHalf2x16(pair), uintBitsToFloat(subnormal), equal(bits & 0x7c00u, uvec2(0)));
}

/* Rows past the end read as the last one. */
Stage load_stage(Part part, uint matrix_row, uint index)
{
    uint clamped = min(matrix_row, part.n_rows - 1), row = clamped % 16;
    Address tile = part.weights + (clamped / 16 * n_groups + index / STAGES_PER_GROUP) * TILE_BYTES;
    Stage stage;
    stage.scales = vec4(0);
    if (TILES == SK_VK_COMPACT) {
        unpack_compact(stage, tile, row);
    } else if (TILES == SK_VK_WIDE) {
        uvec4 codes[2] = {Pieces(tile).at[row], Pieces(tile).at[16 + row]};
        UNROLL for (uint i = 0; i < 8; i++) stage.pieces[i] = codes[i / 4] >> i % 4 * 2 & 0x03030303u;
    } else if (TILES == SK_VK_BINARY) {
        uvec4 bits = Pieces(tile).at[row];
        UNROLL for (uint i = 0; i < 8; i++) stage.pieces[i] = (bits >> i & 0x01010101u) << 1;
    } else {
        Pieces planes = Pieces(tile + index % STAGES_PER_GROUP * 2048);
        UNROLL for (uint i = 0; i < 8; i++) stage.pieces[i] = planes.at[16 * i + row];
    }
    if (TILES == SK_VK_BLOCKS) {
        uvec2 pairs = Pairs(tile + 2048).at[row];
        stage.scales = vec4(unpack_small_scales(pairs.x), unpack_small_scales(pairs.y));
    } else if (TILES != SK_VK_COMPACT) {
        uint pair = Words(tile + (TILE_BYTES - 32)).at[row / 2] >> row % 2 * 16;
        stage.scales.x = DENSE ? unpack_small_scales(pair).x : unpackHalf2x16(pair).x;
    }
    return stage;
}

/* Tokens past the end read as the last one. */
Address record_of(uint token, uint stage)
{
    return records +
           (min(token, n_tokens - 1) * n_groups + stage / STAGES_PER_GROUP) * RECORD_PIECES * 16;
}

uvec4 load_input(Address record, uint stage, uint piece)
{
    return Pieces(record).at[stage % STAGES_PER_GROUP * 8 + piece];
}

#ifdef FLOAT_SUMS
/* Unpacking to fractions is one instruction on the GPUs that have no integer dot product. */
#define Sum float
#define SUM_UNIT (DENSE ? 1.0 : CODES ? 255.0 * 127.0 : 127.0)

float add_word(float sum, uint weights, uint x)
{
    if (DENSE) {
        vec2 a = unpackHalf2x16(weights), b = unpackHalf2x16(x);
        return fma(a.y, b.y, fma(a.x, b.x, sum));
    }
    vec4 values = CODES ? unpackUnorm4x8(weights)
                        : vec4(ivec4(weights) << ivec4(24, 16, 8, 0) >> 24);
    return add_products(sum, values, unpackSnorm4x8(x));
}
#else
#define Sum int
#define SUM_UNIT 1.0
#endif

#ifdef INTEGER_DOTS
/* OpSDot on packed bytes, spelt so that compilers from before its extension take it. */
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019],
                  id = 4450) int dot_bytes(uint a, uint b, spirv_literal int format);

int add_word(int sum, uint weights, uint x)
{
    return sum + dot_bytes(weights, x, 0);
}
#endif

#ifndef COOPERATIVE
Sum add_piece(Sum sum, uvec4 weights, uvec4 x)
{
    UNROLL for (uint i = 0; i < 4; i++) sum = add_word(sum, weights[i], x[i]);
    return sum;
}
#endif

/* The factor for a span's sum, and what turns the sum over codes into the one over weights. */
vec2 load_input_scale(Address record)
{
    vec2 scale = uintBitsToFloat(Pairs(record).at[2 * RECORD_PIECES - 2]);
    return vec2(scale.x * SUM_UNIT, CODES ? scale.y : 0);
}

float add_span(float total, Sum sum, vec2 input_scale, float weight_scale)
{
    return fma(fma(float(sum), input_scale.x, input_scale.y), weight_scale, total);
}

/* A workgroup has two halves of equally many rows: the same ones of gate and up when they are
 * paired, and otherwise neighbouring ones of one matrix. */
struct Halves {
    Part lower, upper;
    uint lower_row, upper_row;
};

Halves find_halves(uint half_rows)
{
    uint block = gl_WorkGroupID.y, part = 0;
    if (paired != 0) return Halves(parts[0], parts[1], block * half_rows, block * half_rows);
    for (; block >= div_up(parts[part].n_rows, 2 * half_rows); part++)
        block -= div_up(parts[part].n_rows, 2 * half_rows);
    return Halves(parts[part], parts[part], 2 * block * half_rows, (2 * block + 1) * half_rows);
}

float activate(float gate)
{
    return gate * (epilogue == SK_VK_SWIGLU ? SIGMOID(gate) : max(gate, 0));
}

float gelu(float z)
{
    if (epilogue == SK_VK_GELU_TANH) return z * SIGMOID(1.5957691216 * (z + 0.044715 * z * z * z));
    /* Abramowitz and Stegun's formula 7.1.26, which is good to 2e-7. */
    float t = 1 / (1 + 0.2316418883 * abs(z));
    float series =
        0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    float tail = 0.5 * t * series * exp(-0.5 * z * z);
    return z * (z < 0 ? tail : 1 - tail);
}

void write_result(Part part, uint token, uint row, float value)
{
    if (token >= n_tokens || row >= part.n_rows) return;
    OutFloats result = OutFloats(part.result + 4 * (token * part.n_rows + row));
    if (bias != 0) value += Floats(bias).at[row];
    if (epilogue >= SK_VK_GELU_TANH)
        value = gelu(value);
    else if (epilogue == SK_VK_ACCUMULATE)
        value += result.at[0];
    else if (epilogue != SK_VK_STORE && paired == 0)
        value *= activate(result.at[0]);
    result.at[0] = value;
}

/* Takes the totals of one row of each half. */
void emit(Halves halves, uint token, uint row, vec2 totals)
{
    totals *= vec2(halves.lower.scale, halves.upper.scale);
    if (paired != 0) totals.x = activate(totals.x) * totals.y;
    write_result(halves.lower, token, halves.lower_row + row, totals.x);
    if (paired == 0) write_result(halves.upper, token, halves.upper_row + row, totals.y);
}
