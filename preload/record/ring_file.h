/* Finds the ring a home that outlives the process. */
#ifndef PRELOAD_RECORD_RING_FILE_H
#define PRELOAD_RECORD_RING_FILE_H

#include "common/format.h"

#include <stddef.h>

enum { RING_PATH_BYTES = 4096 + 128 };

/* Maps `bytes` of zeros from a new file and stores its path. On failure returns NULL with errno set,
 * and `path` names the file that could not be made. */
void *ring_file_map(const struct identity *identity, size_t bytes, char path[RING_PATH_BYTES]);

#endif
