#include "preload/record/warning.h"

#include "preload/record/state.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static _Atomic enum { NONE, COMPOSING, NOTED, PRINTED } progress; /* a forked child does not repeat it */
static char line[640];

void warning_note(const char *what, const char *detail, int error) {
    __typeof__(+progress) expected = NONE;
    if (!atomic_compare_exchange_strong(&progress, &expected, COMPOSING))
        return;
    char reason[80];
    snprintf(line, sizeof line, "ranktrace: %.100s%.400s%s%.80s. The job goes on.\n", what, detail,
             error ? ": " : "", error ? strerror_r(error, reason, sizeof reason) : "");
    progress = NOTED;
}

/* A write that would block, or raise SIGPIPE or SIGXFSZ, is not worth a warning. */
static bool stderr_is_safe(void) {
    struct pollfd output = {STDERR_FILENO, POLLOUT};
    struct rlimit limit;
    struct stat file;
    if (poll(&output, 1, 0) != 1 || output.revents != POLLOUT || fstat(STDERR_FILENO, &file))
        return false;
    return !S_ISREG(file.st_mode) || getrlimit(RLIMIT_FSIZE, &limit) || (rlim_t)file.st_size < limit.rlim_cur;
}

void warning_print(void) {
    __typeof__(+progress) expected = NOTED;
    if (progress != NOTED || !atomic_compare_exchange_strong(&progress, &expected, PRINTED))
        return;
    int saved_errno = errno;
    if (stderr_is_safe()) {
        ssize_t ignored __attribute__((unused)) = write(STDERR_FILENO, line, strlen(line));
    }
    errno = saved_errno;
}
