/* Finds a row's leaves in small trees without walking them. `scoring/masks.py` makes the masks,
 * and vouches for every index.
 *
 * A tree's leaves are the bits of a word, from left to right. A node at which the row would turn
 * right rules out the leaves on its left, whether or not the row gets there, and the row's leaf is
 * the first that remains. No step waits on another, as those of a walk do.
 */

#include "forest.h"

enum { RUN = 16 }; /* So many trees' words fit the processor's registers. */

/* What one bin of one column rules out: a table, with a word for each tree, and some masks more. */
typedef struct {
    int32_t table; /* -1 if there is none. */
    int32_t first_mask;
    int32_t last_mask; /* One past it. */
} Ruling;

struct Masks {
    const int64_t *first_ruling; /* (columns,) */
    const Ruling *rulings;
    const uint64_t *tables; /* (tables, words) */
    const uint64_t *masks;
    const int32_t *owners;     /* Each mask's tree. */
    const int32_t *first_leaf; /* (trees,) */
    const double *leaves;      /* (leaves, width) */
    const int64_t *starts;     /* (groups + 1,). A group's trees add to the same outputs. */
    int64_t column_count;
    int64_t words; /* The number of trees, rounded up to a multiple of RUN. */
    int64_t groups;
    int64_t width;
    int64_t float32;
};

/* How many words `add_masked` needs to work in. */
int64_t masks_room(const Masks *masks) { return masks->words + masks->column_count; }

static void rule_out(const Masks *masks, const Bin *bins, uint64_t *restrict left) {
    uint64_t *tables = &left[masks->words];
    int64_t count = 0;
    for (int64_t column = 0; column < masks->column_count; column++) {
        int64_t table = masks->rulings[masks->first_ruling[column] + bins[column]].table;
        tables[count] = table * masks->words;
        count += table >= 0;
    }
    for (int64_t first = 0; first < masks->words; first += RUN) {
        uint64_t words[RUN];
        for (int at = 0; at < RUN; at++)
            words[at] = UINT64_MAX;
        for (int64_t table = 0; table < count; table++)
            for (int at = 0; at < RUN; at++)
                words[at] &= masks->tables[tables[table] + first + at];
        for (int at = 0; at < RUN; at++)
            left[first + at] = words[at];
    }
    for (int64_t column = 0; column < masks->column_count; column++) {
        Ruling ruling = masks->rulings[masks->first_ruling[column] + bins[column]];
        for (int64_t at = ruling.first_mask; at < ruling.last_mask; at++)
            left[masks->owners[at]] &= masks->masks[at];
    }
}

static inline double leaf(const Masks *masks, const uint64_t *left, int64_t tree, int64_t place) {
    int64_t at = masks->first_leaf[tree] + __builtin_ctzll(left[tree]);
    return masks->leaves[at * masks->width + place];
}

/* Adds all trees, in their order, to one row whose sums are `rows` apart. */
void add_masked(const Masks *masks, const Bin *bins, uint64_t *room, double *sums,
                int64_t rows) {
    rule_out(masks, bins, room);
    for (int64_t group = 0; group < masks->groups; group++) {
        int64_t first = masks->starts[group], last = masks->starts[group + 1];
        for (int64_t place = 0; place < masks->width; place++, sums += rows) {
            if (masks->float32) {
                float sum = *sums;
                for (int64_t tree = first; tree < last; tree++)
                    sum += (float)leaf(masks, room, tree, place);
                *sums = sum;
            } else {
                double sum = *sums;
                for (int64_t tree = first; tree < last; tree++)
                    sum += leaf(masks, room, tree, place);
                *sums = sum;
            }
        }
    }
}
