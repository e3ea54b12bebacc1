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

/* X(offset, NAME, NCCL's name). The offset gives the ids of the NCCL kind and of the Gloo kind. */
#define OPERATIONS(X) \
    X(0, ALL_REDUCE, AllReduce) X(1, BROADCAST, Broadcast) X(2, REDUCE, Reduce) \
    X(3, ALL_GATHER, AllGather) X(4, REDUCE_SCATTER, ReduceScatter) X(5, ALL_TO_ALL, AlltoAll) \
    X(6, GATHER, Gather) X(7, SCATTER, Scatter) X(8, SEND, Send) X(9, RECV, Recv) \
    X(10, PUT_SIGNAL, PutSignal) X(11, SIGNAL, Signal) X(12, WAIT_SIGNAL, WaitSignal)

/* X(id, NAME, name, shape, traits, key fields, quota, names of the texts).
 * A record with a quota outlives rotation: the latest for each of the first `quota` keys is checkpointed. */
#define RECORD_KINDS(X) \
    FAILURE_KINDS(X) HOST_KINDS(X) ATTACH_KINDS(X) \
    X(1,   RETURN,            "return",                  result,     0,                  0, 0,     "") \
    X(2,   RING_MARK,         "ring-mark",               mark,       0,                  0, 0,     "") \
    X(3,   PROCESS,           "process",                 process,    0,                  0, 1,     "program, version, ring") \
    X(4,   VARIABLE,          "variable",                variable,   0,                  1, 512,   "name, value") \
    X(5,   LIBRARY,           "library",                 library,    0,                  2, 64,    "path, release") \
    X(6,   NOTICE,            "notice",                  notice,     0,                  2, 64,    "text") \
    X(7,   FRAME,             "frame",                   frame,      0,                  1, 65536, "file, function, build_id") \
    X(8,   SITE,              "site",                    site,       0,                  1, 65536, "") \
    X(9,   SOURCE,            "source",                  source,     0,                  1, 65536, "file, function") \
    X(10,  EXIT,              "exit",                    exit,       0,                  0, 1,     "") \
    X(11,  CHILD_STATUS,      "child-status",            child,      0,                  1, 1024,  "name") \
    X(12,  KILL,              "kill",                    kill,       0,                  2, 1024,  "") \
    X(13,  DESCENDANT,        "descendant",              child,      0,                  1, 1024,  "name") \
    X(14,  SIGNAL_RECEIVED,   "signal-received",         kill,       0,                  2, 16,    "") \
    X(15,  SNAPSHOT,          "snapshot",                snapshot,   0,                  0, 0,     "") \
    X(16,  THREAD,            "thread",                  thread,     0,                  0, 0,     "name, file") \
    X(17,  CHILD,             "child",                   child,      0,                  0, 0,     "name") \
    X(18,  SNAPSHOT_END,      "snapshot-end",            snapshot,   0,                  0, 0,     "") \
    X(19,  ERROR,             "error",                   error,      0,                  3, 64,    "call, text") \
    X(30,  COMM,              "communicator",            comm,       OF_COMM,            1, 65536, "pair") \
    X(31,  COMM_STATE,        "communicator-state",      comm_state, OF_COMM,            2, 65536, "") \
    X(32,  COMM_HASH,         "communicator-hash",       comm_hash,  OF_COMM,            2, 65536, "") \
    X(33,  COMM_ALIAS,        "communicator-alias",      comm_alias, OF_COMM,            2, 4096,  "") \
    X(34,  GPU,               "gpu",                     gpu,        0,                  1, 256,   "uuid, bus") \
    X(35,  ASYNC_ERROR,       "ncclCommGetAsyncError",   answer,     OF_COMM,            2, 65536, "") \
    X(36,  EXCLUDED,          "shrink-excludes",         exclusion,  OF_COMM,            2, 4096,  "") \
    X(37,  CAPTURED,          "captured-operations",     captured,   OF_COMM,            3, 65536, "") \
    X(38,  COMM_GROUP,        "communicator-group",      comm_group, OF_COMM,            1, 65536, "") \
    X(39,  DEV_COMM_CREATE,   "ncclDevCommCreate",       comm_call,  CALL | OF_COMM,     1, 65536, "") \
    X(40,  GET_UNIQUE_ID,     "ncclGetUniqueId",         call,       CALL,               0, 0,     "") \
    X(41,  INIT_RANK,         "ncclCommInitRank",        comm_call,  CALL,               0, 0,     "") \
    X(42,  INIT_RANK_CONFIG,  "ncclCommInitRankConfig",  comm_call,  CALL,               0, 0,     "") \
    X(43,  INIT_SCALABLE,     "ncclCommInitRankScalable", comm_call, CALL,               0, 0,     "") \
    X(44,  INIT_ALL,          "ncclCommInitAll",         comm_call,  CALL,               0, 0,     "") \
    X(45,  SPLIT,             "ncclCommSplit",           comm_call,  CALL | OF_COMM,     1, 65536, "") \
    X(46,  SHRINK,            "ncclCommShrink",          comm_call,  CALL,               0, 0,     "") \
    X(47,  GROW,              "ncclCommGrow",            comm_call,  CALL | OF_COMM,     1, 65536, "") \
    X(48,  WINDOW_REGISTER,   "ncclCommWindowRegister",  comm_call,  CALL | OF_COMM,     1, 65536, "") \
    X(49,  SUSPEND,           "ncclCommSuspend",         comm_call,  CALL | OF_COMM,     1, 65536, "") \
    X(50,  RESUME,            "ncclCommResume",          comm_call,  CALL | OF_COMM,     1, 65536, "") \
    X(51,  FINALIZE,          "ncclCommFinalize",        comm_call,  CALL | OF_COMM,     1, 65536, "") \
    X(52,  DESTROY,           "ncclCommDestroy",         comm_call,  CALL | OF_COMM,     1, 65536, "") \
    X(53,  ABORT,             "ncclCommAbort",           comm_call,  CALL | OF_COMM,     1, 65536, "") \
    X(54,  REVOKE,            "ncclCommRevoke",          comm_call,  CALL | OF_COMM,     1, 65536, "") \
    X(55,  COMM_GET_ID,       "ncclCommGetUniqueId",     comm_call,  CALL,               0, 0,     "") \
    X(56,  GROUP_START,       "ncclGroupStart",          call,       0,                  0, 0,     "") \
    X(57,  GROUP_END,         "ncclGroupEnd",            call,       CALL,               0, 0,     "") \
    X(58,  GROUP_SIMULATE,    "ncclGroupSimulateEnd",    call,       CALL,               0, 0,     "") \
    X(60,  SET_DEVICE,        "cudaSetDevice",           gpu,        0,                  1, 256,   "") \
    X(61,  STREAM_CREATE,     "cudaStreamCreate",        stream,     0,                  1, 4096,  "") \
    X(62,  EVENT_RECORD,      "cudaEventRecord",         event,      0,                  0, 0,     "") \
    X(63,  EVENT_DESTROY,     "cudaEventDestroy",        event,      0,                  0, 0,     "") \
    X(64,  STREAM_WAIT,       "cudaStreamWaitEvent",     event,      0,                  0, 0,     "") \
    X(65,  EVENT_QUERY,       "cudaEventQuery",          query,      0,                  0, 0,     "") \
    X(66,  STREAM_QUERY,      "cudaStreamQuery",         query,      0,                  0, 0,     "") \
    X(67,  DEVICE_SYNC,       "cudaDeviceSynchronize",   sync,       CALL,               0, 0,     "") \
    X(68,  STREAM_SYNC,       "cudaStreamSynchronize",   sync,       CALL,               0, 0,     "") \
    X(69,  EVENT_SYNC,        "cudaEventSynchronize",    sync,       CALL,               0, 0,     "") \
    X(70,  MEMCPY,            "cudaMemcpy",              sync,       CALL,               0, 0,     "") \
    X(71,  MEMCPY_ASYNC,      "cudaMemcpyAsync",         sync,       CALL,               0, 0,     "") \
    X(72,  FREE,              "cudaFree",                sync,       CALL,               0, 0,     "") \
    X(73,  DEVICE_RESET,      "cudaDeviceReset",         sync,       CALL,               0, 0,     "") \
    X(74,  GRAPH_LAUNCH,      "cudaGraphLaunch",         event,      0,                  0, 0,     "") \
    X(80,  CONNECT,           "connect",                 socket,     CALL,               0, 0,     "address") \
    X(81,  CONNECTED,         "connect-result",          socket,     0,                  2, 128,   "address") \
    X(82,  BIND,              "bind",                    socket,     0,                  2, 128,   "address") \
    X(83,  LISTEN,            "listen",                  socket,     0,                  2, 128,   "address") \
    X(84,  ACCEPT,            "accept",                  socket,     0,                  2, 32,    "address") \
    X(85,  LOOKUP,            "getaddrinfo",             socket,     CALL,               0, 0,     "name") \
    X(86,  LOOKED_UP,         "lookup-result",           socket,     0,                  2, 64,    "name, address") \
    X(100, TORCH_GROUP,       "process-group",           group,      0,                  1, 65536, "") \
    X(101, GROUP_NAME,        "process-group-name",      group_call, 0,                  1, 65536, "name") \
    X(102, GROUP_PURPOSE,     "process-group-purpose",   group_call, 0,                  1, 65536, "purpose") \
    X(103, GROUP_CONNECT,     "process-group-connect",   group_call, CALL,               0, 0,     "pair") \
    X(104, GLOO_CONNECT,      "glooConnect",             comm_call,  CALL,               0, 0,     "") \
    X(105, GLOO_PREFIX,       "gloo-store-prefix",       comm_alias, OF_COMM,            1, 65536, "prefix") \
    X(106, WORK_BIND,         "glooWorkBind",            work,       0,                  0, 0,     "") \
    X(107, WORK_RUN,          "glooWorkRun",             work,       CALL,               0, 0,     "") \
    X(108, WORK_WAIT,         "glooWorkWait",            work,       CALL,               0, 0,     "") \
    X(109, STORE_OPEN,        "storeOpen",               call,       CALL,               0, 1,     "host") \
    X(110, STORE_WORKERS,     "storeWaitForWorkers",     call,       CALL,               0, 0,     "") \
    X(111, STORE_WAIT,        "storeWait",               call,       CALL,               0, 0,     "key") \
    X(112, STORE_SET,         "storeSet",                key,        0,                  1, 1024,  "key") \
    X(113, GLOO_DESTROY,      "glooDestroy",             comm_call,  CALL | OF_COMM,     1, 65536, "") \
    X(114, FOREIGN_CALL,      "foreign-call",            call,       CALL,               0, 0,     "name") \
    X(115, TORCH_HOOKS,       "torch-hooks",             hooks,      0,                  0, 1,     "") \
    X(116, MAIN_BLOCKED,      "main-thread-blocked",     blocked,    0,                  0, 1,     "") \
    X(117, GROUP_PAIR,        "process-group-pair",      group_call, 0,                  1, 65536, "name, pair") \
    X(118, BUSY,              "busy",                    busy,       0,                  1, 256,   "")
/* clang-format on */

#define X(name, ...)         \
    struct name##_fields {   \
        int64_t __VA_ARGS__; \
    };
RECORD_SHAPES(X)
#undef X

enum operation {
#define X(offset, NAME, name) OP_##NAME = (offset),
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
};

/* ---- Values of fields ---- */

enum library {
    LIBRARY_NCCL = 1,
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
    return (enum operation)(kind - (kind >= KIND_GLOO_OP ? KIND_GLOO_OP : KIND_NCCL_OP));
}

/* The calls that all members of a communicator make are counted, each in a slot. UNKNOWN for any other kind.
 */
enum { COUNTED_CALLS = KIND_RESUME - KIND_SPLIT + 2 };

static inline int counted_call_slot(unsigned kind) {
    if (kind == KIND_DEV_COMM_CREATE)
        return COUNTED_CALLS - 1;
    return kind >= KIND_SPLIT && kind <= KIND_RESUME ? (int)kind - KIND_SPLIT : UNKNOWN;
}

static inline bool is_collective(enum operation operation) {
    return operation < OP_SEND;
}

static inline bool is_pairwise(enum operation operation) {
    return operation == OP_SEND || operation == OP_RECV;
}
