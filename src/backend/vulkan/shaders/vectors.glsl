/* Queries, keys and values on their way in: norm, RoPE, rotation, and the cache's three codecs.
 * Sixteen vectors at a time lie in the pool, with sixteen threads to each. Quantised vectors are
 * rotated first, which makes them near Gaussian, so one scale serves a whole head. */
layout(constant_id = 0) const uint WIDTH = 256;
layout(constant_id = 1) const uint BITS = 8;

const uint QUADS = WIDTH / 4, RUN = 16, KEYS = SK_VK_PAGE_KEYS;

#define VECTOR (THREAD / RUN)
#define FOR_OWN(i, count) for (uint i = THREAD % RUN; i < (count); i += RUN)

/* A workgroup may read what it has just cached. */
ARRAY(SharedWords, coherent, uint, 4);

/* The addresses are those of the thread's own vector; any of them may be 0. */
void load_vectors(Address source, Address norm, float epsilon, Address rope, uint rope_width)
{
    uint first = VECTOR * QUADS;
    float squares = 0;
    barrier();
    FOR_OWN(i, QUADS) {
        vec4 x = source != 0 ? Quads(source).at[i] : vec4(0);
        squares = add_products(squares, x, x);
        pool[first + i] = x;
    }
    float factor = inversesqrt(run_sum(squares, RUN) / WIDTH + epsilon);
    FOR_OWN(i, norm != 0 ? QUADS : 0) pool[first + i] *= factor * Quads(norm).at[i];
    barrier();

    uint half_quads = rope != 0 && source != 0 ? rope_width / 8 : 0;
    FOR_OWN(i, half_quads) {
        vec4 a = pool[first + i], b = pool[first + half_quads + i];
        vec4 cosines = Quads(rope).at[i], sines = Quads(rope).at[half_quads + i];
        pool[first + i] = fma(-b, sines, a * cosines);
        pool[first + half_quads + i] = fma(a, sines, b * cosines);
    }
    if (BITS == 16)
        barrier();
    else
        hadamard(SK_VK_QUERY_TILE * QUADS, WIDTH);
}

/* Sixteen levels, at the odd numbers from -15 to 15. */
uvec4 int4_codes(vec4 x, float to_steps)
{
    return uvec4(clamp(roundEven(fma(x, vec4(to_steps), vec4(7.5))), 0.0, 15.0));
}

/* The factor that encodes the thread's vector, and the scale that decodes it. */
vec2 choose_scales()
{
    float squares = 0;
    uint bits = 0;
    FOR_OWN(i, QUADS) {
        vec4 x = pool[VECTOR * QUADS + i];
        squares = add_products(squares, x, x);
        bits = max(bits, largest_bits(x));
    }
    float top = run_max(uintBitsToFloat(bits), RUN);
    if (BITS == 8) return vec2(top > 1e-30 ? 1 / top : 0, top);

    /* The step that suits a Gaussian best, widened when that would clip an outlier badly. */
    float step = max(0.335 * sqrt(run_sum(squares, RUN) / WIDTH), top / 10);
    float to_steps = step > 1e-30 ? 1 / step : 0, along = 0, level_squares = 0;
    FOR_OWN(i, QUADS) {
        vec4 x = pool[VECTOR * QUADS + i], levels = 2 * vec4(int4_codes(x, to_steps)) - 15;
        along = add_products(along, x, levels);
        level_squares = add_products(level_squares, levels, levels);
    }
    along = run_sum(along, RUN);
    return vec2(to_steps, along / run_sum(level_squares, RUN));
}

uint encode_word(uint word, uint bits, float factor)
{
    uint first = VECTOR * QUADS;
    if (bits == 16) {
        uvec2 halves = pack_halves(pool[first + word / 2]);
        return word % 2 == 0 ? halves.x : halves.y;
    }
    if (bits == 8) return packSnorm4x8(pool[first + word] * factor);
    uvec4 bytes = int4_codes(pool[first + 2 * word], factor) |
                  int4_codes(pool[first + 2 * word + 1], factor) << 4;
    return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}

/* Quad `i` of those in the word. */
vec4 decode_word(uint word, uint i, uint bits)
{
    if (bits == 8) return unpackSnorm4x8(word);
    return fma(unpackUnorm4x8(word >> 4 * i & 0x0f0f0f0fu), vec4(510), vec4(-15));
}

/* Stores the thread's vector in a head's block of a page, unless `block` is 0. */
void store_vectors(Address block, uint place, bool value, uint bits)
{
    uint n_words = WIDTH * bits / 32;
    vec2 scales = vec2(1);
    if (bits != 16) scales = choose_scales();
    if (block == 0) return;
    FOR_OWN(word, n_words) {
        uint at = value ? (KEYS + place) * n_words + word : (word / 4 * KEYS + place) * 4 + word % 4;
        SharedWords(block).at[at] = encode_word(word, bits, scales.x);
    }
    if (bits != 16 && THREAD % RUN == 0)
        SharedWords(block).at[2 * KEYS * n_words + (value ? KEYS : 0) + place] =
            floatBitsToUint(scales.y);
}
