/* The table of record kinds. A record is a kind, a thread, a time, 64-bit fields and some texts.
 *
 * Ids are never reused and fields are only added at the end of a shape: a reader skips kinds that it
 * does not know, and takes missing fields as 0. docs/format.md explains each field. */
#pragma once

#include "common/records_attach.h"
#include "common/records_failure.h"
#include "common/records_host.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#define RECORD_SHAPES(X) \
    FAILURE_SHAPES(X) HOST_SHAPES(X) ATTACH_SHAPES(X) \
    X(result,      result) \
    X(mark,        serial, bytes) \
    X(process,     command_pid) \
    X(variable,    name_hash, is_set) \
    X(library,     library, path_hash, version) \
    X(notice,      notice, detail) \
    X(frame,       frame, language, position) \
    X(site,        site) \
    X(source,      place_hash, line) \
    X(exit,        status) \
    X(child,       pid, status, parent, state, rank) \
    X(kill,        pid, number) \
    X(snapshot,    number, idle_ms) \
    X(thread,      tid, state, activity, cpu_ms, read_bytes, written_bytes, python_site, native_site) \
    X(error,       library, code, call_hash, site, bytes, device) \
    X(comm,        comm, key, parent, origin, rank, size, color, order, group, site, device) \
    X(comm_state,  comm, state, rank, size, device, result) \
    X(comm_hash,   comm, slot, seq, hash) \
    X(comm_alias,  comm, key, alias) \
    X(exclusion,   comm, rank) \
    X(captured,    comm, operation, peer, count) \
    X(comm_group,  comm, group) \
    X(comm_call,   comm, ordinal, child, site) \
    X(gpu,         device) \
    X(answer,      comm, result) \
    X(op,          comm, peer, tag, seq, count, type, reduction, stream, site, flags) \
    X(stream,      stream, device, flags) \
    X(event,       event, stream, device) \
    X(query,       handle, device, result) \
    X(sync,        handle, device, site, bytes, direction) \
    X(socket,      address_hash, error, port, attempts, site) \
    X(group,       group, backend, rank, size, site) \
    X(hooks,       found, missing) \
    X(blocked,     python_site, native_site, blocked_ms, has_ended) \
    X(busy,        pid, activity) \
    X(group_call,  group, site) \
    X(work,        work, site) \
    X(key,         key_hash, site) \
    X(call,        site)

/* X(offset, NAME, NCCL's name, who takes part). The offset gives the ids of the NCCL kind and of the Gloo kind. */
#define OPERATIONS(X) \
    X(0,  ALL_REDUCE,     AllReduce,     ALL) \
    X(1,  BROADCAST,      Broadcast,     ALL) \
    X(2,  REDUCE,         Reduce,        ALL) \
    X(3,  ALL_GATHER,     AllGather,     ALL) \
    X(4,  REDUCE_SCATTER, ReduceScatter, ALL) \
    X(5,  ALL_TO_ALL,     AlltoAll,      ALL) \
    X(6,  GATHER,         Gather,        ALL) \
    X(7,  SCATTER,        Scatter,       ALL) \
    X(8,  SEND,           Send,          PAIR) \
    X(9,  RECV,           Recv,          PAIR) \
    X(10, PUT_SIGNAL,     PutSignal,     ONE) \
    X(11, SIGNAL,         Signal,        ONE) \
    X(12, WAIT_SIGNAL,    WaitSignal,    ONE)

/* X(id, NAME, name, shape, library, traits, key fields, quota, names of the texts).
 * A record with a quota outlives rotation: the latest for each of the first `quota` keys is checkpointed. */
#define RECORD_KINDS(X) \
    FAILURE_KINDS(X) HOST_KINDS(X) ATTACH_KINDS(X) \
    X(1,   RETURN,            "return",                   result,      NONE,  0,                                   0, 0,     "") \
    X(2,   RING_MARK,         "ring-mark",                mark,        NONE,  0,                                   0, 0,     "") \
    X(3,   PROCESS,           "process",                  process,     NONE,  0,                                   0, 1,     "program, version, ring") \
    X(4,   VARIABLE,          "variable",                 variable,    NONE,  0,                                   1, 512,   "name, value") \
    X(5,   LIBRARY,           "library",                  library,     NONE,  0,                                   2, 64,    "path, release") \
    X(6,   NOTICE,            "notice",                   notice,      NONE,  0,                                   2, 64,    "text") \
    X(7,   FRAME,             "frame",                    frame,       NONE,  0,                                   1, 65536, "file, function, build_id") \
    X(8,   SITE,              "site",                     site,        NONE,  0,                                   1, 65536, "") \
    X(9,   SOURCE,            "source",                   source,      NONE,  0,                                   1, 65536, "file, function") \
    X(10,  EXIT,              "exit",                     exit,        NONE,  0,                                   0, 1,     "") \
    X(11,  CHILD_STATUS,      "child-status",             child,       NONE,  0,                                   1, 1024,  "name") \
    X(12,  KILL,              "kill",                     kill,        NONE,  0,                                   2, 1024,  "") \
    X(13,  DESCENDANT,        "descendant",               child,       NONE,  0,                                   1, 1024,  "name") \
    X(14,  SIGNAL_RECEIVED,   "signal-received",          kill,        NONE,  0,                                   2, 16,    "") \
    X(15,  SNAPSHOT,          "snapshot",                 snapshot,    NONE,  OF_SNAPSHOT,                         0, 0,     "") \
    X(16,  THREAD,            "thread",                   thread,      NONE,  OF_SNAPSHOT,                         0, 0,     "name, file") \
    X(17,  CHILD,             "child",                    child,       NONE,  OF_SNAPSHOT,                         0, 0,     "name") \
    X(18,  SNAPSHOT_END,      "snapshot-end",             snapshot,    NONE,  OF_SNAPSHOT,                         0, 0,     "") \
    X(19,  ERROR,             "error",                    error,       NONE,  0,                                   3, 64,    "call, text") \
    X(30,  COMM,              "communicator",             comm,        NONE,  OF_COMM | PROGRESS,                  1, 65536, "pair") \
    X(31,  COMM_STATE,        "communicator-state",       comm_state,  NONE,  OF_COMM,                             2, 65536, "") \
    X(32,  COMM_HASH,         "communicator-hash",        comm_hash,   NONE,  OF_COMM,                             2, 65536, "") \
    X(33,  COMM_ALIAS,        "communicator-alias",       comm_alias,  NONE,  OF_COMM,                             2, 4096,  "") \
    X(34,  GPU,               "gpu",                      gpu,         NONE,  0,                                   1, 256,   "uuid, bus") \
    X(35,  ASYNC_ERROR,       "ncclCommGetAsyncError",    answer,      NCCL,  OF_COMM,                             2, 65536, "") \
    X(36,  EXCLUDED,          "shrink-excludes",          exclusion,   NONE,  OF_COMM,                             2, 4096,  "") \
    X(37,  CAPTURED,          "captured-operations",      captured,    NONE,  OF_COMM,                             3, 65536, "") \
    X(38,  COMM_GROUP,        "communicator-group",       comm_group,  NONE,  OF_COMM,                             1, 65536, "") \
    X(39,  DEV_COMM_CREATE,   "ncclDevCommCreate",        comm_call,   NCCL,  CALL | OF_COMM | WAITS | BY_ALL,     1, 65536, "") \
    X(40,  GET_UNIQUE_ID,     "ncclGetUniqueId",          call,        NCCL,  CALL,                                0, 0,     "") \
    X(41,  INIT_RANK,         "ncclCommInitRank",         comm_call,   NCCL,  CALL | WAITS,                        0, 0,     "") \
    X(42,  INIT_RANK_CONFIG,  "ncclCommInitRankConfig",   comm_call,   NCCL,  CALL | WAITS,                        0, 0,     "") \
    X(43,  INIT_SCALABLE,     "ncclCommInitRankScalable", comm_call,   NCCL,  CALL | WAITS,                        0, 0,     "") \
    X(44,  INIT_ALL,          "ncclCommInitAll",          comm_call,   NCCL,  CALL | WAITS,                        0, 0,     "") \
    X(45,  SPLIT,             "ncclCommSplit",            comm_call,   NCCL,  CALL | OF_COMM | WAITS | BY_ALL,     1, 65536, "") \
    X(46,  SHRINK,            "ncclCommShrink",           comm_call,   NCCL,  CALL | WAITS | BY_ALL,               0, 0,     "") \
    X(47,  GROW,              "ncclCommGrow",             comm_call,   NCCL,  CALL | OF_COMM | WAITS | BY_ALL,     1, 65536, "") \
    X(48,  WINDOW_REGISTER,   "ncclCommWindowRegister",   comm_call,   NCCL,  CALL | OF_COMM | WAITS | BY_ALL,     1, 65536, "") \
    X(49,  SUSPEND,           "ncclCommSuspend",          comm_call,   NCCL,  CALL | OF_COMM | WAITS | BY_ALL,     1, 65536, "") \
    X(50,  RESUME,            "ncclCommResume",           comm_call,   NCCL,  CALL | OF_COMM | WAITS | BY_ALL,     1, 65536, "") \
    X(51,  FINALIZE,          "ncclCommFinalize",         comm_call,   NCCL,  CALL | OF_COMM | WAITS | TEARS_DOWN, 1, 65536, "") \
    X(52,  DESTROY,           "ncclCommDestroy",          comm_call,   NCCL,  CALL | OF_COMM | WAITS | TEARS_DOWN, 1, 65536, "") \
    X(53,  ABORT,             "ncclCommAbort",            comm_call,   NCCL,  CALL | OF_COMM | WAITS | TEARS_DOWN, 1, 65536, "") \
    X(54,  REVOKE,            "ncclCommRevoke",           comm_call,   NCCL,  CALL | OF_COMM,                      1, 65536, "") \
    X(55,  COMM_GET_ID,       "ncclCommGetUniqueId",      comm_call,   NCCL,  CALL,                                0, 0,     "") \
    X(56,  GROUP_START,       "ncclGroupStart",           call,        NCCL,  0,                                   0, 0,     "") \
    X(57,  GROUP_END,         "ncclGroupEnd",             call,        NCCL,  CALL,                                0, 0,     "") \
    X(58,  GROUP_SIMULATE,    "ncclGroupSimulateEnd",     call,        NCCL,  CALL,                                0, 0,     "") \
    X(60,  SET_DEVICE,        "cudaSetDevice",            gpu,         CUDA,  0,                                   1, 256,   "") \
    X(61,  STREAM_CREATE,     "cudaStreamCreate",         stream,      CUDA,  OF_STREAMS,                          1, 4096,  "") \
    X(62,  EVENT_RECORD,      "cudaEventRecord",          event,       CUDA,  OF_STREAMS,                          0, 0,     "") \
    X(63,  EVENT_DESTROY,     "cudaEventDestroy",         event,       CUDA,  OF_STREAMS,                          0, 0,     "") \
    X(64,  STREAM_WAIT,       "cudaStreamWaitEvent",      event,       CUDA,  OF_STREAMS,                          0, 0,     "") \
    X(65,  EVENT_QUERY,       "cudaEventQuery",           query,       CUDA,  OF_STREAMS,                          0, 0,     "") \
    X(66,  STREAM_QUERY,      "cudaStreamQuery",          query,       CUDA,  OF_STREAMS,                          0, 0,     "") \
    X(67,  DEVICE_SYNC,       "cudaDeviceSynchronize",    sync,        CUDA,  CALL | WAITS | PROVES,               0, 0,     "") \
    X(68,  STREAM_SYNC,       "cudaStreamSynchronize",    sync,        CUDA,  CALL | WAITS | PROVES,               0, 0,     "") \
    X(69,  EVENT_SYNC,        "cudaEventSynchronize",     sync,        CUDA,  CALL | WAITS | PROVES,               0, 0,     "") \
    X(70,  MEMCPY,            "cudaMemcpy",               sync,        CUDA,  CALL | WAITS,                        0, 0,     "") \
    X(71,  MEMCPY_ASYNC,      "cudaMemcpyAsync",          sync,        CUDA,  CALL | WAITS,                        0, 0,     "") \
    X(72,  FREE,              "cudaFree",                 sync,        CUDA,  CALL | WAITS,                        0, 0,     "") \
    X(73,  DEVICE_RESET,      "cudaDeviceReset",          sync,        CUDA,  CALL | WAITS,                        0, 0,     "") \
    X(74,  GRAPH_LAUNCH,      "cudaGraphLaunch",          event,       CUDA,  PROGRESS,                            0, 0,     "") \
    X(80,  CONNECT,           "connect",                  socket,      LIBC,  CALL,                                0, 0,     "address") \
    X(81,  CONNECTED,         "connect-result",           socket,      LIBC,  0,                                   2, 128,   "address") \
    X(82,  BIND,              "bind",                     socket,      LIBC,  0,                                   2, 128,   "address") \
    X(83,  LISTEN,            "listen",                   socket,      LIBC,  0,                                   2, 128,   "address") \
    X(84,  ACCEPT,            "accept",                   socket,      LIBC,  0,                                   2, 32,    "address") \
    X(85,  LOOKUP,            "getaddrinfo",              socket,      LIBC,  CALL,                                0, 0,     "name") \
    X(86,  LOOKED_UP,         "lookup-result",            socket,      LIBC,  0,                                   2, 64,    "name, address") \
    X(100, TORCH_GROUP,       "process-group",            group,       TORCH, PROGRESS,                            1, 65536, "") \
    X(101, GROUP_NAME,        "process-group-name",       group_call,  TORCH, 0,                                   1, 65536, "name") \
    X(102, GROUP_PURPOSE,     "process-group-purpose",    group_call,  TORCH, 0,                                   1, 65536, "purpose") \
    X(103, GROUP_CONNECT,     "process-group-connect",    group_call,  TORCH, CALL | WAITS,                        0, 0,     "pair") \
    X(104, GLOO_CONNECT,      "glooConnect",              comm_call,   GLOO,  CALL | WAITS,                        0, 0,     "") \
    X(105, GLOO_PREFIX,       "gloo-store-prefix",        comm_alias,  GLOO,  OF_COMM,                             1, 65536, "prefix") \
    X(106, WORK_BIND,         "glooWorkBind",             work,        GLOO,  0,                                   0, 0,     "") \
    X(107, WORK_RUN,          "glooWorkRun",              work,        GLOO,  CALL | WAITS,                        0, 0,     "") \
    X(108, WORK_WAIT,         "glooWorkWait",             work,        GLOO,  CALL | WAITS,                        0, 0,     "") \
    X(109, STORE_OPEN,        "storeOpen",                call,        TORCH, CALL | WAITS,                        0, 1,     "host") \
    X(110, STORE_WORKERS,     "storeWaitForWorkers",      call,        TORCH, CALL | WAITS,                        0, 0,     "") \
    X(111, STORE_WAIT,        "storeWait",                call,        TORCH, CALL | WAITS,                        0, 0,     "key") \
    X(112, STORE_SET,         "storeSet",                 key,         TORCH, 0,                                   1, 1024,  "key") \
    X(113, GLOO_DESTROY,      "glooDestroy",              comm_call,   GLOO,  CALL | OF_COMM | WAITS | TEARS_DOWN, 1, 65536, "") \
    X(114, FOREIGN_CALL,      "foreign-call",             call,        NONE,  CALL | WAITS,                        0, 0,     "name") \
    X(115, TORCH_HOOKS,       "torch-hooks",              hooks,       NONE,  0,                                   0, 1,     "") \
    X(116, MAIN_BLOCKED,      "main-thread-blocked",      blocked,     NONE,  0,                                   0, 1,     "") \
    X(117, GROUP_PAIR,        "process-group-pair",       group_call,  TORCH, 0,                                   1, 65536, "name, pair") \
    X(118, BUSY,              "busy",                     busy,        NONE,  0,                                   1, 256,   "")
/* clang-format on */

#define X(name, ...)         \
    struct name##_fields {   \
        int64_t __VA_ARGS__; \
    };
RECORD_SHAPES(X)
#undef X

enum shape {
    SHAPE_NONE, /* of an unknown kind */
#define X(name, ...) SHAPE_##name,
    RECORD_SHAPES(X)
#undef X
};

enum operation {
#define X(offset, NAME, ...) OP_##NAME = (offset),
    OPERATIONS(X) OP_COUNT
#undef X
};

enum kind {
#define X(id, NAME, ...) KIND_##NAME = (id),
    RECORD_KINDS(X)
#undef X
        KIND_NCCL_OP = 200, /* plus an enum operation */
    KIND_GLOO_OP = 228,
    KIND_LIMIT = 256,
};

enum trait {
    CALL = 1,    /* open until a `return` record, or any record, at the same depth */
    OF_COMM = 2, /* the first field is a communicator, and the record is forgotten with it */
    OPERATION = 4,
    WAITS = 8,        /* the call blocks until other ranks, or the GPU, have done their part */
    PROVES = 16,      /* its success shows that the work it waited for has finished */
    TEARS_DOWN = 32,  /* it ends a communicator */
    BY_ALL = 64,      /* all members of a communicator make this call, so each counts it */
    PROGRESS = 128,   /* it shows that the job moves on */
    OF_STREAMS = 256, /* it orders or polls CUDA streams and events, and does nothing else */
    OF_SNAPSHOT = 512,
};

/* Numbers the BY_ALL kinds from 0: any other kind steps back, so that the next takes its number. */
enum {
#define X(id, NAME, name, shape, library, traits, ...) \
    CALL_SLOT_##NAME, AFTER_CALL_SLOT_##NAME = CALL_SLOT_##NAME - !((traits)&BY_ALL),
    RECORD_KINDS(X) COUNTED_CALLS
#undef X
};

/* ---- Values of fields ---- */

enum library {
    LIBRARY_NONE,
    LIBRARY_NCCL,
    LIBRARY_CUDA,
    LIBRARY_PYTHON,
    LIBRARY_TORCH, /* as a group's back end: the ProcessGroup itself, whatever serves it */
    LIBRARY_GLOO,
    LIBRARY_LIBC,
};
enum notice {
    NOTICE_NO_RING_FILE = 1,
    NOTICE_DISABLED,
    NOTICE_UNKNOWN_PYTHON,
    NOTICE_NO_UNWINDER,
    NOTICE_UNKNOWN_BACKEND,
    NOTICE_UNKNOWN_NCCL,
    NOTICE_HELPERS_DROPPED,
    NOTICE_HISTORY_DROPPED,
};
enum drop_reason { DROPPED_FOR_CAP, DROPPED_FOR_DISK, DROPPED_FOR_NUMBER };
enum busy { BUSY_NOT, BUSY_WRITING, BUSY_READING, BUSY_WITH_MEMORY, BUSY_ON_GPU };
enum language { LANGUAGE_NATIVE, LANGUAGE_PYTHON };
enum origin {
    ORIGIN_UNKNOWN, /* made by a call that was not seen */
    ORIGIN_ID,
    ORIGIN_FIXED_ID, /* NCCL_COMM_ID: the key repeats from run to run */
    ORIGIN_ALL,
    ORIGIN_SPLIT,
    ORIGIN_SHRINK,
    ORIGIN_GROW,
    ORIGIN_GLOO,
};
enum comm_state { COMM_CREATING, COMM_READY, COMM_FAILED, COMM_ENDED };
enum op_flags {
    OP_IS_BARRIER = 1,
    OP_IS_CAPTURED = 2,        /* went into a CUDA graph; it has no sequence number */
    OP_IS_REPLAYED = 4,        /* launched by a CUDA graph, not by a call */
    OP_IS_OF_UNKNOWN_KIND = 8, /* a Gloo collective without a hook, recorded as an AllReduce */
};
enum activity { /* what a thread was doing at a snapshot */
                ACTIVITY_UNKNOWN,
                ACTIVITY_RUNNING,
                ACTIVITY_SLEEP,
                ACTIVITY_LOCK,
                ACTIVITY_POLL,
                ACTIVITY_READ,
                ACTIVITY_WRITE,
                ACTIVITY_ACCEPT,
                ACTIVITY_CHILD,
                ACTIVITY_DRIVER,
                ACTIVITY_OTHER_CALL,
};

enum {
    UNKNOWN = -1,         /* a rank, size, count, type, root or device that could not be seen */
    RESULT_THREW = -2,    /* a C++ exception or a cancellation left the call */
    CUSTOM_REDUCTION = 5, /* any handle from ncclRedOpCreatePreMulSum; these differ between ranks */
    HASH_INTERVAL = 1024, /* collectives between two `communicator-hash` records */
    NCCL_IN_PROGRESS = 7,
    CUDA_NOT_READY = 600,
    STREAM_LEGACY = 1,
    STREAM_PER_THREAD = 2,
    STREAM_NON_BLOCKING = 1, /* a flag of cudaStreamCreateWithFlags */
    COPY_TO_HOST = 2,
    COPY_ON_DEVICE = 3,
};

/* ---- A record in memory ---- */

struct record {
    uint16_t kind, depth, field_count, text_bytes;
    int32_t thread;
    int64_t time_ns; /* monotonic */
    const int64_t *fields;
    const char *text; /* parts, each ended by NUL */
};

struct kind_info {
    const char *name, *field_names, *text_names; /* the lists are separated by ", " */
    unsigned traits, key_fields, quota;
    uint8_t shape, library; /* an enum shape; the enum library whose call or object the record tells of */
    uint8_t operation;      /* of an OPERATION */
    uint8_t call_slot;      /* of a BY_ALL call */
};

/* Never NULL: an unknown kind has no name and no traits. */
static inline const struct kind_info *kind_info(unsigned kind) {
    extern const struct kind_info kind_infos[KIND_LIMIT] __attribute__((visibility("hidden")));
    return &kind_infos[kind < KIND_LIMIT ? kind : 0];
}

/* Part `index` of a record's text, or "". */
const char *record_text(const struct record *record, unsigned index);

/* Of a `frame` record: equal for equal frames, in any process. A `source` record names its frame by this. */
uint64_t frame_place_hash(const struct record *frame);

const char *operation_name(enum operation operation);

static inline enum operation kind_operation(unsigned kind) {
    return (enum operation)kind_info(kind)->operation;
}

/* The index, below COUNTED_CALLS, at which a BY_ALL call is counted. UNKNOWN for any other kind. */
static inline int counted_call_slot(unsigned kind) {
    return kind_info(kind)->traits & BY_ALL ? kind_info(kind)->call_slot : UNKNOWN;
}

enum sides { SIDES_ALL, SIDES_PAIR, SIDES_ONE };

/* The masks are constants, so this costs one shift. */
static inline bool operation_has_sides(enum operation operation, enum sides sides) {
#define X(offset, NAME, name, own_sides) | (unsigned)(SIDES_##own_sides == sides) << (offset)
    return (0 OPERATIONS(X)) >> (operation & 31) & 1;
#undef X
}

static inline bool is_collective(enum operation operation) {
    return operation_has_sides(operation, SIDES_ALL);
}

static inline bool is_pairwise(enum operation operation) {
    return operation_has_sides(operation, SIDES_PAIR);
}

static inline bool is_one_sided(enum operation operation) {
    return operation_has_sides(operation, SIDES_ONE);
}
