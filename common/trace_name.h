/* A process's files are named HOST-PID-ID and a suffix. */
#pragma once

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

/* 0 if it is no such name. A host's name may hold dashes and digits, so this reads from the end. */
static inline pid_t trace_name_pid(const char *name) {
    const char *id = strrchr(name, '-');
    const char *dash = id ? memrchr(name, '-', id - name) : NULL;
    char *end = NULL;
    long pid = dash ? strtol(dash + 1, &end, 10) : 0;
    return end == id && pid > 0 && pid <= INT_MAX ? (pid_t)pid : 0;
}
