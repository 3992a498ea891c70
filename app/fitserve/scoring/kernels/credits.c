/* Credits trees' outputs to their inputs: by the path that a row takes, or by exact SHAP values.
 *
 * For those, an unknown input sends a row both ways, by the nodes' covers.
 * On the path to a leaf, each player has `z`, the share of the cover that its splits let through,
 * and `o`, which is 1 if they let the row through and otherwise 0. Its factor is (1 - t) z + t o.
 * From that leaf a player gets the integral, for t from 0 to 1, of the leaf's value times (o - z)
 * times the other players' factors. That is a polynomial, so Gauss's rule gives it exactly.
 *
 * The factors are multiplied on the way down, and the leaves are added on the way up. Each step
 * credits what it changes in (o - z) / factor. So a node costs one pass over the rule's points.
 */

#include "forest.h"

enum { ROWS = 32 };
/* A player's `o` before a step plus that after it. */
enum { BARRED_EARLIER, BARRED_HERE, THROUGH, CASES };

/* The values at two of the rule's points. */
typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));

typedef struct {
    const double *shares;   /* (nodes,), of its parent's cover. */
    const int64_t *players; /* (columns,). Columns of one player are known or unknown together. */
    const Pair *points;
    const Pair *weights;
    int64_t pairs;
    int64_t depth; /* Of the deepest tree. */
} Game;

/* A node on the way down, with the step that led to it. */
typedef struct {
    int64_t node;
    int64_t visited; /* How many of its children. */
    int64_t player;
    double z;
    uint8_t cases[ROWS];
    Pair *gains;    /* (CASES, pairs), the change in (o - z) / factor. */
    Pair *products; /* (rows, pairs), of the rule's weight and all factors. */
    Pair *sums;     /* (rows, pairs), of the leaves below times their products. */
} Step;

/* Some rows that weigh the same trees. */
typedef struct {
    int count;
    int64_t places[ROWS]; /* In the batch. */
    const double *weights[ROWS];
    Bin *bins;       /* (rows, columns) */
    double *credits; /* (rows, columns) */
} Rows;

/* Credits each split on a row's path with what it changes in the value. The rows step together. */
SPECIALIZED void credit_paths(const Forest *forest, const Rows *rows, Tree tree, int64_t width) {
    struct {
        int32_t row, node;
    } moving[ROWS];
    for (int row = 0; row < rows->count; row++)
        moving[row].row = row, moving[row].node = tree.root;
    for (int count = rows->count, kept; count > 0; count = kept) {
        /* No address of a store may wait on a load, or some processors hold up all later loads. */
        int64_t cells[ROWS];
        int32_t nexts[ROWS];
        double changes[ROWS];
        bool goes_on[ROWS];
        for (int at = 0; at < count; at++) {
            const Node *node = &forest->nodes[moving[at].node];
            cells[at] = moving[at].row * forest->column_count + node->column;
            int64_t next = nexts[at] = child(forest, node, rows->bins[cells[at]]);
            const double *before = &forest->values[moving[at].node * width];
            const double *after = &forest->values[next * width];
            double change = 0;
            for (int64_t place = 0; place < width; place++)
                change += (after[place] - before[place]) * rows->weights[moving[at].row][place];
            changes[at] = change;
            goes_on[at] = forest->nodes[next].left != next;
        }
        kept = 0;
        for (int at = 0; at < count; at++) {
            rows->credits[cells[at]] += changes[at];
            moving[kept].row = moving[at].row, moving[kept].node = nexts[at];
            kept += goes_on[at];
        }
    }
}

/* Fills in the step after `from`, to its next child. */
static void go_down(const Forest *forest, const Game *game, const Rows *rows, const Step *root,
                    Step *from) {
    const Node *node = &forest->nodes[from->node];
    const Step *last = from;
    Step *step = from + 1;
    int64_t pairs = game->pairs;
    Pair *changes = root->gains; /* In the factor, by case. No step leads to the root. */
    step->node = node->left + from->visited++;
    step->visited = 0;
    step->player = game->players[node->column];
    while (last > root && last->player != step->player)
        last--;
    double share = game->shares[step->node], z = step->z = last->z * share;
    for (int64_t at = 0; at < pairs; at++) {
        Pair t = game->points[at], over_last = 1 / ((1 - t) * last->z + t);
        Pair factor = (1 - t) * z + t, credited = (1 - last->z) * over_last;
        changes[BARRED_EARLIER * pairs + at] = (Pair){share, share};
        changes[BARRED_HERE * pairs + at] = (1 - t) * z * over_last;
        changes[THROUGH * pairs + at] = factor * over_last;
        step->gains[BARRED_HERE * pairs + at] = -1 / (1 - t) - credited;
        step->gains[THROUGH * pairs + at] = (1 - z) / factor - credited;
    }
    uint8_t cases[ROWS];
    for (int row = 0; row < rows->count; row++) {
        Bin bin = rows->bins[row * forest->column_count + node->column];
        cases[row] = (last->cases[row] == THROUGH) * (1 + (child(forest, node, bin) == step->node));
    }
    for (int row = 0; row < rows->count; row++) {
        const Pair *change = &changes[(step->cases[row] = cases[row]) * pairs];
        const Pair *before = &from->products[row * pairs];
        Pair *products = &step->products[row * pairs];
        for (int64_t at = 0; at < pairs; at++)
            products[at] = before[at] * change[at];
    }
}

/* Credits a step whose subtree is done, and adds its sums to those of the step before. */
static void go_up(const Forest *forest, const Game *game, const Rows *rows, const Step *step) {
    double *credits = &rows->credits[forest->nodes[step[-1].node].column];
    const double *leaf = &forest->values[step->node * forest->width];
    int64_t pairs = game->pairs;
    if (step[-1].visited == 1)
        memset(step[-1].sums, 0, sizeof(Pair) * pairs * rows->count);
    for (int row = 0; row < rows->count; row++) {
        double value = step->visited ? 1 : 0;
        for (int64_t place = 0; !step->visited && place < forest->width; place++)
            value += leaf[place] * rows->weights[row][place];
        const Pair *below = &(step->visited ? step->sums : step->products)[row * pairs];
        const Pair *gains = &step->gains[step->cases[row] * pairs];
        Pair credit = {0}, *sums = &step[-1].sums[row * pairs];
        for (int64_t at = 0; at < pairs; at++) {
            Pair sum = below[at] * value;
            credit += sum * gains[at];
            sums[at] += sum;
        }
        credits[row * forest->column_count] += credit[0] + credit[1];
    }
}

static void credit_shap(const Forest *forest, const Game *game, const Rows *rows, Tree tree,
                        Step *root) {
    root->node = tree.root;
    root->visited = 0;
    for (Step *step = root;;) {
        if (forest->nodes[step->node].left != step->node && step->visited < 2)
            go_down(forest, game, rows, root, step++);
        else if (step > root)
            go_up(forest, game, rows, step--);
        else
            return;
    }
}

/* A step for each level, and their arrays, in one allocation. */
static Step *new_steps(const Game *game, int64_t rows) {
    int64_t pairs = game->pairs, levels = game->depth + 1, each = (CASES + 2 * rows) * pairs;
    Step *steps = calloc(levels, sizeof(Step) + sizeof(Pair) * each);
    if (!steps)
        return NULL;
    for (int64_t level = 0; level < levels; level++) {
        steps[level].gains = (Pair *)&steps[levels] + level * each;
        steps[level].products = &steps[level].gains[CASES * pairs];
        steps[level].sums = &steps[level].products[rows * pairs];
    }
    steps->z = 1;
    memset(steps->cases, THROUGH, ROWS);
    for (int64_t at = 0; at < rows * pairs; at++)
        steps->products[at] = game->weights[at % pairs];
    return steps;
}

/* Credits the trees from `first` to `last`, which add to the same outputs. */
static void credit_group(const Forest *forest, const Game *game, Step *steps, Rows *rows,
                         const Tree *first, const Tree *last, const double *inputs, int64_t count,
                         const double *weights, double *credits) {
    int64_t columns = forest->column_count;
    for (int64_t row = 0; row < count;) {
        for (rows->count = 0; row < count && rows->count < ROWS; row++) {
            const double *own = &weights[row * forest->outputs + first->output];
            if (forest->width == 1 && *own == 0)
                continue;
            find_all_bins(forest, &inputs[row], count, &rows->bins[rows->count * columns], 1);
            rows->weights[rows->count] = own;
            rows->places[rows->count++] = row;
        }
        memset(rows->credits, 0, sizeof(double) * rows->count * columns);
        for (const Tree *tree = first; rows->count && tree < last; tree++)
            if (game)
                credit_shap(forest, game, rows, *tree, steps);
            else if (forest->width == 1)
                credit_paths(forest, rows, *tree, 1);
            else
                credit_paths(forest, rows, *tree, forest->width);
        for (int64_t column = 0; column < columns; column++) {
            double *own = &credits[forest->columns[column].input * count];
            for (int at = 0; at < rows->count; at++)
                own[rows->places[at]] += rows->credits[at * columns + column];
        }
    }
}

/* Adds to `credits` (inputs, count) what each input adds to a row's outputs, times their `weights`
 * (count, outputs). With a `game`, those are SHAP values. False if memory ran out. */
bool explain_trees(const Forest *forest, const Game *game, const double *inputs, int64_t count,
                   const double *weights, double *credits) {
    int64_t most = least(ROWS, count + 1), cells = most * forest->column_count;
    Rows rows = {.bins = malloc(sizeof(Bin) * cells), .credits = malloc(sizeof(double) * cells)};
    Step *steps = game ? new_steps(game, most) : NULL;
    bool has_room = rows.bins && rows.credits && (steps || !game);
    const Tree *end = forest->trees + forest->tree_count;
    for (const Tree *first = forest->trees, *last = first; has_room && first < end; first = last) {
        while (last < end && last->output == first->output)
            last++;
        credit_group(forest, game, steps, &rows, first, last, inputs, count, weights, credits);
    }
    free(rows.bins);
    free(rows.credits);
    free(steps);
    return has_room;
}
