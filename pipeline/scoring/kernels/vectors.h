/* The widest vectors that the processor has, and the arithmetic on them that the kernels share. */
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
#define PADDED ((MAX_LENGTH + 31) / 32 * 32)
#define NORM_EPS 1e-6f
#define UNROLLED _Pragma("GCC unroll 16")

_Static_assert(HEAD % (2 * LANES) == 0, "a head must be a whole number of vector pairs");

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));

#if BF16
typedef uint16_t stored;
typedef uint16_t halves __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
static inline floats load(const stored *from) {
#if LANES == 16 /* GCC would widen the two halves apart */
    return (floats)((bits)_mm512_cvtepu16_epi32((__m256i)(*(halves *)from)) << 16);
#else
    return (floats)(__builtin_convertvector(*(halves *)from, bits) << 16);
#endif
}
static inline void store(stored *to, floats x) {
#ifdef __AVX512BF16__
    *(halves *)to = (halves)_mm512_cvtneps_pbh(x);
#else
    bits nearest_even = (bits)x + 0x7FFF + (((bits)x >> 16) & 1);
    *(halves *)to = __builtin_convertvector(nearest_even >> 16, halves);
#endif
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
#if BF16 && __AVX512DQ__
    /* Good to 2e-4, a tenth of what rounding to bf16 then loses. */
    floats f = _mm512_reduce_ps(t, _MM_FROUND_TO_NEG_INF);
    floats power = ((0.07802452f * f + 0.22606716f) * f + 0.69583356f) * f + 0.99992522f;
    return x * _mm512_rcp14_ps(1.0f + _mm512_scalef_ps(power, t));
#elif LANES == 16
    floats whole = _mm512_roundscale_ps(t, 0);
    return x / (1.0f + _mm512_scalef_ps(small_power(t - whole), whole));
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
