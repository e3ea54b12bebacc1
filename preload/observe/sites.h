/* Call sites. A stack is recorded once, with its names, and known by a small number from then on.
 * 0 means no site: there were no frames, or the table is full. All functions preserve errno. */
#ifndef PRELOAD_OBSERVE_SITES_H
#define PRELOAD_OBSERVE_SITES_H

#include "common/python/python.h"

/* Looks for a Python interpreter. Until then, sites are native. */
void sites_open(void);

/* NULL without an interpreter that we can read. */
const struct python *sites_python(void);

/* The calling thread's Python stack if it has one, else the native caller. */
int64_t site_here(const void *caller);

int64_t site_of_python(const struct python_frame *frames, size_t count);
int64_t site_of_native(const uintptr_t *pcs, size_t count);

#endif
