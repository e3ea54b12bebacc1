/* The trace of `ranktrace run` itself: what only a parent can see. */
#pragma once

#include "common/workload.h"
#include "common/writer.h"
#include "decoder/replay/stacks.h"

enum { MAX_DESCENDANTS = 4096 };

/* Holds nothing from allocate(), so it outlives every arena. */
struct witness {
    struct writer writer;
    pid_t command;
    int error; /* of the first write that failed */
    struct workload workload;
    size_t count;
    struct descendant {
        pid_t pid;
        uint64_t start_ticks;
        char state;
        int rank, looks;
    } descendants[MAX_DESCENDANTS];
};

void witness_start(struct witness *witness, const char *directory, const struct identity *identity,
                   pid_t command, struct instant started);
struct instant witness_now(void);
void witness_record(struct witness *witness, unsigned kind, int64_t ns, const void *fields, size_t bytes,
                    const char *text, const char *more_text);

/* Records the descendants that have a rank, or that have stopped, gone on or died. */
void witness_survey(struct witness *witness);
bool witness_knows_pid(const struct witness *witness, pid_t pid);

/* Sends the signal to the descendant with this pid, or to all for 0, if it still runs. Returns how many did.
 */
int witness_signal(const struct witness *witness, pid_t pid, int number);

/* Records it if the command has done work since the last call. That is all there is on a rank without a
 * trace. */
void witness_note_work(struct witness *witness);

/* For stacks_resolve: stores a native frame's place, so that the trace reads the same without the binary. */
void witness_name_frame(void *witness, const struct frame *frame);
void witness_flush(struct witness *witness, uint32_t heartbeat_flags);
