/* Looks up crosses of inputs in tables. `scoring/trees.py` defines them, and checks each index. */

#include <stdint.h>

static const uint64_t MULTIPLIER = 0x4906ba494954cb65;

typedef struct {
    int64_t input;
    double low; /* NaN if the input counts as a whole number. */
    double high;
} Part;

typedef struct {
    const Part *parts;
    const int64_t *keys;  /* In rising order. */
    const double *values; /* (keys + 1, width). The last row is for any other key. */
    int64_t part_count;
    int64_t key_count;
    int64_t width;
} Cross;

static int64_t key_of(const Cross *cross, const double *inputs, int64_t rows) {
    uint64_t key = 0;
    for (const Part *part = cross->parts; part < cross->parts + cross->part_count; part++) {
        double x = inputs[part->input * rows];
        int64_t whole = x >= INT32_MIN && x <= INT32_MAX ? (int64_t)x : 0;
        int64_t term = part->low != part->low ? whole : (part->low < x) & (x <= part->high);
        key = MULTIPLIER * (key + MULTIPLIER * (uint64_t)term);
    }
    return (int64_t)key;
}

/* A binary search with no branch on the keys, so that the processor can overlap several. */
static int64_t row_of(const Cross *cross, int64_t key) {
    int64_t at = 0;
    for (int64_t left = cross->key_count; left > 1; left -= left / 2)
        at += left / 2 & -(int64_t)(cross->keys[at + left / 2] <= key);
    return cross->key_count && cross->keys[at] == key ? at : cross->key_count;
}

/* `matrix` is (inputs + the crosses' widths, rows). This fills in what follows the inputs. */
void look_up_crosses(const Cross *crosses, int64_t count, double *matrix, int64_t inputs,
                     int64_t rows) {
    double *found = &matrix[inputs * rows];
    for (const Cross *cross = crosses; cross < crosses + count; cross++) {
        for (int64_t row = 0; row < rows; row++) {
            int64_t at = row_of(cross, key_of(cross, &matrix[row], rows));
            for (int64_t place = 0; place < cross->width; place++)
                found[place * rows + row] = cross->values[at * cross->width + place];
        }
        found += cross->width * rows;
    }
}
