#include "decoder/base/callbacks.h"

#include <stdlib.h>

struct callbacks callbacks;

void progress(const char *what, size_t done, size_t total) {
    if (callbacks.progress)
        callbacks.progress(what, done, total);
}

void fatal(enum fatal_error error, size_t bytes) {
    if (callbacks.fatal)
        callbacks.fatal(error, bytes);
    abort();
}
