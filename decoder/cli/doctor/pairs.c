/* A small all-reduce between each pair of GPUs, each in a process of its own, as in a job. */
#include "decoder/cli/doctor/examination.h"

#include "common/host/route.h"
#include "decoder/cli/doctor/child.h"

#include <fcntl.h>
#include <unistd.h>

#define CONNECTED "doctor: connected\n"
#define FINISHED "doctor: finished\n"
#define WRONG_SUMS "doctor: wrong sums: "

/* Each hang costs the timeout, and may leave a GPU in a bad way. */
enum { ELEMENTS = 1 << 18, MOST_FAILURES = 3, NCCL_INT32 = 2, NCCL_SUM = 0 };

struct nccl_id {
    char bytes[128];
};

struct side {
    const char *nccl;
    bool peer_access;
    int rank, ordinal, id_pipe[2];
};

/* ---- In the children ---- */

static void keep_to_this_host(bool peer_access) {
    static const char *const settings[][2] = {{"NCCL_SOCKET_IFNAME", "lo"},  {"NCCL_IB_DISABLE", "1"},
                                              {"NCCL_NET_PLUGIN", "none"},   {"NCCL_NET", "Socket"},
                                              {"NCCL_RAS_ENABLE", "0"},      {"NCCL_DEBUG", "INFO"},
                                              {"NCCL_DEBUG_SUBSYS", "INIT"}, {"NCCL_DEBUG_FILE", ""}};
    for (size_t i = 0; i < COUNT(settings); i++)
        setenv(settings[i][0], settings[i][1], true);
    unsetenv("NCCL_COMM_ID");
    setenv("NCCL_P2P_DISABLE", peer_access ? "0" : "1", true);
}

static void *connect_side(const struct side *side, void *cuda, void *nccl) {
    int device, version;
    void *context, *comm;
    struct nccl_id id;
    CHILD_CALL(nccl, ncclGetVersion, (int *), &version);
    printf("doctor: NCCL %s\n", nccl_release_text(version));
    CHILD_CALL(cuda, cuInit, (unsigned), 0);
    CHILD_CALL(cuda, cuDeviceGet, (int *, int), &device, side->ordinal);
    CHILD_CALL(cuda, cuDevicePrimaryCtxRetain, (void **, int), &context, device);
    CHILD_CALL(cuda, cuCtxSetCurrent, (void *), context);
    if (side->rank == 0)
        CHILD_CALL(nccl, ncclGetUniqueId, (struct nccl_id *), &id);
    child_check((side->rank ? read(side->id_pipe[0], &id, sizeof id)
                            : write(side->id_pipe[1], &id, sizeof id)) != sizeof id,
                "passing NCCL's id");
    CHILD_CALL(nccl, ncclCommInitRank, (void **, int, struct nccl_id, int), &comm, 2, id, side->rank);
    return comm;
}

static void reduce_side(const void *context) {
    const struct side *side = context;
    keep_to_this_host(side->peer_access);
    void *nccl = child_load(side->nccl), *cuda = child_load("libcuda.so.1");
    void *comm = connect_side(side, cuda, nccl);
    int32_t *numbers = allocate(ELEMENTS, sizeof *numbers);
    size_t bytes = ELEMENTS * sizeof *numbers, wrong = 0;
    uint64_t memory;
    for (int i = 0; i < ELEMENTS; i++)
        numbers[i] = (i + 1) * (side->rank + 1);
    CHILD_CALL(cuda, cuMemAlloc_v2, (uint64_t *, size_t), &memory, bytes);
    CHILD_CALL(cuda, cuMemcpyHtoD_v2, (uint64_t, void *, size_t), memory, numbers, bytes);
    printf(CONNECTED);
    CHILD_CALL(nccl, ncclAllReduce, (uint64_t, uint64_t, size_t, int, int, void *, void *), memory, memory,
               ELEMENTS, NCCL_INT32, NCCL_SUM, comm, NULL);
    CHILD_CALL(cuda, cuCtxSynchronize, (void));
    CHILD_CALL(cuda, cuMemcpyDtoH_v2, (void *, uint64_t, size_t), numbers, memory, bytes);
    for (int i = 0; i < ELEMENTS; i++)
        wrong += numbers[i] != (i + 1) * 3;
    if (wrong)
        printf(WRONG_SUMS "%zu of %d\n", wrong, ELEMENTS);
    printf(FINISHED);
    pause(); /* the peer may still be reading this GPU's memory */
}

/* ---- In the parent ---- */

struct series {
    int tested, failed, over_p2p;
    const char *failure, *detail; /* of the first failure */
    char *pairs;                  /* those that failed */
    const char *unloadable;       /* why NCCL could not be loaded */
};

static bool used_p2p(const struct child *child) {
    struct route route;
    for (const char *line = child->text; line; line = strchr(line + 1, '\n'))
        if (route_parse(line, &route))
            return route.transport == TRANSPORT_P2P;
    return false;
}

static const char *either_said(const struct child children[2], const char *label) {
    return child_said(&children[0], label) ?: child_said(&children[1], label);
}

/* NULL if the pair passed. */
static const char *judge(const struct examination *exam, struct child children[2], const char **detail) {
    bool connected = children_await(children, 2, CONNECTED, START_TIMEOUT_NS);
    if (connected && children_await(children, 2, FINISHED, exam->timeout_ns)) {
        *detail = either_said(children, WRONG_SUMS);
        return *detail ? "gives wrong sums" : NULL;
    }
    if (child_has_ended(&children[0]) || child_has_ended(&children[1])) {
        *detail = either_said(children, "NCCL WARN ") ?: either_said(children, "failed: ") ?: "it crashed";
        return "fails";
    }
    *detail = connected ? format("not done after %s", duration_text(exam->timeout_ns)) : "while connecting";
    return "hangs";
}

static void test_pair(struct examination *exam, struct series *series, struct side side, int first,
                      int second) {
    if (pipe2(side.id_pipe, O_CLOEXEC))
        side.id_pipe[0] = side.id_pipe[1] = -1; /* the children will say so */
    struct child children[2];
    for (side.rank = 0; side.rank < 2; side.rank++) {
        side.ordinal = side.rank ? second : first;
        children[side.rank] = child_start(reduce_side, &side);
    }
    const char *detail = NULL, *failure = judge(exam, children, &detail);
    const char *release = either_said(children, "doctor: NCCL ");
    if (release)
        profile_add(&exam->profile, "nccl.version", release);
    else if (failure)
        series->unloadable = detail;
    series->tested++;
    series->over_p2p += used_p2p(&children[0]);
    if (failure && !series->failed++) {
        series->failure = failure;
        series->detail = detail;
    }
    if (failure)
        append(&series->pairs, "%s%d-%d", series->pairs ? ", " : "", first, second);
    for (int i = 0; i < 2; i++) {
        child_end(&children[i]);
        close(side.id_pipe[i]);
    }
}

static struct series test_pairs(struct examination *exam, int gpus, struct side side) {
    struct series series = {0};
    for (int first = 0; first < gpus; first++)
        for (int second = first + 1; second < gpus && series.failed < MOST_FAILURES && !series.unloadable;
             second++)
            test_pair(exam, &series, side, first, second);
    return series;
}

static void report(struct examination *exam, const struct series *series, int gpus, const char *how,
                   const char *advice) {
    const char *name = format("test.%s_peer_access", how), *code = format("all-reduce-%s-peer-access", how);
    int untested = gpus * (gpus - 1) / 2 - series->tested;
    profile_add(&exam->profile, name, series->failure ?: "passes");
    char *text = format("all-reduce %s peer access (experimental) ", how);
    if (series->failed) {
        profile_add(&exam->profile, format("%s.pairs", name), series->pairs);
        append(&text, "%s between GPUs %s: %s", series->failure, series->pairs, series->detail);
    } else {
        append(&text, "gives the right sums between %d pair%s of GPUs", series->tested,
               series->tested == 1 ? "" : "s");
    }
    if (!series->failed && equal(how, "with"))
        append(&text, "; NCCL chose P2P for %d", series->over_p2p);
    if (untested)
        append(&text, "; %d more pair%s not tried", untested, untested == 1 ? "" : "s");
    conclude(exam, code, series->failed ? GRADE_ERROR : GRADE_OK, text, series->failed ? advice : NULL);
}

void examine_pairs(struct examination *exam, int gpus, const char *nccl) {
    struct series without = test_pairs(exam, gpus, (struct side){.nccl = nccl});
    if (without.unloadable) {
        conclude(exam, "all-reduce", GRADE_WARNING, format("no all-reduce was tried: %s", without.unloadable),
                 "name NCCL with --nccl PATH, or add -- COMMAND to use the one that your program loads");
        return;
    }
    struct series with = test_pairs(exam, gpus, (struct side){.nccl = nccl, .peer_access = true});
    const char *general =
        "run the job with NCCL_DEBUG=INFO, and look for Xid errors: sudo dmesg | grep -i xid";
    report(exam, &with, gpus, "with",
           without.failed ? general
                          : "peer access is advertised and does not work: export NCCL_P2P_DISABLE=1 until "
                            "the driver, the IOMMU or ACS is put right");
    report(exam, &without, gpus, "without", general);
}
