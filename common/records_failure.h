/* The record kinds of crashes, errors and their surroundings: ids 120 to 159. records.h explains the columns. */
#ifndef COMMON_RECORDS_FAILURE_H
#define COMMON_RECORDS_FAILURE_H

/* clang-format off */
#define FAILURE_SHAPES(X) \
    X(signal,      number, code, address, sender, python_site, native_site, flags)

#define FAILURE_KINDS(X) \
    X(120, FATAL_SIGNAL,      "fatal-signal",            signal,     0,                  0, 1,     "file")
/* clang-format on */

#endif
