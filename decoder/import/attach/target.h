/* A process that `attach` looks at from outside. Private to attach/. */
#pragma once

#include "common/procfs.h"
#include "common/python/python.h"
#include "decoder/trace/write/synthetic_trace.h"

#define UNUSED __attribute__((unused))

struct target {
    pid_t pid;
    struct proc_stat stat;
    const char *program, *file_name;
    struct synthetic_trace trace;
    struct attached_fields attached;
    struct variable {
        const char *name, *value;
    } * variables;                    /* array; only those on the allow-list */
    struct Dwfl *modules;             /* NULL if its map cannot be read */
    struct Dwfl_Module **module_list; /* array */
    struct table *indexes;            /* of the modules' functions; all targets share it */
    struct python python;
    struct table python_sites; /* during a snapshot, by the thread id that the process itself knows */
    bool communicates;         /* it has NCCL's or Gloo's threads, or RAS lists it */
    struct wakeups_fields *wakeups;
};

/* For proc_each_thread and proc_each_child. `array` points at an stb_ds array of pid_t. */
static inline void collect_id(void *array, pid_t id) {
    arrput(*(pid_t **)array, id);
}
