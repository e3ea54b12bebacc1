/* Hooks that record nothing. Each undoes a way in which the library's presence would show. */
#include "preload/interpose/hook.h"
#include "preload/interpose/inherited.h"
#include "preload/interpose/rebind.h"
#include "preload/observe/heartbeat.h"

#include <linux/sched.h>

/* Hooks must forget the closed library's functions, since another library may be loaded at its addresses. */
LIBC_HOOK(int, dlclose, (void *handle), (handle)) {
    inherited_close_begins();
    int result = real(handle);
    inherited_close_ends();
    rebind_forget_unloaded();
    return result;
}

/* The kernel refuses these to a process with a second thread. A container runtime that was started as a
 * rank may have our heartbeat thread after a mere name lookup. */
LIBC_HOOK(int, unshare, (int flags), (flags)) {
    bool paused = flags & (CLONE_NEWUSER | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM) && heartbeat_pause();
    int result = real(flags);
    if (paused)
        heartbeat_resume();
    return result;
}

LIBC_HOOK(int, setns, (int fd, int type), (fd, type)) {
    enum { NEW_TIME = 0x80 };
    bool paused = (!type || type & (CLONE_NEWUSER | CLONE_NEWNS | NEW_TIME)) && heartbeat_pause();
    int result = real(fd, type);
    if (paused)
        heartbeat_resume();
    return result;
}

/* A program that links AddressSanitizer's shared runtime refuses to start behind a preloaded library.
 * The program's own definition of this, and ASAN_OPTIONS, take precedence. */
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}

/* ThreadSanitizer sees our calls of memcpy, but not the atomics that order them. */
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void) {
    return "race:libranktrace.so\n";
}
