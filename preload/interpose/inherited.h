/* The objects that a forked child inherited, which it visits without the loader's lock.
 *
 * glibc does not free the lock of dl_iterate_phdr in a child. A fork during another thread's visit, as C++
 * exceptions and profilers make, leaves it held for good. The job's own child may never take it, so we must
 * not either. The loader changes its list only under that lock. So while the list is as it was inherited the
 * lock is not needed, and once the list has changed the lock is known to work. */
#pragma once

#include "preload/interpose/object.h"

/* For each object of a visit under the loader's lock: the list does not say where its segments are. */
void inherited_remember(const struct object *object);

/* For a forked child, before it has a second thread. */
void inherited_after_fork(void);

/* As objects_each. False, with nothing visited, if this is no forked child or the list has changed. An object
 * that the parent never visited may lack its segments. */
bool inherited_each(object_visitor *visit, void *context);

/* Around dlclose, which may unmap an object before the list shows it. */
void inherited_close_begins(void);
void inherited_close_ends(void);
