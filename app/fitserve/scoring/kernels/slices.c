/* Takes a block of rows through a tree at once, with one bit for each row. `scoring/slices.py`
 * makes the layout, and vouches for every index.
 *
 * A set of rows is a slice. A table holds the slice that each node would send left, so that a node
 * costs two operations on slices, whatever it tests. A tree's leaves are numbered from left to
 * right, and each bit of that number is a slice too, a plane. Eight planes become a byte a row.
 */

#include "forest.h"

enum { BLOCK = 512 /* rows */, BYTES = BLOCK / 8, PARTS = BYTES / 16, RUN = 16 /* trees */ };

/* Every 64-bit processor has instructions for 16 bytes at once. */
typedef uint64_t Part __attribute__((vector_size(16), may_alias));
/* Row r is bit r / BYTES of byte r % BYTES. */
typedef struct {
    Part parts[PARTS];
} Slice;
#define EACH_PART UNROLLED for (int part = 0; part < PARTS; part++)

/* A split, whose left child has the leaves from `first`, and its right from `middle` to `end`. */
typedef struct {
    int32_t going_left; /* In the table. */
    int32_t first;
    int32_t middle;
    int32_t end;
} Cut;

struct Slices {
    const int64_t *first_bin;   /* (columns + 1,), in the table. The unions follow the last. */
    const bool *is_ordered;     /* (columns,), whether a bin's slice takes in the bins below it. */
    const int32_t *members;     /* Those of all unions, end to end. */
    const int32_t *union_sizes; /* (unions,) */
    const Cut *cuts;            /* Parents first. A symmetric tree has one for each level. */
    const int64_t *first_cut;   /* (trees + 1,) */
    const int64_t *first_leaf;  /* (trees,) */
    const char *leaves;         /* (width, leaves), in the type that they are added in. */
    const int64_t *starts;      /* (groups + 1,). A group's trees add to the same outputs. */
    int64_t groups;
    int64_t union_count;
    int64_t leaf_count;
    int64_t most_leaves;
    int64_t least_rows; /* Fewer are not worth a block. */
    int64_t symmetric;
};

/* A tree's leaf for each row: first as 16 planes, and then as the low bytes and the high ones. */
typedef union {
    Slice planes[16];
    uint64_t bytes[2][BLOCK / 8]; /* Eight are read at once. */
} Found;

static void fill_table(const Forest *forest, const double *inputs, int64_t rows, int64_t count,
                       Slice *table) {
    const Slices *slices = forest->slices;
    for (int64_t column = 0; column < forest->column_count; column++) {
        Slice *own = &table[slices->first_bin[column]];
        int64_t size = slices->first_bin[column + 1] - slices->first_bin[column];
        memset(own, 0, sizeof(Slice) * size);
        for (int64_t row = 0; row < count; row += LANES) {
            Bin bins[LANES];
            find_bins(forest, &forest->columns[column], &inputs[row], rows, bins, LANES);
            uint8_t *bytes = (uint8_t *)own + row % BYTES, bit = 1 << row / BYTES;
            UNROLLED for (int lane = 0; lane < LANES; lane++)
                bytes[(int64_t)bins[lane] * BYTES + lane] |= bit;
        }
        Slice below = {0};
        for (int64_t bin = 0; slices->is_ordered[column] && bin < size; bin++)
            EACH_PART own[bin].parts[part] = below.parts[part] |= own[bin].parts[part];
    }
    Slice *unions = &table[slices->first_bin[forest->column_count]];
    const int32_t *member = slices->members;
    for (int64_t at = 0; at < slices->union_count; at++) {
        Slice all = {0};
        for (const int32_t *end = member + slices->union_sizes[at]; member < end; member++)
            EACH_PART all.parts[part] |= table[*member].parts[part];
        EACH_PART unions[at].parts[part] = all.parts[part];
    }
}

/* `reaching[k]` becomes the rows whose leaf is k or later. A leaf's number has bit b if an odd
 * number of the multiples of 2 ** b are at most that number. */
static inline void find_planes(const Cut *cuts, int64_t count, const Slice *table, Slice *reaching,
                               Slice *planes, int bits) {
    memset(&reaching[count + 1], 0, sizeof(Slice));
    for (const Cut *at = cuts; at < cuts + count; at++) {
        const Slice *left = &table[at->going_left];
        const Slice *first = &reaching[at->first], *end = &reaching[at->end];
        Slice *middle = &reaching[at->middle];
        EACH_PART middle->parts[part] =
            end->parts[part] | (first->parts[part] & ~left->parts[part]);
    }
    Slice odd = {0};
    for (int bit = bits - 1; bit >= 0; bit--) {
        for (int64_t leaf = 1 << bit; leaf <= count; leaf += 2 << bit)
            EACH_PART odd.parts[part] ^= reaching[leaf].parts[part];
        EACH_PART planes[bit].parts[part] = odd.parts[part];
    }
}

/* In a symmetric tree, each level's test is a bit of the leaf's number. */
static inline void copy_planes(const Cut *cuts, int64_t depth, const Slice *table, Slice *planes,
                               int bits) {
    for (int bit = 0; bit < bits; bit++)
        EACH_PART planes[bit].parts[part] =
            bit < depth ? ~table[cuts[depth - 1 - bit].going_left].parts[part] : (Part){0};
}

/* Bit b of a byte of plane p changes places with bit p of that byte of plane b. */
static inline void transpose(Slice planes[8]) {
    static const uint64_t lower[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
    for (int part = 0; part < PARTS; part++) {
        Part own[8];
        UNROLLED for (int plane = 0; plane < 8; plane++)
            own[plane] = planes[plane].parts[part];
        UNROLLED for (int round = 0; round < 3; round++)
            UNROLLED for (int plane = 0, apart = 1 << round; plane < 8; plane++)
                if (!(plane & apart)) {
                    Part change = (own[plane] >> apart ^ own[plane + apart]) & lower[round];
                    own[plane] ^= change << apart;
                    own[plane + apart] ^= change;
                }
        UNROLLED for (int plane = 0; plane < 8; plane++)
            planes[plane].parts[part] = own[plane];
    }
}

static inline uint64_t byte_of(uint64_t word, int at) {
    return word >> 8 * (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 7 - at : at) & 0xff;
}

/* Adds a run of trees to each row, in their order. A few rows' sums stay in registers meanwhile. */
#define ADD_LEAVES(Number)                                                                         \
    for (int64_t row = 0; row < count; row += 8) {                                                 \
        Number own[8];                                                                             \
        UNROLLED for (int lane = 0; lane < 8; lane++)                                              \
            own[lane] = sums[row + lane];                                                          \
        for (int tree = 0; tree < trees; tree++) {                                                 \
            const Number *values = leaves[tree];                                                   \
            uint64_t low = found[tree].bytes[0][row / 8];                                          \
            uint64_t high = bits > 8 ? found[tree].bytes[1][row / 8] : 0;                          \
            UNROLLED for (int lane = 0; lane < 8; lane++)                                          \
                own[lane] += values[byte_of(low, lane) | byte_of(high, lane) << 8];                \
        }                                                                                          \
        UNROLLED for (int lane = 0; lane < 8; lane++)                                              \
            sums[row + lane] = own[lane];                                                          \
    }

/* `bits` is 8 or 16, as the leaves' numbers need. */
SPECIALIZED void add_run(const Forest *forest, int64_t first_tree, int trees, const Slice *table,
                         Slice *reaching, double *sums, int64_t rows, int64_t count, int bits) {
    const Slices *slices = forest->slices;
    const int64_t *first_cut = &slices->first_cut[first_tree];
    Found found[RUN];
    for (int tree = 0; tree < trees; tree++) {
        const Cut *cuts = &slices->cuts[first_cut[tree]];
        int64_t cut_count = first_cut[tree + 1] - first_cut[tree];
        if (slices->symmetric)
            copy_planes(cuts, cut_count, table, found[tree].planes, bits);
        else
            find_planes(cuts, cut_count, table, reaching, found[tree].planes, bits);
        for (int bit = 0; bit < bits; bit += 8)
            transpose(&found[tree].planes[bit]);
    }
    int64_t size = forest->float32 ? sizeof(float) : sizeof(double);
    for (int64_t place = 0; place < forest->width; place++, sums += rows) {
        const void *leaves[RUN];
        for (int tree = 0; tree < trees; tree++) {
            int64_t first = place * slices->leaf_count + slices->first_leaf[first_tree + tree];
            leaves[tree] = &slices->leaves[first * size];
        }
        if (forest->float32)
            ADD_LEAVES(float)
        else
            ADD_LEAVES(double)
    }
}

static void add_block(const Forest *forest, const Slice *table, Slice *reaching, double *sums,
                      int64_t rows, int64_t count) {
    const Slices *slices = forest->slices;
    for (int64_t group = 0; group < slices->groups; group++, sums += forest->width * rows)
        for (int64_t tree = slices->starts[group]; tree < slices->starts[group + 1]; tree += RUN) {
            int trees = least(RUN, slices->starts[group + 1] - tree);
            if (slices->most_leaves <= 256)
                add_run(forest, tree, trees, table, reaching, sums, rows, count, 8);
            else
                add_run(forest, tree, trees, table, reaching, sums, rows, count, 16);
        }
}

/* Adds all trees to as many of the first rows as it pays to. How many, or -1 if memory ran out. */
int64_t add_sliced(const Forest *forest, const double *inputs, int64_t rows, double *sums) {
    const Slices *slices = forest->slices;
    int64_t done = 0, whole = rows / LANES * LANES;
    if (whole < slices->least_rows)
        return 0;
    int64_t size = slices->first_bin[forest->column_count] + slices->union_count;
    char *room = malloc(sizeof(Slice) * (size + slices->most_leaves + 2));
    if (!room)
        return -1;
    /* A slice is one line of the cache. */
    Slice *table = (Slice *)(room + -(uintptr_t)room % sizeof(Slice)), *reaching = &table[size];
    memset(reaching, 0xff, sizeof(Slice));
    for (int64_t count; whole - done >= slices->least_rows; done += count) {
        count = least(BLOCK, whole - done);
        fill_table(forest, &inputs[done], rows, count, table);
        add_block(forest, table, reaching, &sums[done], rows, count);
    }
    free(room);
    return done;
}
