/* Attention for up to 16 queries of one KV head, a page at a time. Each key and value is read once
 * for all of them. A key that a query may not see changes none of its bits, so its result does not
 * depend on the rest of its tile. The including file says what FRESH is: whether the workgroup has
 * itself written some of the keys. */
layout(constant_id = 2) const uint QUERIES = SK_VK_QUERY_TILE;

ARRAY(SharedPairs, coherent, uvec2, 8);
ARRAY(SharedPieces, coherent, uvec4, 16);
#define CACHED(type, block, index) (FRESH ? Shared##type(block).at[index] : type(block).at[index])

/* Scoring, a thread has one key and a quarter of its pieces, and then one key and four queries.
 * Summing, it has four elements of the values, for one slice of the keys. */
const uint FOURS = (QUERIES + 3) / 4, SLICES = SK_VK_THREADS / QUADS;
#define KEY (THREAD % KEYS)
#define QUARTER (THREAD / KEYS)

shared uvec4 queries[SK_VK_QUERY_TILE * WIDTH / 8];
shared uint largest_orders[SK_VK_QUERY_TILE];
shared vec4 kept[4], totals[4];

/* The running softmax, in base 2. */
vec4 largest, total, sums[4 * FOURS];

const float HIDDEN = -1e30;

/* Floats as integers that order as they do. */
uvec4 to_orders(vec4 x)
{
    ivec4 bits = floatBitsToInt(x);
    return uvec4(bits ^ bits >> 31 & 0x7fffffff) ^ 0x80000000u;
}

vec4 largest_of_four(uint four)
{
    ivec4 bits = ivec4(uvec4(largest_orders[4 * four], largest_orders[4 * four + 1],
                             largest_orders[4 * four + 2], largest_orders[4 * four + 3]) ^
                       0x80000000u);
    return intBitsToFloat(bits ^ bits >> 31 & 0x7fffffff);
}

/* Takes the queries from the pool. */
void start_attention()
{
    FOR_OWN(i, WIDTH / 8) {
        uint at = VECTOR * QUADS + 2 * i;
        queries[at / 2] = uvec4(pack_halves(pool[at]), pack_halves(pool[at + 1]));
    }
    largest = vec4(HIDDEN);
    total = vec4(0);
    if (THREAD < SK_VK_QUERY_TILE) largest_orders[THREAD] = to_orders(largest).x;
    UNROLL for (uint q = 0; q < 4 * FOURS; q++) sums[q] = vec4(0);
    barrier();
}

void score_keys(Address block, uint n_keys, const uint bits)
{
    const uint eights = 16 / bits;
    float scores[4 * FOURS];
    UNROLL for (uint q = 0; q < 4 * FOURS; q++) scores[q] = 0;
    ROLLED for (uint piece = QUARTER; piece < WIDTH * bits / 128 && KEY < n_keys; piece += 4) {
        uvec4 words = CACHED(Pieces, block, piece * KEYS + KEY);
        UNROLL for (uint i = 0; i < eights; i++) {
            vec4 low = bits == 16 ? unpack_halves(words.xy)
                                  : decode_word(words[i * bits / 4], 0, bits);
            vec4 high = bits == 16 ? unpack_halves(words.zw)
                                   : decode_word(words[(2 * i + 1) * bits / 8], 1, bits);
            UNROLL for (uint q = 0; q < QUERIES; q++) {
                uvec4 query = queries[q * (WIDTH / 8) + piece * eights + i];
                scores[q] = add_products(add_products(scores[q], low, unpack_halves(query.xy)), high,
                                         unpack_halves(query.zw));
            }
        }
    }
    UNROLL for (uint i = 0; i < FOURS; i++)
        pool[QUARTER * SK_VK_THREADS + i * KEYS + KEY] =
            vec4(scores[4 * i], scores[4 * i + 1], scores[4 * i + 2], scores[4 * i + 3]);
    barrier();
}

/* Leaves the weights at the start of the pool. */
void weigh_keys(Address block, uint n_keys, ivec4 n_seen, const uint bits)
{
    bool live = QUARTER < FOURS;
    bvec4 seen = lessThan(ivec4(KEY), n_seen);
    vec2 scales = vec2(1);
    if (bits != 16 && KEY < n_keys) {
        uint at = KEYS * WIDTH * bits / 16 + KEY;
        scales = uintBitsToFloat(uvec2(CACHED(Words, block, at), CACHED(Words, block, at + KEYS)));
    }
    vec4 scores = vec4(0);
    if (live) {
        UNROLL for (uint i = 0; i < 4; i++) scores += pool[i * SK_VK_THREADS + THREAD];
        scores = mix(vec4(HIDDEN), scores * (scales.x * (LOG2_E * inversesqrt(float(WIDTH)))), seen);
        uvec4 orders = to_orders(scores);
        UNROLL for (uint i = 0; i < 4; i++) atomicMax(largest_orders[4 * QUARTER + i], orders[i]);
    }
    barrier();
    if (live) {
        vec4 raised = largest_of_four(QUARTER);
        vec4 share = mix(exp2(largest - raised), vec4(1), equal(largest, raised));
        vec4 weights = mix(vec4(0), exp2(scores - raised), seen);
        largest = raised;
        total = fma(total, share, weights);
        pool[THREAD] = weights * scales.y;
        if (KEY == 0) kept[QUARTER] = share;
    }
    barrier();
}

void sum_values(Address block, uint n_keys, const uint bits)
{
    UNROLL for (uint q = 0; q < QUERIES; q++) sums[q] *= kept[q / 4][q % 4];
    uint slice = THREAD / QUADS;
    for (uint key = slice; key < n_keys && slice < SLICES; key += SLICES) {
        uint quad = (KEYS + key) * QUADS + THREAD % QUADS;
        vec4 value = bits == 16 ? unpack_halves(CACHED(Pairs, block, quad))
                                : decode_word(CACHED(Words, block, quad * bits / 8), quad % 2, bits);
        UNROLL for (uint i = 0; i < FOURS; i++) {
            vec4 weights = pool[i * KEYS + key];
            UNROLL for (uint j = 0; j < 4; j++)
                sums[4 * i + j] = fma(vec4(weights[j]), value, sums[4 * i + j]);
        }
    }
    barrier();
}

/* The thread's four queries see their first `n_seen` keys. Those from `n_keys` on hold stale bytes,
 * perhaps NaNs, and are not read. */
void attend_block(Address block, uint n_keys, ivec4 n_seen, const uint bits)
{
    score_keys(block, n_keys, bits);
    weigh_keys(block, n_keys, n_seen, bits);
    sum_values(block, n_keys, bits);
}

/* `log_sum` is the base-2 logarithm of the softmax's denominator. */
void write_attended(uint query, uint quad, vec4 value, float log_sum);

void finish_attention()
{
    pool[THREAD] = total;
    barrier();
    if (THREAD < FOURS) {
        vec4 sum = vec4(0);
        for (uint key = 0; key < KEYS; key++) sum += pool[THREAD * KEYS + key];
        totals[THREAD] = sum;
    }
    UNROLL for (uint i = 0; i < FOURS; i++) {
        barrier();
        UNROLL for (uint j = 0; j < 4; j++) pool[j * SK_VK_THREADS + THREAD] = sums[4 * i + j];
        barrier();
        uint j = THREAD / QUADS, quad = THREAD % QUADS;
        /* After a `continue`, threads need not be together again at the next barrier. */
        if (j < 4) {
            vec4 sum = vec4(0);
            for (uint slice = 0; slice < SLICES; slice++)
                sum += pool[j * SK_VK_THREADS + slice * QUADS + quad];
            write_attended(4 * i + j, quad, sum / totals[i][j],
                           largest_of_four(i)[j] + log2(totals[i][j]));
        }
    }
}
