#include "preload/record/warning.h"

#include "common/files.h"
#include "common/raw.h"
#include "preload/record/state.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static _Atomic enum { NONE, COMPOSING, NOTED, PRINTED } progress; /* a forked child does not repeat it */
static char line[640];

/* strerror translates, under a lock. */
static const char *describe(int error) {
    if (error == ETIMEDOUT)
        return "its filesystem does not answer";
#if __GLIBC_PREREQ(2, 32)
    return strerrordesc_np(error) ?: "unknown error";
#else
    return (error > 0 && error < _sys_nerr ? _sys_errlist[error] : NULL) ?: "unknown error";
#endif
}

void warning_note(const char *what, const char *detail, int error) {
    __typeof__(+progress) expected = NONE;
    if (!atomic_compare_exchange_strong(&progress, &expected, COMPOSING))
        return;
    snprintf(line, sizeof line, "ranktrace: %.100s%.400s%s%.80s. The job goes on.\n", what, detail,
             error ? ": " : "", error ? describe(error) : "");
    for (char *c = line; c[1]; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
    progress = NOTED;
}

bool warning_was_noted(void) {
    return progress != NONE;
}

/* A write that would block, or raise SIGPIPE or SIGXFSZ, is not worth a warning. */
static bool stderr_is_safe(size_t bytes) {
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    struct timespec at_once = {0};
    struct stat file = {0};
    if (RAW(ppoll, &output, 1, &at_once) != 1 || output.revents != POLLOUT || RAW(fstat, output.fd, &file))
        return false;
    return !S_ISREG(file.st_mode) || file.st_size + bytes <= file_size_limit();
}

void warning_print(void) {
    __typeof__(+progress) expected = NOTED;
    if (progress != NOTED || !atomic_compare_exchange_strong(&progress, &expected, PRINTED) ||
        !stderr_is_safe(strlen(line)))
        return;
    uint64_t stop = UINT64_C(1) << (SIGTTOU - 1), before = 0; /* a terminal may stop a background writer */
    RAW(rt_sigprocmask, SIG_BLOCK, &stop, &before, sizeof stop);
    RAW(write, STDERR_FILENO, line, strlen(line));
    RAW(rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof stop);
}
