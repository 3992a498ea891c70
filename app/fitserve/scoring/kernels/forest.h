/* What the kernels for trees share. `scoring/forest.py` lays it out, and vouches for every index.
 *
 * The thresholds on an input cut it into bins, and a node looks up its turn by a row's bin. So a
 * test of a number and a test of a category are the same few instructions.
 */

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Inlined, so that each caller gets a copy that is compiled for its constant arguments. */
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

enum { LANES = 16 /* rows */ };

typedef int32_t Bin;
typedef struct Masks Masks;
typedef struct Slices Slices;

/* One way to bin an input. A value's bin is the number of the column's edges below it. They lie
 * as a full search tree, in which edge k has the children 2k and 2k + 1 and the root is 1. */
typedef struct {
    int64_t input;
    int64_t first_edge;
    int64_t depth;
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
    const Slices *slices; /* The same. */
    int64_t column_count;
    int64_t tree_count;
    int64_t width;
    int64_t outputs;
    int64_t block_rows; /* So many go down a tree while it is cached. A multiple of LANES. */
    int64_t float32;
    double divisor;
} Forest;

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/* Fills `bins` (lanes,) from the first rows of `inputs` (inputs, rows). */
SPECIALIZED void find_bins(const Forest *forest, const Column *column, const double *inputs,
                           int64_t rows, Bin *bins, int lanes) {
    const double *x = &inputs[column->input * rows], *edges = &forest->edges[column->first_edge];
    uint64_t at[LANES];
    UNROLLED for (int lane = 0; lane < lanes; lane++)
        at[lane] = 1;
    for (int64_t level = 0; level < column->depth; level++)
        UNROLLED for (int lane = 0; lane < lanes; lane++)
            at[lane] += at[lane] + !(edges[at[lane]] >= x[lane]); /* One add with carry. */
    Bin gap_bin = column->gap_bin;
    UNROLLED for (int lane = 0; lane < lanes; lane++) {
        Bin bin = at[lane] - ((uint64_t)1 << column->depth);
        bins[lane] = isnan(x[lane]) ? gap_bin : bin;
    }
    if (!isnan(column->missing_from))
        for (int lane = 0; lane < lanes; lane++) {
            bool is_marked = (x[lane] >= column->missing_from) & (x[lane] <= column->missing_to);
            bins[lane] = is_marked ? gap_bin : bins[lane];
        }
}

/* The same for all columns, into (columns, lanes). */
SPECIALIZED void find_all_bins(const Forest *forest, const double *inputs, int64_t rows, Bin *bins,
                               int lanes) {
    for (int64_t at = 0; at < forest->column_count; at++)
        find_bins(forest, &forest->columns[at], inputs, rows, &bins[at * lanes], lanes);
}

static inline int64_t child(const Forest *forest, const Node *node, Bin bin) {
    return (int64_t)node->left + forest->turns[(int64_t)node->turns + bin];
}

int64_t masks_room(const Masks *masks);
void add_masked(const Masks *masks, const Bin *bins, uint64_t *room, double *sums, int64_t rows);
int64_t add_sliced(const Forest *forest, const double *inputs, int64_t rows, double *sums);
