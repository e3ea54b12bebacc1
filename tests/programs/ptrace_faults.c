/* Preloaded into `ranktrace attach`. With DIE_BEFORE set to a request's number, it is killed as it is about
 * to make that request. Without, ptrace is refused, as an old container's filter does. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

long ptrace(int request, pid_t pid, void *address, void *data);

long ptrace(int request, pid_t pid, void *address, void *data) {
    const char *fatal = getenv("DIE_BEFORE");
    if (!fatal)
        return errno = EPERM, -1;
    if (request == strtol(fatal, NULL, 10))
        raise(SIGKILL);
    return syscall(SYS_ptrace, request, pid, address, data);
}
