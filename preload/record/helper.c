#include "preload/record/helper.h"

#include "common/buffer.h"
#include "common/executable.h"
#include "common/procfs.h"
#include "preload/record/ring.h"
#include "preload/record/timed_io.h"

enum { MOST_CHILDREN = 64, ENVIRONMENT_BYTES = 1 << 20 };

static atomic_bool is_or_descends_from_rank; /* a forked child keeps it */

static struct {
    atomic_bool may_be_rank;
    bool is_eventful;
    size_t child_count;
    pid_t children[MOST_CHILDREN]; /* that exited with 0 */
} helper PER_PROCESS;

void helper_becomes_rank(void) {
    helper.may_be_rank = true;
    is_or_descends_from_rank = true;
}

void helper_resembles_rank(void) {
    if (!is_or_descends_from_rank)
        helper.may_be_rank = true;
}

bool is_helper(void) {
    return !helper.may_be_rank;
}

static bool child_matters(const struct child_fields *child) {
    if (child->status || helper.child_count == MOST_CHILDREN)
        return true;
    helper.children[helper.child_count++] = (pid_t)child->pid;
    return false;
}

/* Whether a verdict could need the record. Not lookups and connections, even failed ones: no verdict blames a
 * process that got past them. */
static bool matters(const struct record *record) {
    switch (record->kind) {
    case KIND_CHILD_STATUS:
        return child_matters((const struct child_fields *)record->fields);
    case KIND_SIGNAL_RECEIVED: /* one from its parent is a normal way to end a worker */
        return ((const struct kill_fields *)record->fields)->pid != ring.header->identity.parent_pid;
    case KIND_NOTICE:
        return record->fields[0] == NOTICE_HELPERS_DROPPED || record->fields[0] == NOTICE_HISTORY_DROPPED;
    case KIND_KILL:
    case KIND_LISTEN:
    case KIND_ERROR:
    case KIND_FATAL_SIGNAL:
    case KIND_EXCEPTION:
    case KIND_NCCL_WARNING:
    case KIND_FAILED_CALL:
        return true;
    default:
        return false;
    }
}

void helper_note(const struct record *record) {
    helper.is_eventful = helper.is_eventful || matters(record);
}

/* If it is not, this process is the command that the user asked to trace, and its trace must stay. */
static bool parent_is_traced(void) {
    struct buffer environment = {0};
    if (!buffer_reserve(&environment, ENVIRONMENT_BYTES))
        return false;
    char *entries = (char *)environment.data;
    ssize_t size =
        proc_read(entries, ENVIRONMENT_BYTES, "/proc/%d/environ", ring.header->identity.parent_pid);
    bool is_traced = false;
    for (ssize_t at = 0; at < size && !is_traced; at += (ssize_t)strlen(entries + at) + 1)
        is_traced = library_in_variable(entries + at);
    buffer_free(&environment);
    return is_traced;
}

/* A launcher's trace is what links its ranks, and gives their statuses. */
static bool has_traced_child(void) {
    struct file_request search = {
        .path = settings.directory, .data = helper.children, .size = helper.child_count};
    return helper.child_count && timed_io_in_folder(file_find_trace, search) != 0;
}

bool helper_is_uneventful(void) {
    return is_helper() && !helper.is_eventful && !ring.records_lost && parent_is_traced() &&
           !has_traced_child();
}
