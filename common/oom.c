#include "common/oom.h"

#include "common/procfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNTER "\noom_kill "

static const struct hierarchy {
    const char *line, *mount, *events, *limit, *peak;
} hierarchies[] = {
    {":memory:", "/sys/fs/cgroup/memory", "memory.oom_control", "memory.limit_in_bytes",
     "memory.max_usage_in_bytes"},
    {"\n0::", "/sys/fs/cgroup", "memory.events", "memory.max", "memory.peak"},
};

/* No limit reads as "max" in version 2, and as nearly 2^63 in version 1. */
static int64_t read_bytes(const char *mount, const char *cgroup, const char *file) {
    char text[32];
    proc_read(text, sizeof text, "%s%s/%s", mount, cgroup, file);
    int64_t bytes = strtoll(text, NULL, 10);
    return bytes > 0 && bytes < INT64_MAX / 2 ? bytes : UNKNOWN;
}

/* Goes upwards: a container may see only the end of its path, and the limit may be a parent's. */
static bool read_hierarchy(const struct hierarchy *files, char *path, struct oom_fields *fields,
                           char cgroup[CGROUP_NAME_BYTES]) {
    bool found = false;
    for (char *end = strchr(path, 0); end; end = strrchr(path, '/')) {
        char text[256];
        *end = 0;
        if (!found && proc_read(text, sizeof text, "%s%s/%s", files->mount, path, files->events) > 0 &&
            strstr(text, COUNTER)) {
            found = true;
            fields->kills = (int64_t)proc_number(text, COUNTER);
            fields->peak = read_bytes(files->mount, path, files->peak);
            snprintf(cgroup, CGROUP_NAME_BYTES, "%s", *path ? path : "/");
        }
        int64_t limit = found ? read_bytes(files->mount, path, files->limit) : UNKNOWN;
        if (limit != UNKNOWN && (fields->limit == UNKNOWN || limit < fields->limit))
            fields->limit = limit;
    }
    return found;
}

bool oom_read(struct oom_fields *fields, char cgroup[CGROUP_NAME_BYTES]) {
    char text[6144] = "\n", path[CGROUP_NAME_BYTES];
    fields->limit = fields->peak = UNKNOWN;
    cgroup[0] = 0;
    proc_read(text + 1, sizeof text - 1, "/proc/self/cgroup");
    for (size_t i = 0; i < sizeof hierarchies / sizeof *hierarchies; i++) {
        const char *line = strstr(text, hierarchies[i].line);
        if (!line)
            continue;
        line += strlen(hierarchies[i].line);
        snprintf(path, sizeof path, "%.*s", (int)strcspn(line, "\n"), line);
        if (read_hierarchy(&hierarchies[i], path, fields, cgroup))
            return true;
    }
    proc_read(text, sizeof text, "/proc/vmstat");
    fields->kills = (int64_t)proc_number(text, COUNTER);
    return strstr(text, COUNTER);
}
