/* The steps of an HSTU block between its two projections, fused, for users packed into one token matrix.
 *
 * Compiled for the machine that runs it, with WIDTH, HEADS, MAX_LENGTH and BF16 defined. Activations arrive and leave
 * as `stored` numbers; all arithmetic is fp32. A user's result depends on that user's rows alone.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif defined(__AVX__)
#define LANES 8
#define LOW 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH 4, 12, 5, 13, 6, 14, 7, 15
#else
#define LANES 4
#define LOW 0, 4, 1, 5
#define HIGH 2, 6, 3, 7
#endif

#ifdef __clang__
#define INTERLEAVE(a, b, half) __builtin_shufflevector(a, b, half)
#else
#define INTERLEAVE(a, b, half) __builtin_shuffle(a, b, (ints){half})
#endif

#define HEAD (WIDTH / HEADS)
#define VECTORS (WIDTH / LANES)
#define PADDED ((MAX_LENGTH + 15) / 16 * 16)
#define ROWS 8 /* queries worked on together, so that each key is loaded once for eight of them */
#define NORM_EPS 1e-6f
#define UNROLLED _Pragma("GCC unroll 16")

_Static_assert(HEAD % (2 * LANES) == 0, "a head must be a whole number of vector pairs");

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));

#if BF16
typedef uint16_t stored;
typedef uint16_t halves __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
static inline floats load(const stored *from) { return (floats)(__builtin_convertvector(*(halves *)from, bits) << 16); }
static inline void store(stored *to, floats x) {
    bits nearest_even = (bits)x + 0x7FFF + (((bits)x >> 16) & 1);
    *(halves *)to = __builtin_convertvector(nearest_even >> 16, halves);
}
#else
typedef float stored;
static inline floats load(const stored *from) { return *(floats *)from; }
static inline void store(stored *to, floats x) { *(floats *)to = x; }
#endif

/* 2^f for f within a half of zero, good to 3e-6. */
static inline floats small_power(floats f) {
    return (((0.00957010f * f + 0.05591786f) * f + 0.24024745f) * f + 0.69312181f) * f + 0.99999926f;
}

/* x / (1 + 2^t) with t = -x log2(e). */
static inline floats silu(floats x) {
    floats t = x * -1.44269504f;
#if LANES == 16
    floats whole = _mm512_roundscale_ps(t, 0), divisor = 1.0f + _mm512_scalef_ps(small_power(t - whole), whole);
    return BF16 ? x * _mm512_rcp14_ps(divisor) : x / divisor;
#else
    ints huge = (t > 100.0f) | (t < -100.0f);
    t = (floats)(((ints)t & ~huge) | (huge & (((ints)t & INT32_MIN) | 0x42C80000))); /* clipped to +-100 */
    floats shifted = t + 12582912.0f; /* leaves round(t) in the low bits */
    return x / (1.0f + (floats)((bits)small_power(t - (shifted - 12582912.0f)) + ((bits)shifted << 23)));
#endif
}

static inline float total(floats x) {
    UNROLLED for (int stage = 1; stage < LANES; stage *= 2) x = INTERLEAVE(x, x, LOW) + INTERLEAVE(x, x, HIGH);
    return x[0];
}

static inline void layer_norm(floats row[VECTORS], float eps) {
    floats sum = {0}, squares = {0};
    UNROLLED for (int c = 0; c < VECTORS; c++) sum += row[c];
    float mean = total(sum) / WIDTH;
    UNROLLED for (int c = 0; c < VECTORS; c++) row[c] -= mean, squares += row[c] * row[c];
    float scale = 1 / __builtin_sqrtf(total(squares) / WIDTH + eps);
    UNROLLED for (int c = 0; c < VECTORS; c++) row[c] *= scale;
}

static inline void transpose(floats square[LANES]) {
    UNROLLED for (int stage = 1; stage < LANES; stage *= 2) {
        floats next[LANES];
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            next[2 * i] = INTERLEAVE(square[i], square[i + LANES / 2], LOW);
            next[2 * i + 1] = INTERLEAVE(square[i], square[i + LANES / 2], HIGH);
        }
        UNROLLED for (int i = 0; i < LANES; i++) square[i] = next[i];
    }
}

/* x += delta, if there is one, and normed = LayerNorm(x). */
void add_and_norm(int64_t rows, float *x, const stored *delta, stored *normed) {
    for (int64_t at = 0; at < rows * WIDTH; at += WIDTH) {
        floats row[VECTORS], *own = (floats *)(x + at);
        UNROLLED for (int c = 0; c < VECTORS; c++) row[c] = delta ? own[c] += load(delta + at + c * LANES) : own[c];
        layer_norm(row, NORM_EPS);
        UNROLLED for (int c = 0; c < VECTORS; c++) store(normed + at + c * LANES, row[c]);
    }
}

/* Each user's lower triangle of time buckets, row by row. Bucket b starts at a gap of starts[b] seconds. */
void time_buckets(int64_t users, const int64_t *lengths, const int32_t *seconds, const int64_t *starts, uint8_t *out) {
    for (int64_t user = 0; user < users; seconds += lengths[user++])
        for (int i = 0; i < lengths[user]; out += ++i)
            for (int j = i, bucket = 0; j >= 0; out[j--] = bucket) {
                int64_t gap = (int64_t)seconds[i] - seconds[j];
                while (gap >= starts[bucket + 1]) bucket++;
                while (gap < starts[bucket]) bucket--;
            }
}

typedef struct {
    floats keys[HEADS][PADDED / LANES][HEAD]; /* each vector is one dimension of LANES keys */
    floats values[HEADS][PADDED][HEAD / LANES];
    float queries[ROWS][WIDTH], attended[ROWS][WIDTH], bias[ROWS][PADDED], weights[ROWS][PADDED];
} Scratch;

static void unpack_keys_and_values(Scratch *s, int length, const stored *v, const stored *k, int64_t stride) {
    for (int first = 0; first < length; first += LANES)
        for (int column = 0; column < WIDTH; column += LANES) {
            floats square[LANES];
            int head = column / HEAD, within = column % HEAD;
            UNROLLED for (int j = 0; j < LANES; j++) {
                square[j] = (floats){0};
                if (first + j >= length) continue;
                square[j] = silu(load(k + (first + j) * stride + column));
                s->values[head][first + j][within / LANES] = silu(load(v + (first + j) * stride + column));
            }
            transpose(square);
            UNROLLED for (int d = 0; d < LANES; d++) s->keys[head][first / LANES][within + d] = square[d];
        }
}

/* For the queries from the click numbered `query` on. Each sees the keys up to its own. */
static void attend_head(Scratch *s, int head, int query, int keys) {
    ints click;
    UNROLLED for (int lane = 0; lane < LANES; lane++) click[lane] = lane;
    for (int first = 0; first < keys; first += LANES, click += LANES) {
        floats scores[ROWS];
        UNROLLED for (int r = 0; r < ROWS; r++) scores[r] = *(floats *)&s->bias[r][first];
        for (int d = 0; d < HEAD; d++) {
            floats key = s->keys[head][first / LANES][d];
            UNROLLED for (int r = 0; r < ROWS; r++) scores[r] += s->queries[r][head * HEAD + d] * key;
        }
        UNROLLED for (int r = 0; r < ROWS; r++)
            *(floats *)&s->weights[r][first] = (floats)((ints)silu(scores[r]) & (click <= query + r));
    }
    /* Only AVX-512 has the registers for two vectors of sums in each row. */
    enum { SPAN = LANES == 16 ? 2 : 1 };
    for (int c = 0; c < HEAD / LANES; c += SPAN) {
        floats sums[ROWS * SPAN];
        UNROLLED for (int at = 0; at < ROWS * SPAN; at++) sums[at] = (floats){0};
        for (int j = 0; j < keys; j++)
            UNROLLED for (int at = 0; at < ROWS * SPAN; at++)
                sums[at] += s->weights[at / SPAN][j] * s->values[head][j][c + at % SPAN];
        UNROLLED for (int at = 0; at < ROWS * SPAN; at++)
            *(floats *)&s->attended[at / SPAN][head * HEAD + (c + at % SPAN) * LANES] = sums[at];
    }
}

/* gated = LayerNorm(A V) * U, from u, v, q and k before their SiLU.
 * With last_only, u, q and gated have a row for each user instead of each click. Returns 0, or 1 without memory. */
int attend(int64_t users, const int64_t *lengths, const uint8_t *buckets, const float *position_bias,
           const float *time_bias, const stored *u, const stored *v, const stored *q, const stored *k, int64_t stride,
           int64_t last_only, stored *gated) {
    Scratch *s = aligned_alloc(64, sizeof(Scratch));
    if (!s) return 1;
    memset(s->queries, 0, sizeof s->queries);
    memset(s->bias, 0, sizeof s->bias);
    for (int64_t user = 0; user < users; user++) {
        int length = lengths[user];
        unpack_keys_and_values(s, length, v, k, stride);
        for (int first = last_only ? length - 1 : 0; first < length; first += ROWS) {
            int rows = length - first < ROWS ? length - first : ROWS, keys = first + rows;
            for (int r = 0; r < rows; r++, q += stride) {
                int i = first + r;
                const uint8_t *row = buckets + i * (i + 1) / 2;
                for (int j = 0; j <= i; j++) s->bias[r][j] = position_bias[i - j] + time_bias[row[j]];
                for (int c = 0; c < WIDTH; c += LANES) *(floats *)&s->queries[r][c] = silu(load(q + c));
            }
            for (int head = 0; head < HEADS; head++) attend_head(s, head, first, keys);
            for (int r = 0; r < rows; r++, u += stride, gated += WIDTH) {
                floats *row = (floats *)s->attended[r];
                /* LayerNorm undoes the division by MAX_LENGTH, except in how much its epsilon weighs. */
                layer_norm(row, NORM_EPS * MAX_LENGTH * MAX_LENGTH);
                for (int c = 0; c < VECTORS; c++) store(gated + c * LANES, row[c] * silu(load(u + c * LANES)));
            }
        }
        v += length * stride, k += length * stride, buckets += length * (length + 1) / 2;
    }
    free(s);
    return 0;
}
