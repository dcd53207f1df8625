/* Attention whose two products take bf16 and sum in fp32: on AMX tiles if there are any, and else on AVX-512.
 * Both want their right-hand matrix as vectors of pairs, each pair from two neighbouring rows.
 */
#define ROWS 16 /* the height of a tile */
#define SPAN 32 /* the columns of a product, and the bf16 numbers in a vector */

typedef struct {
    bits keys[HEADS][PADDED / SPAN][HEAD / 2][2];   /* a pair of dimensions, of SPAN keys */
    bits values[HEADS][HEAD / SPAN][PADDED / 2][2]; /* a pair of keys, in SPAN dimensions */
    bits queries[ROWS][WIDTH / SPAN], weights[ROWS][PADDED / SPAN];
    float attended[ROWS][WIDTH], bias[ROWS][PADDED], scores[ROWS][PADDED];
    int rows, has_tiles;
} Scratch;

static inline bits narrowed(floats first, floats second) { return (bits)_mm512_cvtne2ps_pbh(second, first); }

static inline bits activated(const stored *from) { return narrowed(silu(load(from)), silu(load(from + LANES))); }

#if defined(__AMX_BF16__) && defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>

static void begin(Scratch *s) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    static const struct {
        uint8_t palette, reserved[15];
        uint16_t bytes[16];
        uint8_t rows[16];
    } five_whole_tiles = {1, {0}, {64, 64, 64, 64, 64}, {16, 16, 16, 16, 16}};
    s->has_tiles = syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
    if (s->has_tiles) _tile_loadconfig(&five_whole_tiles);
}

static void end(Scratch *s) {
    if (s->has_tiles) _tile_release();
}

static inline void on_tiles(float *out, int out_stride, const bits *left, int stride, bits right[][2], int pairs) {
    __asm__ volatile("" ::: "memory"); /* the intrinsics do not tell the compiler what they read */
    _tile_zero(0);
    _tile_zero(1);
    for (int pair = 0; pair < pairs; pair += LANES) {
        _tile_loadd(2, left + pair / LANES, stride * sizeof(bits));
        _tile_loadd(3, &right[pair][0], sizeof right[0]);
        _tile_dpbf16ps(0, 2, 3);
        _tile_loadd(4, &right[pair][1], sizeof right[0]);
        _tile_dpbf16ps(1, 2, 4);
    }
    _tile_stored(0, out, out_stride * sizeof(float));
    _tile_stored(1, out + LANES, out_stride * sizeof(float));
}
#else
static void begin(Scratch *s) { s->has_tiles = 0; }
static void end(Scratch *s) {}
#define on_tiles(...) __builtin_unreachable()
#endif

/* out = left right, SPAN columns of it. The left matrix must be zero from `pairs` up to a whole vector. */
static inline void multiply(Scratch *s, float *out, int out_stride, const bits *left, int stride, bits right[][2],
                            int pairs) {
    if (s->has_tiles) {
        on_tiles(out, out_stride, left, stride, right, pairs);
        return;
    }
    for (int first = 0; first < s->rows; first += 8) {
        __m512 sums[8][2];
        UNROLLED for (int r = 0; r < 8; r++) sums[r][0] = sums[r][1] = _mm512_setzero_ps();
        for (int pair = 0; pair < pairs; pair++)
            UNROLLED for (int r = 0; r < 8; r++) {
                __m512bh own = (__m512bh)_mm512_set1_epi32(((const uint32_t *)&left[(first + r) * stride])[pair]);
                sums[r][0] = _mm512_dpbf16_ps(sums[r][0], own, (__m512bh)right[pair][0]);
                sums[r][1] = _mm512_dpbf16_ps(sums[r][1], own, (__m512bh)right[pair][1]);
            }
        UNROLLED for (int at = 0; at < 16; at++)
            *(floats *)(out + (first + at / 2) * out_stride + at % 2 * LANES) = sums[at / 2][at % 2];
    }
}

static void unpack_keys_and_values(Scratch *s, int length, const stored *v, const stored *k, int64_t stride) {
    const bits lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, in_turn = lane | (lane + SPAN) << 16;
    for (int first = 0; first < length; first += LANES)
        for (int column = 0; column < WIDTH; column += SPAN) {
            floats square[LANES];
            int head = column / HEAD, within = column % HEAD;
            UNROLLED for (int j = 0; j < LANES; j++)
                square[j] = first + j < length ? (floats)activated(k + (first + j) * stride + column) : (floats){0};
            transpose(square);
            UNROLLED for (int d = 0; d < LANES; d++)
                s->keys[head][first / SPAN][within / 2 + d][first / LANES % 2] = (bits)square[d];
        }
    for (int j = 0; j < (length + SPAN - 1) / SPAN * SPAN; j += 2)
        for (int column = 0; column < WIDTH; column += SPAN) {
            bits even = {0}, odd = {0}, *pair = s->values[column / HEAD][column % HEAD / SPAN][j / 2];
            if (j < length) even = activated(v + j * stride + column);
            if (j + 1 < length) odd = activated(v + (j + 1) * stride + column);
            pair[0] = (bits)_mm512_permutex2var_epi16((__m512i)even, (__m512i)in_turn, (__m512i)odd);
            pair[1] = (bits)_mm512_permutex2var_epi16((__m512i)even, (__m512i)(in_turn + 0x100010), (__m512i)odd);
        }
}

static inline void unpack_query(Scratch *s, int r, const stored *q) {
    UNROLLED for (int c = 0; c < WIDTH / SPAN; c++) s->queries[r][c] = activated(q + c * SPAN);
}

static inline floats weights_at(Scratch *s, int r, int key) {
    return silu(*(floats *)&s->scores[r][key] + *(floats *)&s->bias[r][key]);
}

/* For the queries from the click numbered `query` on. Each sees the keys up to its own. */
static void attend_head(Scratch *s, int head, int query, int keys) {
    int last = (keys - 1) / SPAN; /* the only span with keys that some of these queries must not see */
    s->rows = keys - query;
    for (int span = 0; span <= last; span++)
        multiply(s, &s->scores[0][span * SPAN], PADDED, &s->queries[0][head * HEAD / SPAN], WIDTH / SPAN,
                 s->keys[head][span], HEAD / 2);
    for (int r = 0; r < s->rows; r++) {
        for (int span = 0; span < last; span++)
            s->weights[r][span] = narrowed(weights_at(s, r, span * SPAN), weights_at(s, r, span * SPAN + LANES));
        int seen = query + r + 1 - last * SPAN;
        floats upper = seen > LANES ? weights_at(s, r, last * SPAN + LANES) : (floats){0};
        __m512i weights = (__m512i)narrowed(weights_at(s, r, last * SPAN), upper);
        s->weights[r][last] = (bits)_mm512_maskz_mov_epi16((1ull << seen) - 1, weights);
    }
    for (int span = 0; span < HEAD / SPAN; span++)
        multiply(s, &s->attended[0][head * HEAD + span * SPAN], WIDTH, s->weights[0], PADDED / SPAN,
                 s->values[head][span], (keys + 1) / 2);
}
