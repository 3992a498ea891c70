/* Walks decision trees. `scoring/forest.py` lays them out, and vouches for every index.
 *
 * A step down a tree waits on memory, and its direction cannot be predicted. So LANES walks advance
 * together, with no branch: as many rows down one tree or, for a single row, as many trees. Either
 * way a row's leaves are added in the order of the trees, so its answer has the same bits.
 */

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Inlined, so that each caller gets a copy that is compiled for its constant arguments. */
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

enum { LANES = 16 };

/* What a node tests: an input as a number or, in a column of categories, as a position. */
typedef union {
    double number;
    int64_t position;
} Cell;

typedef struct {
    int64_t input;
    int64_t categories; /* How many have a position. Then come any other value, and a gap. */
    double gap;         /* As a number, a gap is -inf to go left, or NaN to go right. */
} Column;

/* The right child follows the left. A leaf's threshold is NaN, and its right child is itself. */
typedef struct {
    union {
        double threshold;
        int64_t subset; /* Where its bits start in `subsets`. */
    };
    int32_t column;
    int32_t left;
} Node;

/* A tree's nodes lie together, level by level. */
typedef struct {
    int32_t root;
    int32_t depth;
    int32_t output;
    bool has_subsets;
    bool is_symmetric; /* It is full, and all the nodes of a level make the same test. */
} Tree;

typedef struct {
    const Column *columns;
    const Node *nodes;
    const Tree *trees;
    const uint64_t *subsets; /* A set bit sends a position left. Bit 0 is clear. */
    const double *values;    /* (nodes, width) */
    const double *bias;      /* (outputs,) */
    int64_t column_count;
    int64_t number_columns; /* They come before the columns of categories. */
    int64_t tree_count;
    int64_t width;
    int64_t outputs;
    int64_t block_rows; /* So many go down a tree while it is cached. A multiple of LANES. */
    int64_t float32;
    double divisor;
    double missing_from;
    double missing_to;
} Forest;

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/* One row's cells, `spacing` apart, from its inputs, which are `rows` apart. */
static void read_row(const Forest *forest, const double *inputs, int64_t rows, Cell *cells,
                     int64_t spacing) {
    for (int64_t at = 0; at < forest->column_count; at++) {
        Column column = forest->columns[at];
        Cell *cell = &cells[at * spacing];
        double x = inputs[column.input * rows];
        if (at < forest->number_columns) {
            bool is_gap = (x != x) | ((x >= forest->missing_from) & (x <= forest->missing_to));
            cell->number = is_gap ? column.gap : x;
        } else if (x >= 0 && x < column.categories) {
            cell->position = (int64_t)x;
        } else {
            cell->position = column.categories + (x != x);
        }
    }
}

SPECIALIZED int32_t child(const Forest *forest, const Node *node, Cell cell, bool has_subsets) {
    int goes_left = cell.number <= node->threshold;
    if (has_subsets) {
        /* Both tests are made, since a branch between them would often be mispredicted. */
        uint64_t is_subset = -(uint64_t)(node->column >= forest->number_columns);
        uint64_t bit = ((uint64_t)node->subset + (uint64_t)cell.position) & is_subset;
        goes_left = (goes_left & ~is_subset) | (forest->subsets[bit / 64] >> bit % 64 & 1);
    }
    return node->left + !goes_left;
}

/* Moves each lane from its node to a leaf. Lanes share one row, or else each has its own. */
SPECIALIZED void walk(const Forest *forest, int32_t at[LANES], int depth, const Cell *cells,
                      bool one_row, bool has_subsets) {
    for (int32_t moved = 1; moved && depth > 0; depth--) {
        moved = 0;
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            const Node *node = &forest->nodes[at[lane]];
            Cell cell = one_row ? cells[node->column] : cells[(int64_t)node->column * LANES + lane];
            int32_t next = child(forest, node, cell, has_subsets);
            moved |= next ^ at[lane];
            at[lane] = next;
        }
    }
}

/* The same for rows in a symmetric tree, where no test depends on the one before. */
static inline void walk_symmetric(const Forest *forest, int32_t at[LANES], Tree tree,
                                  const Cell *cells) {
    double leaf[LANES] = {0}; /* As wide as a cell, so that compilers use vector instructions. */
    int32_t level = tree.root;
    for (int depth = 0; depth < tree.depth; depth++) {
        const Node *node = &forest->nodes[level];
        const Cell *column = &cells[(int64_t)node->column * LANES];
        double bit = 1 << (tree.depth - 1 - depth);
        for (int lane = 0; lane < LANES; lane++)
            leaf[lane] += column[lane].number <= node->threshold ? 0 : bit;
        level += 1 << depth;
    }
    for (int lane = 0; lane < LANES; lane++)
        at[lane] = level + (int32_t)leaf[lane];
}

static inline double plus(double sum, double value, bool float32) {
    return float32 ? (float)(sum + value) : sum + value;
}

static void score_row(const Forest *forest, const Cell *cells, double *sums, int64_t spacing) {
    for (int64_t first = 0; first < forest->tree_count; first += LANES) {
        const Tree *trees = &forest->trees[first];
        int count = least(LANES, forest->tree_count - first), depth = 0;
        int32_t at[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            Tree tree = trees[least(lane, count - 1)];
            at[lane] = tree.root;
            depth = tree.depth > depth ? tree.depth : depth;
        }
        if (forest->number_columns < forest->column_count)
            walk(forest, at, depth, cells, true, true);
        else
            walk(forest, at, depth, cells, true, false);
        for (int lane = 0; lane < count; lane++) {
            const double *leaf = &forest->values[at[lane] * forest->width];
            for (int64_t place = 0; place < forest->width; place++) {
                double *sum = &sums[(trees[lane].output + place) * spacing];
                *sum = plus(*sum, leaf[place], forest->float32);
            }
        }
    }
}

/* Adds one tree to LANES rows, whose cells are (columns, LANES). */
static void score_lanes(const Forest *forest, Tree tree, const Cell *cells, double *restrict sums,
                        int64_t spacing) {
    int32_t at[LANES];
    for (int lane = 0; lane < LANES; lane++)
        at[lane] = tree.root;
    if (tree.has_subsets)
        walk(forest, at, tree.depth, cells, false, true);
    else if (tree.is_symmetric)
        walk_symmetric(forest, at, tree, cells);
    else
        walk(forest, at, tree.depth, cells, false, false);
    for (int64_t place = 0; place < forest->width; place++) {
        double *sum = &sums[(tree.output + place) * spacing];
        const double *values = &forest->values[place];
        UNROLLED for (int lane = 0; lane < LANES; lane++)
            sum[lane] = plus(sum[lane], values[at[lane] * forest->width], forest->float32);
    }
}

/* From `inputs` (inputs, rows) to `sums` (outputs, rows). False if memory ran out. */
bool score_trees(const Forest *forest, const double *inputs, int64_t rows, double *sums) {
    int64_t columns = forest->column_count, in_lanes = rows - rows % LANES;
    Cell *cells = malloc(sizeof(Cell) * columns * (least(in_lanes, forest->block_rows) + 1));
    if (!cells)
        return false;
    for (int64_t output = 0; output < forest->outputs; output++)
        for (int64_t row = 0; row < rows; row++)
            sums[output * rows + row] = forest->bias[output] * forest->divisor;
    for (int64_t first = 0; first < in_lanes; first += forest->block_rows) {
        int64_t count = least(forest->block_rows, in_lanes - first);
        for (int64_t row = 0; row < count; row++) {
            int64_t lane = row % LANES;
            Cell *own = &cells[(row - lane) * columns + lane];
            read_row(forest, &inputs[first + row], rows, own, LANES);
        }
        for (const Tree *tree = forest->trees; tree < forest->trees + forest->tree_count; tree++)
            for (int64_t row = 0; row < count; row += LANES)
                score_lanes(forest, *tree, &cells[row * columns], &sums[first + row], rows);
    }
    for (int64_t row = in_lanes; row < rows; row++) {
        read_row(forest, &inputs[row], rows, cells, 1);
        score_row(forest, cells, &sums[row], rows);
    }
    for (int64_t at = 0; at < forest->outputs * rows; at++)
        sums[at] /= forest->divisor;
    free(cells);
    return true;
}

/* Adds to `credits` (inputs, rows) what each split on an input changes in a row's outputs, times
 * their `weights` (rows, outputs). */
bool explain_trees(const Forest *forest, const double *inputs, int64_t rows, const double *weights,
                   double *credits) {
    Cell *cells = malloc(sizeof(Cell) * forest->column_count);
    if (!cells)
        return false;
    for (int64_t row = 0; row < rows; row++) {
        read_row(forest, &inputs[row], rows, cells, 1);
        for (const Tree *tree = forest->trees; tree < forest->trees + forest->tree_count; tree++) {
            const double *own = &weights[row * forest->outputs + tree->output];
            if (forest->width == 1 && *own == 0)
                continue;
            for (int32_t at = tree->root, next;; at = next) {
                const Node *node = &forest->nodes[at];
                if ((next = child(forest, node, cells[node->column], true)) == at)
                    break;
                double *credit = &credits[forest->columns[node->column].input * rows + row];
                const double *before = &forest->values[at * forest->width];
                const double *after = &forest->values[next * forest->width];
                for (int64_t place = 0; place < forest->width; place++)
                    *credit += (after[place] - before[place]) * own[place];
            }
        }
    }
    free(cells);
    return true;
}
