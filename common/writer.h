/* Writes one process's trace file: frames, carry frames, rotation and the pulse.
 *
 * Uses no malloc and keeps no descriptor open, since the job may close or reuse any descriptor.
 * Functions return 0 or a negative errno. */
#pragma once

#include "common/checkpoint.h"
#include "common/codec.h"
#include "common/files.h"

#include <limits.h>

enum { DEFAULT_MAX_BYTES = 64 << 20 };

/* Large: keep it in static or mapped memory, all zeros at first. */
struct writer {
    struct trace_header header;
    char directory[PATH_MAX], path[PATH_MAX + 128], old_path[PATH_MAX + 128];
    uint64_t max_bytes; /* of both generations together */
    uint64_t file_bytes, frames;
    uint64_t bytes_written, rotations;
    bool continues; /* another writer began the file, so this one can write no carry and must not rotate */
    uint64_t segment_records, carry_records; /* since the last carry, and in it */
    uint64_t updated_at;                     /* `segment_records` at the last update of the carry */
    bool carry_owed, rotation_owed;
    uint64_t generation;          /* the most that one file may hold */
    uint64_t file_records, marks; /* in the file; and the `ring-mark` records in the encoder */
    uint64_t records_deleted;     /* from outside, with their files */
    bool syncs, unsynced;         /* `syncs`: each pulse sends the frames before it to the file's server */
    file_runner *run;             /* file_run_here at first */
    struct encoder encoder;
    struct buffer plain, packed, workspace;
    struct carry carry;
};

/* Touches no file. */
void writer_init(struct writer *writer, const char *directory, const struct identity *identity,
                 struct instant started, uint64_t max_bytes);

/* After a failure the records added since the last flush are not in the file. They may be added again. */
int writer_add(struct writer *writer, const struct record *record);
int writer_flush(struct writer *writer);

/* Whether to flush before adding more. */
bool writer_is_full(const struct writer *writer);

int writer_pulse(struct writer *writer, struct heartbeat heartbeat);

/* For when frames cannot be written: the pulse keeps its time, stops beating and gives the loss. */
int writer_confess(struct writer *writer, uint64_t records_lost);
void writer_free(struct writer *writer);

/* HOST-PID-ID, the stem of a process's file names and its id in reports. */
void identity_name(const struct identity *identity, char *name, size_t size);
void host_prefix(const struct identity *identity, char *prefix, size_t size); /* HOST- */
uint32_t identity_checksum(const struct identity *identity, const struct instant *started);
uint32_t pulse_checksum(const struct heartbeat *heartbeat);
bool frame_is_sound(const struct frame_header *header);

/* mkdir -p, owner-only for the last component. */
int make_directories(const char *path);
