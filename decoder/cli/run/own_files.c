#include "decoder/cli/run/own_files.h"

#include "common/hash.h"
#include "common/trace_name.h"
#include "common/writer.h"
#include "decoder/cli/run/supervisor_trace.h"
#include "decoder/trace/read/trace_file.h"

enum { FOREIGN_SLOTS = 1 << 16 };

static struct {
    const char *directory;
    const struct identity *supervisor;
    char prefix[100];
    uint64_t foreign[FOREIGN_SLOTS]; /* a cache of the names from other machines, by their hashes */
} own;

void own_files_start(const char *directory, const struct identity *supervisor) {
    own.directory = directory;
    own.supervisor = supervisor;
    host_prefix(supervisor, own.prefix, sizeof own.prefix);
}

static bool is_from_own_sandbox(const char *file_name) {
    pid_t pid = trace_name_pid(file_name);
    uint64_t hash = hash_text(0, file_name), *slot = &own.foreign[hash % FOREIGN_SLOTS];
    if (*slot == hash || !sandboxed_include(pid, 0))
        return false;
    struct trace_file file = {.path = format("%s/%s", own.directory, file_name)};
    struct trace_reader reader;
    struct trace_info info;
    bool is_sound = !trace_open_info(&reader, &file, &info);
    trace_close(&reader);
    if (is_sound && !equal(info.identity.boot_id, own.supervisor->boot_id))
        *slot = hash;
    return is_sound && *slot != hash && sandboxed_include(pid, info.identity.pid_namespace);
}

bool is_from_this_job(const char *file_name) {
    return (starts_with(file_name, own.prefix) && descendants_include(trace_name_pid(file_name))) ||
           is_from_own_sandbox(file_name);
}

bool is_from_this_host(const char *file_name) {
    return starts_with(file_name, own.prefix) || is_from_own_sandbox(file_name);
}
