/* The process in which `ranktrace run` reads and writes files. It is apart from the one that waits for the
 * job, so that a stalled filesystem or a fault of the decoder cannot delay a signal or lose the status. */
#pragma once

#include "common/format.h"
#include "common/settings.h"

#include <sys/types.h>

/* From the supervisor: a `child-status`, `kill` or `signal-received` record. A status is the last. */
struct event {
    unsigned kind;
    pid_t pid;
    int value; /* the wait status, or the signal */
    int64_t ns;
};

/* The watcher's one request to the supervisor. */
enum { END_THE_JOB = 'E' };

struct watcher_setup {
    int channel;
    pid_t command;
    struct identity identity; /* of the supervisor */
    struct instant started;   /* before the command did */
    const struct settings *settings;
    int64_t kill_after_ns; /* negative: never */
};

_Noreturn void watcher_main(const struct watcher_setup *watch);
