/* Finds, counts and weighs a vocabulary's terms in texts. `scoring/text.py` prepares the texts.
 *
 * A text is UTF-8, and a term is a run of its units: characters, or else tokens. Each token is
 * followed by TOKEN_END, which UTF-8 never uses, and which stands for a space in a term.
 */

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

enum { TOKEN_END = 0xFF, NO_TERM = -1 };
enum { NO_NORM, L1, L2 };

typedef struct {
    uint32_t hash;
    int32_t term;
} Slot;

typedef struct {
    const uint8_t *spellings; /* The terms, end to end. An empty one is never found. */
    const uint32_t *bounds;   /* (terms + 1,), where each starts in `spellings`. */
    Slot *slots;              /* A hash table with linear probing, which is at most half full. */
    const double *idf;        /* (terms,), or null */
    const double *scale;      /* (terms,), or null */
    int64_t term_count;
    int64_t slot_bits;
    int64_t by_tokens;
    int64_t shortest; /* In units. */
    int64_t longest;
    int64_t binary;
    int64_t sublinear;
    int64_t norm;
} Vocabulary;

typedef struct {
    const double *by_term; /* (terms, outputs) */
    int64_t outputs;
} Weights;

/* A place where a term occurs, as a range of the text's units. */
typedef struct {
    int64_t term, start, end;
} Span;

static inline uint8_t spelt(uint8_t byte) { return byte == TOKEN_END ? ' ' : byte; }

static inline uint64_t extended(uint64_t hash, uint8_t byte) {
    return (hash + spelt(byte) + 1) * 0x9E3779B97F4A7C15;
}

/* The slot that holds these bytes' term, or else the free one where it would go. */
static inline Slot *slot_of(const Vocabulary *vocabulary, uint64_t hash, const uint8_t *bytes,
                            int64_t size) {
    uint64_t last = ((uint64_t)1 << vocabulary->slot_bits) - 1;
    for (uint64_t at = hash >> (64 - vocabulary->slot_bits);; at = (at + 1) & last) {
        Slot *slot = &vocabulary->slots[at];
        if (slot->term == NO_TERM)
            return slot;
        const uint32_t *bounds = &vocabulary->bounds[slot->term];
        if (slot->hash != (uint32_t)hash || bounds[1] - bounds[0] != size)
            continue;
        int64_t same = 0;
        while (same < size && vocabulary->spellings[bounds[0] + same] == spelt(bytes[same]))
            same++;
        if (same == size)
            return slot;
    }
}

/* Enters each term in `slots`, all of which start free. */
void index_terms(const Vocabulary *vocabulary) {
    for (int32_t term = 0; term < vocabulary->term_count; term++) {
        const uint8_t *bytes = &vocabulary->spellings[vocabulary->bounds[term]];
        int64_t size = vocabulary->bounds[term + 1] - vocabulary->bounds[term];
        uint64_t hash = 0;
        for (int64_t at = 0; at < size; at++)
            hash = extended(hash, bytes[at]);
        *slot_of(vocabulary, hash, bytes, size) = (Slot){(uint32_t)hash, term};
    }
}

/* Where the unit that starts at `at` ends. */
static inline const uint8_t *unit_end(const Vocabulary *vocabulary, const uint8_t *at,
                                      const uint8_t *end) {
    do
        at++;
    while (at < end && (vocabulary->by_tokens ? at[-1] != TOKEN_END : (*at & 0xC0) == 0x80));
    return at;
}

/* Writes each occurrence to `terms` or, if that is null, to `spans`. Returns how many there are. */
static inline int64_t search(const Vocabulary *vocabulary, const uint8_t *text, int64_t size,
                             int32_t *terms, Span *spans) {
    const uint8_t *end = text + size;
    int64_t found = 0;
    for (int64_t unit = 0; text < end; unit++, text = unit_end(vocabulary, text, end)) {
        const uint8_t *at = text;
        uint64_t hash = 0;
        for (int64_t units = 1; units <= vocabulary->longest && at < end; units++) {
            for (const uint8_t *next = unit_end(vocabulary, at, end); at < next; at++)
                hash = extended(hash, *at);
            if (units < vocabulary->shortest)
                continue;
            int32_t term = slot_of(vocabulary, hash, text, at - text)->term;
            if (term == NO_TERM)
                continue;
            if (terms)
                terms[found] = term;
            else if (spans)
                spans[found] = (Span){term, unit, unit + units};
            found++;
        }
    }
    return found;
}

/* Returns how many occurrences a text has and, unless `spans` is null, writes them there. */
int64_t find_terms(const Vocabulary *vocabulary, const uint8_t *text, int64_t size, Span *spans) {
    return search(vocabulary, text, size, NULL, spans);
}

/* A radix sort, back and forth between `terms` and `spare`. Returns the one that ends in order. */
static int32_t *sorted(int32_t *terms, int32_t *spare, int64_t count, int64_t largest) {
    for (int shift = 0; largest >> shift; shift += 8) {
        int64_t starts[256 + 1] = {0};
        for (int64_t at = 0; at < count; at++)
            starts[(terms[at] >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t at = 0; at < count; at++)
            spare[starts[terms[at] >> shift & 255]++] = terms[at];
        int32_t *done = spare;
        spare = terms;
        terms = done;
    }
    return terms;
}

/* Turns counts into values, by scikit-learn's operations in scikit-learn's order. */
static void weigh(const Vocabulary *vocabulary, const int64_t *terms, double *values,
                  int64_t count) {
    double norm = 0;
    for (int64_t at = 0; at < count; at++) {
        double value = vocabulary->binary ? 1 : values[at];
        if (vocabulary->sublinear && value > 1)
            value = log(value) + 1;
        values[at] = value = vocabulary->idf ? value * vocabulary->idf[terms[at]] : value;
        norm += vocabulary->norm == L2 ? value * value : fabs(value);
    }
    norm = vocabulary->norm == NO_NORM || norm == 0 ? 1 : vocabulary->norm == L2 ? sqrt(norm) : norm;
    for (int64_t at = 0; at < count; at++)
        values[at] = values[at] / norm * (vocabulary->scale ? vocabulary->scale[terms[at]] : 1);
}

/* Writes a text's distinct terms, in order, and their values. Returns how many, or -1 if memory ran
 * out. */
int64_t count_text(const Vocabulary *vocabulary, const uint8_t *text, int64_t size, int64_t *terms,
                   double *values) {
    int64_t most = size * (vocabulary->longest - vocabulary->shortest + 1);
    int32_t *found = malloc(2 * sizeof(int32_t) * most + 1);
    if (!found)
        return -1;
    int64_t count = search(vocabulary, text, size, found, NULL), distinct = 0;
    const int32_t *ordered = sorted(found, found + count, count, vocabulary->term_count - 1);
    for (int64_t at = 0, run = 0; at < count; at++) {
        bool is_new = at == 0 || ordered[at] != ordered[at - 1];
        distinct += is_new;
        run = is_new ? 1 : run + 1;
        terms[distinct - 1] = ordered[at];
        values[distinct - 1] = run;
    }
    free(found);
    weigh(vocabulary, terms, values, distinct);
    return distinct;
}

/* The same for texts that lie end to end. `counts` gets each one's number of distinct terms. */
bool count_texts(const Vocabulary *vocabulary, const uint8_t *texts, const int64_t *sizes,
                 int64_t rows, int64_t *terms, double *values, int64_t *counts) {
    for (int64_t row = 0; row < rows; row++) {
        if ((counts[row] = count_text(vocabulary, texts, sizes[row], terms, values)) < 0)
            return false;
        texts += sizes[row];
        terms += counts[row];
        values += counts[row];
    }
    return true;
}

/* Adds to `sums` (rows, outputs) each value times its term's weights, in the order of the terms.
 * With null `rows`, all are of one row. */
void dot_terms(const Weights *weights, const int64_t *rows, const int64_t *terms,
               const double *values, int64_t count, double *restrict sums) {
    int64_t outputs = weights->outputs;
    for (int64_t at = 0; at < count; at++) {
        double *sum = rows ? &sums[rows[at] * outputs] : sums;
        for (int64_t output = 0; output < outputs; output++)
            sum[output] += weights->by_term[terms[at] * outputs + output] * values[at];
    }
}
