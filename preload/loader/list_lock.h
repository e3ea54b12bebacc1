/* The lock that dl_iterate_phdr takes. glibc does not free it in a forked child, so a fork during another
 * thread's visit, as C++ exceptions and profilers make, leaves it held for good. The job's child may never
 * need it, but the library does. */
#ifndef PRELOAD_LOADER_LIST_LOCK_H
#define PRELOAD_LOADER_LIST_LOCK_H

#include <link.h>
#include <stdbool.h>

/* Finds the lock by watching which of the loader's mutexes our own visits take. */
void list_lock_find(void);

/* For a forked child, before it has a second thread. Does nothing if the lock was not found. */
void list_lock_free(void);

/* Whether the object was unmapped, and not yet unlisted, by a dlclose that the fork interrupted. */
bool list_lock_is_stale(const struct dl_phdr_info *object);

#endif
