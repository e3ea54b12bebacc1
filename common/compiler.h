/* Hints to the compiler, for the library. */
#pragma once

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define UNUSED __attribute__((unused))

/* For a variable that the hot path shares between files. Without it, each use first loads the address. */
#define HIDDEN __attribute__((visibility("hidden")))
