/* Calls that report where they were made. */
#ifndef RANKTRACE_TESTS_NATIVE_LINES_H
#define RANKTRACE_TESTS_NATIVE_LINES_H

#include <stdint.h>

#define LINES_BUILD_ID "00112233445566778899aabbccddeeff00112233"

struct site {
    uintptr_t pc; /* the return address minus one */
    const char *file;
    int line;
};

struct sites {
    struct site exported, inlined, local, mangled;
};

void lines_run(struct sites *sites);

#endif
