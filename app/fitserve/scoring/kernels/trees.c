/* Scores decision trees, by walking them where `slices.c` and `masks.c` cannot be of use.
 *
 * A step down a tree waits on memory, and its direction cannot be predicted. So several walks
 * advance together, with no branch: many rows down one tree or, for a single row, many trees. Every
 * way adds a row's leaves in the order of the trees, so its answer has the same bits.
 */

#include "forest.h"

enum { TREE_LANES = 128 };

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
            find_all_bins(forest, &inputs[first + row], rows, &bins[row * columns], LANES);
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

/* The same for any number of rows, one at a time. */
static bool score_rows(const Forest *forest, const double *inputs, int64_t rows, int64_t count,
                       double *sums) {
    int64_t words = forest->masks ? masks_room(forest->masks) : 0;
    uint64_t *room = malloc(sizeof(uint64_t) * words + sizeof(Bin) * forest->column_count);
    if (!room)
        return false;
    Bin *bins = (Bin *)&room[words];
    for (int64_t row = 0; row < count; row++) {
        find_all_bins(forest, &inputs[row], rows, bins, 1);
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
    int64_t done = forest->slices ? add_sliced(forest, inputs, rows, sums) : 0;
    if (done < 0)
        return false;
    int64_t walked = forest->masks ? 0 : (rows - done) / LANES * LANES;
    if (walked && !score_walked(forest, &inputs[done], rows, walked, &sums[done]))
        return false;
    done += walked;
    if (!score_rows(forest, &inputs[done], rows, rows - done, &sums[done]))
        return false;
    for (int64_t at = 0; at < forest->outputs * rows; at++)
        sums[at] /= forest->divisor;
    return true;
}
