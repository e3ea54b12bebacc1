/* Finds the ring a home that outlives the process. */
#ifndef PRELOAD_RECORD_RING_FILE_H
#define PRELOAD_RECORD_RING_FILE_H

#include "common/format.h"

#include <stdbool.h>
#include <stddef.h>

struct ring_file {
    char path[4096 + 128]; /* after a failure, of the file that could not be made */
    bool is_temporary;     /* only the trace file can lead a reader to it */
    int error;
};

/* Maps `bytes` of zeros from a new file, or returns NULL. `file` must not be on a stack. */
void *ring_file_map(struct ring_file *file, const struct identity *identity, size_t bytes);

#endif
