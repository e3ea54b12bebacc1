/* How the layers below cli/ tell of progress and give up, without printing or exiting themselves. */
#pragma once

#include <stddef.h>

enum fatal_error {
    FATAL_NO_MEMORY,  /* `bytes` were asked for; 0 if that is not known */
    FATAL_OVER_LIMIT, /* `bytes` is the limit on memory */
    FATAL_NO_ENTROPY, /* errno says why */
};

/* The program sets these before it starts threads. Either may be NULL. */
extern struct callbacks {
    void (*progress)(const char *what, size_t done, size_t total);
    void (*fatal)(enum fatal_error error, size_t bytes); /* on any thread; must not allocate or return */
} callbacks;

/* `what` is like "reading traces". The work is over when `done` reaches `total`. */
void progress(const char *what, size_t done, size_t total);

/* Aborts if there is no callback. */
_Noreturn void fatal(enum fatal_error error, size_t bytes);
