#include "decoder/cli/messages.h"

#include "common/clock.h"
#include "decoder/base/terminal.h"

#include <pthread.h>
#include <unistd.h>

#define FIRST_PROGRESS (SECOND / 2)
#define NEXT_PROGRESS (SECOND / 10)

void complain(const char *pattern, ...) {
    va_list values;
    va_start(values, pattern);
    fprintf(stderr, "ranktrace: %s\n", printable(format_list(pattern, values)));
    va_end(values);
}

void die(const char *pattern, ...) {
    va_list values;
    va_start(values, pattern);
    complain("%s", format_list(pattern, values));
    va_end(values);
    exit(STATUS_USAGE);
}

static void draw_progress(const char *what, size_t done, size_t total) {
    static bool is_shown;
    static int64_t due_ns; /* 0 between two pieces of work */
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (done >= total) {
        if (is_shown)
            fputs("\r\033[K", stderr);
        is_shown = false;
        due_ns = 0;
    } else if (!due_ns) {
        due_ns = now_ns + FIRST_PROGRESS;
    } else if (now_ns >= due_ns) {
        fprintf(stderr, "\r%s: %zu of %zu\033[K", what, done, total);
        is_shown = true;
        due_ns = now_ns + NEXT_PROGRESS;
    }
}

void progress_enable(bool enabled) {
    callbacks.progress = enabled && terminal_is_smart(stderr) ? draw_progress : NULL;
}

void exit_on_fatal(enum fatal_error error, size_t bytes) {
    static pthread_mutex_t first_thread = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&first_thread);
    if (error == FATAL_OVER_LIMIT)
        fprintf(stderr,
                "ranktrace: these traces need more than %zu MiB of memory, the most that it takes here. "
                "Name fewer traces, leave out --full-history, or raise the limit with RANKTRACE_DECODER_MB\n",
                bytes >> 20);
    else if (error == FATAL_NO_ENTROPY)
        fprintf(stderr, "ranktrace: cannot make a key: %s\n", strerror(errno));
    else if (bytes)
        fprintf(stderr, "ranktrace: out of memory (asked for %zu bytes)\n", bytes);
    else
        fputs("ranktrace: out of memory\n", stderr);
    _exit(STATUS_USAGE);
}
