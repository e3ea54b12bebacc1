/* Moves what a dead process left in its ring to the end of its trace file.
 *
 * Uses no malloc, so a hook may call it. A kill at any point loses and repeats nothing. */
#pragma once

#include "common/files.h"
#include "common/format.h"

struct dead_ring {
    int fd; /* open for writing, and locked so that no other process folds it too */
    const char *folder, *path;
    const struct ring_page *page;
};

/* How to reach this job's trace folder, and those of other jobs. A stall of theirs must not count as one of
 * ours. */
struct folder_access {
    const char *own_directory;
    file_runner *own, *other;
};

/* Removes the ring and returns 0. After a failure the ring stays, cut down to what it holds, and readers find
 * it there. -ETIMEDOUT leaks the memory that the stalled task may yet use. */
int fold_ring(const struct dead_ring *ring, const struct folder_access *access);
