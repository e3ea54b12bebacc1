/* Corrects the GOT slots through which loaded objects call NCCL and CUDA:
 *   - a name that we do not export is pointed at its hook, if it exists;
 *   - a caller of a second copy of a library is pointed at that copy's entry;
 *   - a weak reference that only our export satisfied becomes NULL again;
 *   - NCCL's own calls of a few libc functions are pointed at their hooks. */
#pragma once

#include "preload/interpose/hook_table.h"

/* Cheap when nothing was loaded or unloaded since the last call. dlopen is not wrapped, as that would
 * change whose RPATH is searched; this runs at start-up, at each dlsym and before each communicator. */
void rebind_new_objects(void);

/* For a hook that has nothing more to learn: the objects that are loaded call `real` directly from now on. */
void rebind_past_hook(struct hook *hook, void *real);

/* Makes the hooks forget the functions of libraries that are no longer loaded. */
void rebind_forget_unloaded(void);
