/* Walks decision trees. `scoring/forest.py` lays them out, and vouches for every index.
 *
 * The thresholds on an input cut it into bins, and a node looks up its turn by a row's bin. So a
 * test of a number and a test of a category are the same few instructions.
 *
 * A step down a tree waits on memory, and its direction cannot be predicted. So LANES walks advance
 * together, with no branch: as many rows down one tree or, for a single row, as many trees. Either
 * way a row's leaves are added in the order of the trees, so its answer has the same bits.
 */

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Inlined, so that each caller gets a copy that is compiled for its constant arguments. */
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

enum { LANES = 16, WIDE_LANES = 128, LARGE_TREE = 512 /* nodes */ };

typedef int32_t Bin;
/* Every 64-bit processor has instructions for four at once. */
typedef Bin FourBins __attribute__((vector_size(16), aligned(4), may_alias));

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
    bool is_symmetric; /* It is full, and all the nodes of a level test one threshold. */
} Tree;

typedef struct {
    const double *edges;
    const Column *columns;
    const Node *nodes;
    const Tree *trees;
    const uint8_t *turns; /* 0 is left, and 1 is right. */
    const double *values; /* (nodes, width) */
    const double *bias;   /* (outputs,) */
    int64_t first_right;  /* All thresholds share one run of lefts and rights, which meet here. */
    int64_t column_count;
    int64_t tree_count;
    int64_t width;
    int64_t outputs;
    int64_t block_rows; /* So many go down a tree while it is cached. A multiple of LANES. */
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

/* Moves each lane from its node to a leaf. Lanes share one row, or else each has its own. */
SPECIALIZED void walk(const Forest *forest, int64_t at[LANES], int depth, const Bin *bins,
                      bool one_row) {
    /* A child comes after its parent, so the lanes' total grows until all are at leaves. */
    for (int64_t before = -1, total = 0; total != before && depth > 0; depth--) {
        before = total;
        total = 0;
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            const Node *node = &forest->nodes[at[lane]];
            Bin bin = one_row ? bins[node->column] : bins[(int64_t)node->column * LANES + lane];
            at[lane] = child(forest, node, bin);
            total += at[lane];
        }
    }
}

/* The same for rows in a symmetric tree, where no test depends on the one before. */
static inline void walk_symmetric(const Forest *forest, int64_t at[LANES], Tree tree,
                                  const Bin *bins) {
    FourBins leaves[LANES / 4] = {{0}};
    int64_t level = tree.root;
    for (int depth = 0; depth < tree.depth; level += 1 << depth++) {
        const Node *node = &forest->nodes[level];
        const FourBins *column = (const FourBins *)&bins[(int64_t)node->column * LANES];
        Bin last_left = forest->first_right - 1 - node->turns;
        UNROLLED for (int four = 0; four < LANES / 4; four++)
            leaves[four] += leaves[four] - (column[four] > last_left); /* True is -1. */
    }
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        at[lane] = level + leaves[lane / 4][lane % 4];
}

/* The same for one row in large trees, where most steps miss the cache. Each node is fetched while
 * many other lanes move, and a lane drops out at its leaf. */
static void walk_large(const Forest *forest, int64_t *at, int count, const Bin *bins) {
    int moving[WIDE_LANES];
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

/* Adds all trees to one row, whose sums are `rows` apart. */
SPECIALIZED void score_row(const Forest *forest, const Bin *bins, double *sums, int64_t rows,
                           int lanes) {
    for (int64_t first = 0; first < forest->tree_count; first += lanes) {
        const Tree *trees = &forest->trees[first];
        int count = least(lanes, forest->tree_count - first), depth = 0;
        int64_t at[WIDE_LANES];
        for (int lane = 0; lane < lanes; lane++) {
            Tree tree = trees[least(lane, count - 1)];
            at[lane] = tree.root;
            depth = tree.depth > depth ? tree.depth : depth;
        }
        if (lanes == WIDE_LANES)
            walk_large(forest, at, count, bins);
        else
            walk(forest, at, depth, bins, true);
        for (int lane = 0; lane < count; lane++) {
            const double *leaf = &forest->values[at[lane] * forest->width];
            for (int64_t place = 0; place < forest->width; place++) {
                double *sum = &sums[(trees[lane].output + place) * rows];
                *sum = forest->float32 ? (float)(*sum + leaf[place]) : *sum + leaf[place];
            }
        }
    }
}

/* Adds one tree to LANES rows. `width` is the forest's. */
SPECIALIZED void score_lanes(const Forest *forest, Tree tree, const Bin *bins,
                             double *restrict sums, int64_t rows, int64_t width) {
    int64_t at[LANES];
    if (tree.is_symmetric) {
        walk_symmetric(forest, at, tree, bins);
    } else {
        for (int lane = 0; lane < LANES; lane++)
            at[lane] = tree.root;
        walk(forest, at, tree.depth, bins, false);
    }
    for (int64_t place = 0; place < width; place++) {
        double *sum = &sums[(tree.output + place) * rows];
        UNROLLED for (int lane = 0; lane < LANES; lane++)
            sum[lane] += forest->values[at[lane] * width + place];
        if (forest->float32)
            for (int lane = 0; lane < LANES; lane++)
                sum[lane] = (float)sum[lane];
    }
}

/* From `inputs` (inputs, rows) to `sums` (outputs, rows). False if memory ran out. */
bool score_trees(const Forest *forest, const double *inputs, int64_t rows, double *sums) {
    int64_t columns = forest->column_count, in_lanes = rows - rows % LANES;
    Bin *bins = malloc(sizeof(Bin) * columns * (least(in_lanes, forest->block_rows) + 1));
    if (!bins)
        return false;
    for (int64_t output = 0; output < forest->outputs; output++)
        for (int64_t row = 0; row < rows; row++)
            sums[output * rows + row] = forest->bias[output] * forest->divisor;
    for (int64_t first = 0; first < in_lanes; first += forest->block_rows) {
        int64_t count = least(forest->block_rows, in_lanes - first);
        for (int64_t row = 0; row < count; row += LANES)
            find_bins(forest, &inputs[first + row], rows, &bins[row * columns], LANES);
        for (const Tree *tree = forest->trees; tree < forest->trees + forest->tree_count; tree++)
            for (int64_t row = 0; row < count; row += LANES)
                if (forest->width == 1)
                    score_lanes(forest, *tree, &bins[row * columns], &sums[first + row], rows, 1);
                else
                    score_lanes(forest, *tree, &bins[row * columns], &sums[first + row], rows,
                                forest->width);
    }
    int64_t last = forest->tree_count - 1;
    for (int64_t row = in_lanes; row < rows; row++) {
        find_bins(forest, &inputs[row], rows, bins, 1);
        if (forest->trees[last].root > last * LARGE_TREE)
            score_row(forest, bins, &sums[row], rows, WIDE_LANES);
        else
            score_row(forest, bins, &sums[row], rows, LANES);
    }
    for (int64_t at = 0; at < forest->outputs * rows; at++)
        sums[at] /= forest->divisor;
    free(bins);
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
