/* The record kinds of evidence that the library did not record: ids 90 to 99. records.h explains the columns,
 * and docs/attach.md the fields. */
#ifndef COMMON_RECORDS_ATTACH_H
#define COMMON_RECORDS_ATTACH_H

/* clang-format off */
#define ATTACH_SHAPES(X) \
    X(attached,    flags, memory_error, ptrace_error, ptrace_scope) \
    X(ras_answer,  error, port) \
    X(ras_member,  comm_hash, rank, size, launches, state, result, pid) \
    X(flight_dump, flags, entries)

#define ATTACH_KINDS(X) \
    X(90,  ATTACHED,          "attached",                attached,   0,                  0, 1,     "launcher") \
    X(91,  RAS_ANSWER,        "ras-answer",              ras_answer, 0,                  0, 1,     "") \
    X(92,  RAS_MEMBER,        "ras-member",              ras_member, 0,                  2, 4096,  "host") \
    X(93,  FLIGHT_DUMP,       "flight-recorder-dump",    flight_dump, 0,                 0, 1,     "path")
/* clang-format on */

enum ras_state { RAS_ANSWERS, RAS_UNRESPONSIVE, RAS_DEAD };

enum flight_flags {
    FLIGHT_NO_STACKS = 1,
    FLIGHT_PAIRS_RENUMBERED = 2, /* old entries are gone, so sends and receives count from the first pending */
    FLIGHT_TIME_GUESSED = 4,     /* nothing tells when it was written, so it is taken to be at the timeout */
    FLIGHT_SKIPPED_ENTRIES = 8,
};

#endif
