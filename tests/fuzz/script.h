/* The input of fuzz_records: the records of several processes, as one frame's columns with neither
 * compression nor checksums. */
#ifndef TESTS_FUZZ_SCRIPT_H
#define TESTS_FUZZ_SCRIPT_H

#include "common/codec.h"
#include "decoder/trace/read/catalog.h"

enum {
    STEP_PROCESS = KIND_LIMIT - 1, /* begins a process. Its texts are the host and the boot id. */
    STEP_FRAME = KIND_LIMIT - 2, /* ends a frame. Its fields are the next one's flags, and numbers to skip. */
    MAX_STEPS = 4096,
    MAX_SCRIPT_PROCESSES = 12,
};

struct process_step {
    int64_t id, pid, parent_pid, start_ticks, pid_namespace, stall_ms;
    int64_t started_ns, started_realtime_ns, heartbeat_ns, heartbeat_realtime_ns, records_lost,
        heartbeat_flags;
};

/* A copy of the record, with at least PREDICTED_FIELDS fields that can be written. */
struct record step_copy(const struct record *record);

/* An array of such copies. */
struct record *script_parse(const uint8_t *bytes, size_t size);

/* Valid until the next call. */
const struct buffer *script_bytes(const struct record *steps);

struct record *script_from_catalog(const struct catalog *catalog);
void script_to_catalog(const struct record *steps, struct catalog *catalog);

#endif
