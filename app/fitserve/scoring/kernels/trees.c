/* Walks decision trees. `scoring/forest.py` lays them out, and vouches for every index.
 *
 * The thresholds on an input cut it into bins, and a node looks up its turn by a row's bin. So a
 * test of a number and a test of a category are the same few instructions.
 *
 * A step down a tree waits on memory, and its direction cannot be predicted. So several walks
 * advance together, with no branch: many rows down one tree or, for a single row, many trees. Small
 * trees need no walk, by `masks.c`. Every way adds a row's leaves in the order of the trees, so its
 * answer has the same bits.
 */

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Inlined, so that each caller gets a copy that is compiled for its constant arguments. */
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

enum { LANES = 16 /* rows */, TREE_LANES = 128, SYMMETRIC_LANES = 64, SYMMETRIC_BLOCK = 256 };
/* How a batch goes soonest. A symmetric tree is full, and a level's nodes test one threshold. */
enum { ROW_BY_ROW, WALKED, SYMMETRIC };

typedef int32_t Bin;
/* Every 64-bit processor has instructions for eight at once. */
typedef int16_t EightBins __attribute__((vector_size(16), aligned(2), may_alias));

typedef struct Masks Masks;
int64_t masks_room(const Masks *masks);
void add_masked(const Masks *masks, const Bin *bins, uint64_t *room, double *sums, int64_t rows);

/* One way to bin an input. A value's bin is the number of the column's edges below it. */
typedef struct {
    int64_t input;
    int64_t first_edge;
    int64_t edge_count;
    int64_t gap_bin;
    double missing_from; /* Values in this range are gaps, as NaN is. */
    double missing_to;
} Column;

/* The right child follows the left. A leaf is its own left child, and always turns left. */
typedef struct {
    int32_t column;
    int32_t turns; /* Where its entries start in the forest's `turns`. */
    int32_t left;
} Node;

/* A tree's nodes lie together, level by level. */
typedef struct {
    int32_t root;
    int32_t depth;
    int32_t output;
} Tree;

typedef struct {
    const double *edges;
    const Column *columns;
    const Node *nodes;
    const Tree *trees;
    const uint8_t *turns; /* 0 is left, and 1 is right. */
    const double *values; /* (nodes, width) */
    const double *bias;   /* (outputs,) */
    const Masks *masks;   /* Null if the trees are too large for them. */
    int64_t first_right;  /* All thresholds share one run of lefts and rights, which meet here. */
    int64_t column_count;
    int64_t tree_count;
    int64_t width;
    int64_t outputs;
    int64_t block_rows; /* So many go down a tree while it is cached. A multiple of LANES. */
    int64_t batches;
    int64_t float32;
    double divisor;
} Forest;

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/* Fills `bins` (columns, lanes) from the first rows of `inputs` (inputs, rows). */
SPECIALIZED void find_bins(const Forest *forest, const double *inputs, int64_t rows, Bin *bins,
                           int lanes) {
    for (int64_t at = 0; at < forest->column_count; at++, bins += lanes) {
        Column column = forest->columns[at];
        const double *x = &inputs[column.input * rows], *edges = &forest->edges[column.first_edge];
        int64_t below[LANES] = {0}; /* A binary search, in which `open` bins are still possible. */
        for (int64_t open = column.edge_count + 1; open > 1; open -= open / 2)
            UNROLLED for (int lane = 0; lane < lanes; lane++)
                below[lane] += open / 2 & -(int64_t)(edges[below[lane] + open / 2 - 1] < x[lane]);
        for (int lane = 0; lane < lanes; lane++) {
            bool is_marked = x[lane] >= column.missing_from && x[lane] <= column.missing_to;
            bins[lane] = is_marked || isnan(x[lane]) ? column.gap_bin : below[lane];
        }
    }
}

static inline int64_t child(const Forest *forest, const Node *node, Bin bin) {
    return (int64_t)node->left + forest->turns[(int64_t)node->turns + bin];
}

/* Moves each lane's row from its node to a leaf. */
static inline void walk(const Forest *forest, int64_t at[LANES], int depth, const Bin *bins) {
    /* A child comes after its parent, so the lanes' total grows until all are at leaves. */
    for (int64_t before = -1, total = 0; total != before && depth > 0; depth--) {
        before = total;
        total = 0;
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            const Node *node = &forest->nodes[at[lane]];
            at[lane] = child(forest, node, bins[(int64_t)node->column * LANES + lane]);
            total += at[lane];
        }
    }
}

/* The same for one row in many trees, where most steps miss the cache. Each node is fetched while
 * many other lanes move, and a lane drops out at its leaf. */
static void walk_trees(const Forest *forest, int64_t *at, int count, const Bin *bins) {
    int moving[TREE_LANES];
    for (int lane = 0; lane < count; lane++)
        moving[lane] = lane;
    for (int kept; count > 0; count = kept) {
        kept = 0;
        for (int place = 0; place < count; place++) {
            int lane = moving[kept] = moving[place];
            const Node *node = &forest->nodes[at[lane]];
            kept += node->left != at[lane];
            at[lane] = child(forest, node, bins[node->column]);
            __builtin_prefetch(&forest->nodes[at[lane]]);
            __builtin_prefetch(&forest->nodes[at[lane]].left); /* A node may span two lines. */
        }
    }
}

/* Adds a leaf's value to a row's sum. */
SPECIALIZED double added(double sum, double value, bool float32) {
    return float32 ? (float)sum + (float)value : sum + value;
}

/* Adds all trees to one row, whose sums are `rows` apart. */
static void score_row(const Forest *forest, const Bin *bins, double *sums, int64_t rows) {
    for (int64_t first = 0; first < forest->tree_count; first += TREE_LANES) {
        const Tree *trees = &forest->trees[first];
        int count = least(TREE_LANES, forest->tree_count - first);
        int64_t at[TREE_LANES];
        for (int lane = 0; lane < count; lane++)
            at[lane] = trees[lane].root;
        walk_trees(forest, at, count, bins);
        for (int lane = 0; lane < count; lane++) {
            const double *leaf = &forest->values[at[lane] * forest->width];
            for (int64_t place = 0; place < forest->width; place++) {
                double *sum = &sums[(trees[lane].output + place) * rows];
                *sum = added(*sum, leaf[place], forest->float32);
            }
        }
    }
}

/* Adds one tree to LANES rows. `width` is the forest's. */
SPECIALIZED void score_lanes(const Forest *forest, Tree tree, const Bin *bins,
                             double *restrict sums, int64_t rows, int64_t width) {
    int64_t at[LANES];
    for (int lane = 0; lane < LANES; lane++)
        at[lane] = tree.root;
    walk(forest, at, tree.depth, bins);
    for (int64_t place = 0; place < width; place++) {
        double *sum = &sums[(tree.output + place) * rows];
        const double *values = &forest->values[place];
        if (forest->float32)
            UNROLLED for (int lane = 0; lane < LANES; lane++)
                sum[lane] = added(sum[lane], values[at[lane] * width], true);
        else
            UNROLLED for (int lane = 0; lane < LANES; lane++)
                sum[lane] = added(sum[lane], values[at[lane] * width], false);
    }
}

/* Adds all trees to the first `count` rows, a multiple of LANES. False if memory ran out. */
static bool score_walked(const Forest *forest, const double *inputs, int64_t rows, int64_t count,
                         double *sums) {
    int64_t columns = forest->column_count;
    Bin *bins = malloc(sizeof(Bin) * columns * least(count, forest->block_rows));
    if (!bins)
        return false;
    for (int64_t first = 0; first < count; first += forest->block_rows) {
        int64_t block = least(forest->block_rows, count - first);
        for (int64_t row = 0; row < block; row += LANES)
            find_bins(forest, &inputs[first + row], rows, &bins[row * columns], LANES);
        for (const Tree *tree = forest->trees; tree < forest->trees + forest->tree_count; tree++)
            for (int64_t row = 0; row < block; row += LANES)
                if (forest->width == 1)
                    score_lanes(forest, *tree, &bins[row * columns], &sums[first + row], rows, 1);
                else
                    score_lanes(forest, *tree, &bins[row * columns], &sums[first + row], rows,
                                forest->width);
    }
    free(bins);
    return true;
}

/* Finds each lane's leaf, counted from the left. No test here depends on the one before. */
static inline void find_symmetric(const Forest *forest, Tree tree, const int16_t *bins,
                                  int16_t *leaves) {
    EightBins found[SYMMETRIC_LANES / 8] = {{0}};
    for (int depth = 0; depth < tree.depth; depth++) {
        const Node *node = &forest->nodes[tree.root + (1 << depth) - 1];
        const EightBins *column = (const EightBins *)&bins[(int64_t)node->column * SYMMETRIC_BLOCK];
        int16_t last_left = forest->first_right - 1 - node->turns;
        UNROLLED for (int eight = 0; eight < SYMMETRIC_LANES / 8; eight++)
            found[eight] += found[eight] - (column[eight] > last_left); /* True is -1. */
    }
    UNROLLED for (int eight = 0; eight < SYMMETRIC_LANES / 8; eight++)
        ((EightBins *)leaves)[eight] = found[eight];
}

/* As `score_walked`, for symmetric trees in float64 whose bins and leaves are under 2 ** 15. */
static bool score_symmetric(const Forest *forest, const double *inputs, int64_t rows,
                            int64_t count, double *restrict sums) {
    int64_t columns = forest->column_count, width = forest->width;
    Bin *bins = calloc(columns, sizeof(Bin) * LANES + sizeof(int16_t) * SYMMETRIC_BLOCK);
    if (!bins)
        return false;
    int16_t *narrow = (int16_t *)&bins[columns * LANES], leaves[SYMMETRIC_BLOCK];
    for (int64_t first = 0; first < count; first += SYMMETRIC_BLOCK) {
        int64_t block = least(SYMMETRIC_BLOCK, count - first);
        for (int64_t row = 0; row < block; row += LANES) {
            find_bins(forest, &inputs[first + row], rows, bins, LANES);
            for (int64_t column = 0; column < columns; column++)
                for (int lane = 0; lane < LANES; lane++)
                    narrow[column * SYMMETRIC_BLOCK + row + lane] = bins[column * LANES + lane];
        }
        for (const Tree *tree = forest->trees; tree < forest->trees + forest->tree_count; tree++) {
            for (int64_t row = 0; row < block; row += SYMMETRIC_LANES)
                find_symmetric(forest, *tree, &narrow[row], &leaves[row]);
            const double *values = &forest->values[(tree->root + (1 << tree->depth) - 1) * width];
            double *sum = &sums[tree->output * rows + first];
            if (width == 1)
                UNROLLED for (int64_t row = 0; row < block; row++)
                    sum[row] += values[leaves[row]];
            else
                for (int64_t place = 0; place < width; place++, sum += rows)
                    for (int64_t row = 0; row < block; row++)
                        sum[row] += values[leaves[row] * width + place];
        }
    }
    free(bins);
    return true;
}

/* The same for any number of rows, one at a time. */
static bool score_rows(const Forest *forest, const double *inputs, int64_t rows, int64_t count,
                       double *sums) {
    int64_t words = forest->masks ? masks_room(forest->masks) : 0;
    uint64_t *room = malloc(sizeof(uint64_t) * words + sizeof(Bin) * forest->column_count);
    if (!room)
        return false;
    Bin *bins = (Bin *)&room[words];
    for (int64_t row = 0; row < count; row++) {
        find_bins(forest, &inputs[row], rows, bins, 1);
        if (forest->masks)
            add_masked(forest->masks, bins, room, &sums[row], rows);
        else
            score_row(forest, bins, &sums[row], rows);
    }
    free(room);
    return true;
}

/* From `inputs` (inputs, rows) to `sums` (outputs, rows). False if memory ran out. */
bool score_trees(const Forest *forest, const double *inputs, int64_t rows, double *sums) {
    for (int64_t output = 0; output < forest->outputs; output++)
        for (int64_t row = 0; row < rows; row++)
            sums[output * rows + row] = forest->bias[output] * forest->divisor;
    int64_t together = forest->batches == ROW_BY_ROW ? 0 : rows - rows % LANES;
    if (together && !(forest->batches == WALKED ? score_walked : score_symmetric)(
                        forest, inputs, rows, together, sums))
        return false;
    if (!score_rows(forest, &inputs[together], rows, rows - together, &sums[together]))
        return false;
    for (int64_t at = 0; at < forest->outputs * rows; at++)
        sums[at] /= forest->divisor;
    return true;
}

/* Adds to `credits` (inputs, rows) what each split on an input changes in a row's outputs, times
 * their `weights` (rows, outputs). */
bool explain_trees(const Forest *forest, const double *inputs, int64_t rows, const double *weights,
                   double *credits) {
    Bin *bins = malloc(sizeof(Bin) * forest->column_count);
    if (!bins)
        return false;
    for (int64_t row = 0; row < rows; row++) {
        find_bins(forest, &inputs[row], rows, bins, 1);
        for (const Tree *tree = forest->trees; tree < forest->trees + forest->tree_count; tree++) {
            const double *own = &weights[row * forest->outputs + tree->output];
            if (forest->width == 1 && *own == 0)
                continue;
            for (int64_t at = tree->root, next;; at = next) {
                const Node *node = &forest->nodes[at];
                if ((next = child(forest, node, bins[node->column])) == at)
                    break;
                double *credit = &credits[forest->columns[node->column].input * rows + row];
                const double *before = &forest->values[at * forest->width];
                const double *after = &forest->values[next * forest->width];
                for (int64_t place = 0; place < forest->width; place++)
                    *credit += (after[place] - before[place]) * own[place];
            }
        }
    }
    free(bins);
    return true;
}
