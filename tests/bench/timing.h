/* What the benchmark's C programs share. Each prints one JSON object. */
#ifndef TESTS_BENCH_TIMING_H
#define TESTS_BENCH_TIMING_H

#include "common/clock.h"

#include <err.h>
#include <stdlib.h>

static inline int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts the values. */
static inline double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

static inline int count_argument(const char *text, int most) {
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > most)
        errx(2, "'%s' is not a number from 1 to %d", text, most);
    return (int)count;
}

#endif
