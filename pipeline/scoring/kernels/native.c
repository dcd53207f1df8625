/* The steps of an HSTU block between its two projections, fused, for users packed into one token matrix.
 *
 * Compiled for the machine that runs it, with WIDTH, HEADS, MAX_LENGTH and BF16 defined. Activations arrive and leave
 * as `stored` numbers; all sums are fp32. A user's result depends on that user's rows alone.
 */
#include "vectors.h"

/* Intel's vectors multiply bf16 more slowly than fp32, so there it takes AMX. An older compiler sees Zen 4 as Zen 3. */
#if BF16 && __AVX512BF16__ && (__AMX_BF16__ || __znver3__ || __znver4__ || __znver5__ || __znver6__)
#include "attention_bf16.h"
#else
#include "attention_fp32.h"
#endif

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

/* Those of the click numbered i toward each click up to itself. */
static inline void look_up_biases(float *out, int i, const uint8_t *buckets, const float *position, const float *time) {
    int j = 0;
#if LANES == 16
    const __m512i backwards = _mm512_set_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (; j + LANES <= i + 1; j += LANES) {
        __m512i bucket = _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)(buckets + j)));
        *(floats *)(out + j) = _mm512_permutexvar_ps(backwards, *(floats *)(position + i - j - (LANES - 1))) +
                               _mm512_i32gather_ps(bucket, time, sizeof(float));
    }
#endif
    for (; j <= i; j++) out[j] = position[i - j] + time[buckets[j]];
}

/* The processor does not foresee a walk down one column of a wide matrix. */
static inline void fetch_row(const stored *row) {
    UNROLLED for (int c = 0; c < WIDTH; c += 64 / sizeof(stored)) __builtin_prefetch(row + c, 0, 2);
}

/* gated = LayerNorm(A V) * U, from u, v, q and k before their SiLU.
 * With last_only, u, q and gated have a row for each user instead of each click. Returns 0, or 1 without memory. */
int attend(int64_t users, const int64_t *lengths, const uint8_t *buckets, const float *position_bias,
           const float *time_bias, const stored *u, const stored *v, const stored *q, const stored *k, int64_t stride,
           int64_t last_only, stored *gated) {
    Scratch *s = aligned_alloc(64, sizeof(Scratch));
    if (!s) return 1;
    begin(s);
    memset(s->bias, 0, sizeof s->bias);
    for (int64_t user = 0; user < users; user++) {
        int length = lengths[user];
        unpack_keys_and_values(s, length, v, k, stride);
        for (int first = last_only ? length - 1 : 0; first < length; first += ROWS) {
            int rows = length - first < ROWS ? length - first : ROWS, keys = first + rows;
            for (int r = 0; r < rows; r++, q += stride) {
                int i = first + r;
                look_up_biases(s->bias[r], i, buckets + i * (i + 1) / 2, position_bias, time_bias);
                unpack_query(s, r, q);
                fetch_row(q + ROWS * stride), fetch_row(u + r * stride);
            }
            for (int head = 0; head < HEADS; head++) attend_head(s, head, first, keys);
            for (int r = 0; r < rows; r++, u += stride, gated += WIDTH) {
                floats *row = (floats *)s->attended[r];
                int64_t next = length + first + r;
                fetch_row(k + next * stride), fetch_row(v + next * stride);
                /* LayerNorm undoes the division by MAX_LENGTH, except in how much its epsilon weighs. */
                layer_norm(row, NORM_EPS * MAX_LENGTH * MAX_LENGTH);
                for (int c = 0; c < VECTORS; c++) store(gated + c * LANES, row[c] * silu(load(u + c * LANES)));
            }
        }
        v += length * stride, k += length * stride, buckets += length * (length + 1) / 2;
    }
    end(s);
    free(s);
    return 0;
}
