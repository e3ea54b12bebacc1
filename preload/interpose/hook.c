#include "preload/interpose/hook.h"

#include "preload/interpose/objects.h"
#include "preload/interpose/rebind.h"

#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

void *hook_resolve(struct hook *hook) {
    int saved_errno = errno;
    if (hook->route == HOOK_GPU_EXPORTED)
        rebind_new_objects();
    void *real = objects_find_next(hook->name);
    if (!real) {
        dprintf(STDERR_FILENO, "%s: symbol lookup error: undefined symbol: %s\n", program_invocation_name,
                hook->name);
        syscall(SYS_exit_group, 127);
    }
    hook->real[0] = real;
    errno = saved_errno;
    return real;
}

void hooks_resolve_libc(void) {
    for (struct hook *const *row = __start_hooks; row < __stop_hooks; row++)
        if ((*row)->route == HOOK_LIBC || (*row)->route == HOOK_IN_NCCL)
            (*row)->real[0] = objects_find_next((*row)->name);
}
