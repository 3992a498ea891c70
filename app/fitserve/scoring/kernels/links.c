/* The links in float32, by XGBoost's operations. NumPy's own float32 `exp` has other last bits. */

#include <math.h>
#include <stdint.h>

enum { EXP, LOGISTIC, SOFTMAX };

static void softmax(const double *raw, int64_t size, double *answers) {
    float top = raw[0];
    double total = 0;
    for (int64_t at = 1; at < size; at++)
        top = fmaxf(top, raw[at]);
    for (int64_t at = 0; at < size; at++)
        total += answers[at] = expf((float)raw[at] - top);
    for (int64_t at = 0; at < size; at++)
        answers[at] = (float)answers[at] / (float)total;
}

/* From `raw` (rows, size) to `answers`. Only a softmax has a size above 1. */
void float32_link(int64_t link, const double *raw, int64_t rows, int64_t size, double *answers) {
    for (int64_t row = 0; row < rows; row++) {
        if (link == SOFTMAX) {
            softmax(&raw[row * size], size, &answers[row * size]);
        } else if (link == EXP) {
            answers[row] = expf(raw[row]);
        } else {
            float second = isfinite(raw[row]) ? 1 / (1 + expf(-raw[row])) : NAN;
            answers[2 * row] = 1 - second;
            answers[2 * row + 1] = second;
        }
    }
}
