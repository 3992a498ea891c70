/* Looks up crosses of inputs in tables. `scoring/trees.py` defines them, and checks each index. */

#include "forest.h"

enum { CROSS_LANES = 8 };

static const uint64_t MULTIPLIER = 0x4906ba494954cb65;

typedef struct {
    int64_t input;
    double low; /* NaN if the input counts as a whole number. */
    double high;
} Part;

typedef struct {
    const Part *parts;
    const uint64_t *keys;  /* In rising order. */
    const double *values;  /* (keys + 1, width). The last row is for any other key. */
    const int32_t *firsts; /* For each bucket of keys, by their high bits, where a search starts. */
    int64_t bucket_count;
    int64_t reach; /* So many keys from there hold the whole bucket. */
    int64_t part_count;
    int64_t key_count;
    int64_t width;
} Cross;

/* Looks up the first few rows of `inputs` (inputs, rows), whose searches overlap. */
SPECIALIZED void look_up(const Cross *cross, const double *inputs, int64_t rows,
                         double *restrict found, int lanes) {
    uint64_t keys[CROSS_LANES] = {0};
    for (const Part *part = cross->parts; part < cross->parts + cross->part_count; part++) {
        const double *x = &inputs[part->input * rows];
        UNROLLED for (int lane = 0; lane < lanes; lane++) {
            int64_t term = !isnan(part->low) ? (part->low < x[lane]) & (x[lane] <= part->high)
                           : x[lane] >= INT32_MIN && x[lane] <= INT32_MAX ? (int64_t)x[lane]
                                                                          : 0;
            keys[lane] = MULTIPLIER * (keys[lane] + MULTIPLIER * (uint64_t)term);
        }
    }
    int64_t at[CROSS_LANES];
    UNROLLED for (int lane = 0; lane < lanes; lane++)
        at[lane] = cross->firsts[(keys[lane] >> 32) * cross->bucket_count >> 32];
    for (int64_t left = cross->reach; left > 1; left -= left / 2)
        UNROLLED for (int lane = 0; lane < lanes; lane++)
            at[lane] += left / 2 & -(int64_t)(cross->keys[at[lane] + left / 2] <= keys[lane]);
    for (int lane = 0; lane < lanes; lane++) {
        int64_t is_other = !cross->key_count || cross->keys[at[lane]] != keys[lane];
        at[lane] = (at[lane] + ((cross->key_count - at[lane]) & -is_other)) * cross->width;
    }
    for (int64_t place = 0; place < cross->width; place++)
        UNROLLED for (int lane = 0; lane < lanes; lane++)
            found[place * rows + lane] = cross->values[at[lane] + place];
}

/* `matrix` is (inputs + the crosses' widths, rows). This fills in what follows the inputs. */
void look_up_crosses(const Cross *crosses, int64_t count, double *matrix, int64_t inputs,
                     int64_t rows) {
    double *found = &matrix[inputs * rows];
    for (const Cross *cross = crosses; cross < crosses + count; cross++) {
        int64_t row = 0;
        for (; row + CROSS_LANES <= rows; row += CROSS_LANES)
            look_up(cross, &matrix[row], rows, &found[row], CROSS_LANES);
        for (; row < rows; row++)
            look_up(cross, &matrix[row], rows, &found[row], 1);
        found += cross->width * rows;
    }
}
