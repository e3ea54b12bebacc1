/* One rank's Flight Recorder dump. Arrays are stb_ds arrays, and times are on the wall clock. */
#pragma once

#include "common/records.h"
#include "decoder/trace/read/trace_file.h"

enum { FLIGHT_MAX_RANKS = 1 << 20 };

struct flight_frame {
    const char *file, *function;
    int line;
};

struct flight_group {
    uint64_t id; /* the same in every rank's dump */
    const char *name, *purpose;
    bool is_gloo;
    bool lacks_pairs; /* its sends and receives use the group's own communicator */
    int *ranks;       /* global, by rank in the group; NULL where the dump does not say */
    bool is_guessed;  /* `ranks` are only those that have used it */
    bool drifts;      /* its sequence numbers also count sends and receives, so they differ between ranks */
    int64_t last_seq; /* while it is read; UNKNOWN before its first entry */
};

struct flight_entry {
    struct flight_group *group;
    const struct flight_frame *stack; /* innermost first */
    int64_t seq, pair_seq;            /* as PyTorch counts them */
    int64_t created_ns, finished_ns;  /* the latter is 0 while it is pending */
    int64_t count;
    int peer, type; /* `peer` is a rank of the group */
    enum operation operation;
    bool is_barrier, is_of_unknown_kind;
    bool is_unobserved; /* nothing says whether it finished; `finished_ns` is when it was issued */
    bool joins_next;    /* it is in one batch with the next entry */
};

struct flight_dump {
    const char *path;
    int rank;
    struct flight_group **groups;
    struct flight_entry *entries; /* in order of issue */
    int nccl_version;             /* or 0 */
    int largest_rank;             /* of all that it mentions */
    bool is_whole;                /* no entry has been overwritten or left out */
    bool is_gloo, has_stacks;
    unsigned flags;              /* enum flight_flags */
    int64_t last_ns, timeout_ns; /* the latest time in it; the timeout of its last entry */
    int64_t last_issue_ns;       /* 0 without entries */
    int64_t written_ns;          /* 0 unless it shows when it was written */
};

/* NULL, or why the file cannot be used. */
const char *flight_dump_read(struct flight_dump *dump, const struct trace_file *file);

/* A global rank's place in the group, or UNKNOWN. */
int flight_group_index(const struct flight_group *group, int rank);
