/* The memory that one call works in. It is static, since signal handlers have neither malloc nor much
 * stack, and only the pages that get used become resident. */
#pragma once

#include "preload/unwind/memory.h"
#include "preload/unwind/modules.h"
#include "preload/unwind/name_cache.h"

#include <stdatomic.h>

struct workspace {
    _Atomic pid_t owner;      /* the process whose thread holds it, or 0 */
    atomic_bool in_libunwind; /* so one of libunwind's mutexes may be held */
    int sleeps_left;          /* how many more times this call will sleep while a fork is under way */
    struct memory memory;
    struct modules modules;
    struct names names;
};

/* NULL if all are in use. Never waits. */
struct workspace *workspace_claim(void);
void workspace_release(struct workspace *workspace);

/* libunwind takes mutexes that a forked child would inherit. From this call on, fork and the code between
 * workspace_enter and workspace_leave keep out of each other's way, for a bounded time. */
bool workspace_guard_forks(void);

/* False in a child that may have inherited such a mutex all the same, as from a raw clone. */
bool workspace_enter(struct workspace *workspace);
void workspace_leave(struct workspace *workspace);
