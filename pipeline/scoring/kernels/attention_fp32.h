/* Attention in fp32, for any processor. */
#define ROWS 8 /* queries worked on together, so that each key is loaded once for eight of them */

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

static inline void unpack_query(Scratch *s, int r, const stored *q) {
    for (int c = 0; c < WIDTH; c += LANES) *(floats *)&s->queries[r][c] = silu(load(q + c));
}

static void begin(Scratch *s) { memset(s->queries, 0, sizeof s->queries); }

static void end(Scratch *s) {}
