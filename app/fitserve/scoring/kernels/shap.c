/* Exact SHAP values of trees, in which an unknown input sends a row both ways by the nodes' covers.
 *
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
    const int64_t *players; /* (columns,), the input that gets the credit. */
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
    Bin *bins; /* (rows, columns) */
    const double *weights[ROWS];
    double *credits[ROWS];
    int64_t apart; /* From one input's credit to the next one's. */
} Rows;

/* Fills in the step after `from`, to its next child. `changes` is room for (CASES, pairs). */
static void go_down(const Forest *forest, const Game *game, const Rows *rows, const Step *root,
                    Step *from, Pair *changes) {
    const Node *node = &forest->nodes[from->node];
    const Step *last = from;
    Step *step = from + 1;
    int64_t pairs = game->pairs;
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
        rows->credits[row][step->player * rows->apart] += credit[0] + credit[1];
    }
}

static void add_tree(const Forest *forest, const Game *game, const Rows *rows, Tree tree,
                     Step *root, Pair *changes) {
    root->node = tree.root;
    root->visited = 0;
    for (Step *step = root;;) {
        if (forest->nodes[step->node].left != step->node && step->visited < 2)
            go_down(forest, game, rows, root, step++, changes);
        else if (step > root)
            go_up(forest, game, rows, step--);
        else
            return;
    }
}

/* As `explain_trees`. */
bool shap_trees(const Forest *forest, const Game *game, const double *inputs, int64_t count,
                const double *weights, double *credits) {
    int64_t pairs = game->pairs, most = least(ROWS, count), each = (CASES + 2 * most) * pairs;
    Step *steps = malloc(sizeof(Step) * (game->depth + 1));
    Pair *room = calloc(each * (game->depth + 2), sizeof(Pair));
    Rows rows = {.bins = malloc(sizeof(Bin) * ROWS * forest->column_count), .apart = count};
    bool has_room = steps && room && rows.bins;
    for (int64_t level = 0; has_room && level <= game->depth; level++) {
        Pair *own = &room[(level + 1) * each], *products = &own[CASES * pairs];
        steps[level] = (Step){.z = 1, .gains = own, .products = products};
        steps[level].sums = &products[most * pairs];
        memset(steps[level].cases, THROUGH, ROWS);
    }
    for (int64_t at = 0; has_room && at < most * pairs; at++)
        steps->products[at] = game->weights[at % pairs];

    const Tree *end = forest->trees + forest->tree_count;
    for (const Tree *first = forest->trees, *last = first; has_room && first < end; first = last) {
        while (last < end && last->output == first->output)
            last++;
        for (int64_t row = 0; row < count;) {
            for (rows.count = 0; row < count && rows.count < ROWS; row++) {
                const double *own = &weights[row * forest->outputs + first->output];
                if (forest->width == 1 && *own == 0)
                    continue;
                Bin *bins = &rows.bins[rows.count * forest->column_count];
                find_all_bins(forest, &inputs[row], count, bins, 1);
                rows.weights[rows.count] = own;
                rows.credits[rows.count++] = &credits[row];
            }
            for (const Tree *tree = first; rows.count && tree < last; tree++)
                add_tree(forest, game, &rows, *tree, steps, room);
        }
    }
    free(steps);
    free(room);
    free(rows.bins);
    return has_room;
}
