/* modes SCENARIO...: three processes do something on which the modes differ, and print what they saw, as
 * lines of "RANK NAME VALUE". */
#include "common.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/mman.h>

enum { RANKS = 3, LAST = RANKS - 1, SMALL = 16, LARGE = 600000, TRIES = 12, WINDOW_MS = 200 };

static ncclComm_t comm;
static struct {
    pthread_barrier_t barrier;
    pid_t pids[RANKS];
    _Atomic int launched;
} * shared;

static void report(const char *name, long value) {
    dprintf(STDOUT_FILENO, "%d %s %ld\n", rank, name, value);
}

static void meet(void) {
    pthread_barrier_wait(&shared->barrier);
}

/* Gives whatever can finish the time to. */
static void linger(void) {
    meet();
    usleep(WINDOW_MS * 1000);
}

static void send_or_receive(int *in, int *out, int count, ncclDataType_t type) {
    if (rank == 0)
        CHECK(ncclSend(in, count, type, LAST, comm, stream));
    if (rank == LAST)
        CHECK(ncclRecv(out, count, type, 0, comm, stream));
}

/* NCCL connects at first use, and until then a lone rank blocks on the host. */
static void warm_up(void) {
    int *data = counting(0, LARGE);
    for (int count = SMALL; count; count = count == SMALL ? LARGE : 0) {
        send_or_receive(data, data, count, ncclInt);
        CHECK(ncclAllReduce(data, data, count, ncclInt, ncclMax, comm, stream));
        CHECK(ncclBcast(data, count, ncclInt, 0, comm, stream));
    }
    CHECK(cudaStreamSynchronize(stream));
}

/* ---- The last rank is late ---- */

enum call { SEND, BROADCAST, REDUCE, ALL_REDUCE };

static void enqueue(enum call call, int *in, int *out, int count) {
    if (call == SEND)
        send_or_receive(in, out, count, ncclInt);
    else if (call == BROADCAST)
        CHECK(ncclBroadcast(in, out, count, ncclInt, 0, comm, stream));
    else if (call == REDUCE)
        CHECK(ncclReduce(in, out, count, ncclInt, ncclMin, LAST, comm, stream));
    else
        CHECK(ncclAllReduce(in, out, count, ncclInt, ncclMin, comm, stream));
}

/* Reports how many of `times` calls finish alone. Each input is wiped as soon as its call has finished. */
static void finish_alone(const char *name, enum call call, int count, int times) {
    int *in = counting(rank, times * count), *out = counting(-1, times * count), finished = 0;
    cudaEvent_t events[TRIES];
    if (rank == LAST) {
        linger();
        meet();
    }
    for (int i = 0; i < times; i++) {
        enqueue(call, in + i * count, out + i * count, count);
        CHECK(cudaMemsetAsync(in + i * count, 0, count * sizeof *in, stream));
        CHECK(cudaEventCreate(&events[i]));
        CHECK(cudaEventRecord(events[i], stream));
    }
    if (rank != LAST) {
        linger();
        for (int i = 0; i < times; i++)
            finished += cudaEventQuery(events[i]) == cudaSuccess;
        report(name, finished);
        meet();
    }
    CHECK(cudaStreamSynchronize(stream));
    CHECK(rank == LAST && count_wrong(out, 0, 1, times * count));
}

static void early(void) {
    finish_alone("small_sends", SEND, SMALL, TRIES);
    finish_alone("large_send", SEND, LARGE, 1);
    finish_alone("broadcasts", BROADCAST, SMALL, 2);
    finish_alone("reduces", REDUCE, SMALL, 2);
    finish_alone("all_reduce", ALL_REDUCE, SMALL, 1);
}

static bool is_running(pid_t pid) {
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    CHECK(!file || fscanf(file, "%*d (%*[^)]) %c", &state) != 1);
    fclose(file);
    return state == 'R';
}

/* Rank 0 waits in a synchronisation and rank 1 in a copy, unless their queues fill first. The last rank
 * reports how many launches have returned, and in how many of 100 samples each rank was on the CPU. */
static void waits(void) {
    int *data = counting(0, SMALL), host, running[LAST] = {0};
    shared->pids[rank] = getpid();
    if (rank == LAST) {
        linger();
        for (int i = 0; i < 100; i++, usleep(1000))
            for (int r = 0; r < LAST; r++)
                running[r] += is_running(shared->pids[r]);
        report("launched", shared->launched);
        report("running0", running[0]);
        report("running1", running[1]);
    } else {
        meet();
    }
    for (int i = 0; i < TRIES; i++) {
        if (i % 2) /* the simulator takes any address for a compute kernel */
            CHECK(cudaLaunchKernel(&host, (dim3){1, 1, 1}, (dim3){1, 1, 1}, NULL, 0, stream));
        else
            CHECK(ncclAllReduce(data, data, SMALL, ncclInt, ncclMax, comm, stream));
        shared->launched += rank == 0;
    }
    if (rank == 1)
        CHECK(cudaMemcpyAsync(&host, data, sizeof host, cudaMemcpyDeviceToHost, stream));
    CHECK(count_wrong(data, 0, 1, SMALL));
}

/* ---- The last rank disagrees ---- */

static void disagree(const char *how, int *in, int *out, int count) {
    bool odd = rank == LAST;
    if (!strcmp(how, "pair"))
        send_or_receive(in, out, count, ncclInt);
    else if (!strcmp(how, "root"))
        CHECK(ncclBroadcast(in, out, count, ncclInt, odd, comm, stream));
    else if (odd && !strcmp(how, "kind"))
        CHECK(ncclBroadcast(in, out, count, ncclInt, 0, comm, stream));
    else
        CHECK(ncclAllReduce(in, out, count, odd && !strcmp(how, "type") ? ncclFloat : ncclInt, ncclMin, comm,
                            stream));
}

/* Reports how many elements are wrong. Nothing past the output may change, and the next calls must work.
 * With EXPECT_HANG set, it reports whether the call is still pending after a while, and exits. */
static void mismatch(const char *how) {
    bool shorter = rank == LAST && (!strcmp(how, "count") || !strcmp(how, "pair"));
    int count = shorter ? SMALL : LARGE, *in = counting(rank, count), *out = counting(0, LARGE + SMALL);
    disagree(how, in, out, count);
    if (getenv("EXPECT_HANG")) {
        linger();
        report("pending", cudaStreamQuery(stream) == cudaErrorNotReady);
        meet();
        if (!rank)
            await_ranks();
        _exit(0);
    }
    report(how, count_wrong(out, 0, 1, count));
    CHECK(count_wrong(out + count, count, 1, LARGE + SMALL - count));
    CHECK(ncclAllReduce(in, out, SMALL, ncclInt, ncclMin, comm, stream));
    CHECK(count_wrong(out, 0, 1, SMALL));
    send_or_receive(in, out, SMALL, ncclInt);
    CHECK(count_wrong(out, 0, 1, SMALL));
}

int main(int argc, char **argv) {
    pthread_barrierattr_t attributes;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared == MAP_FAILED);
    CHECK(pthread_barrierattr_init(&attributes));
    CHECK(pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
    CHECK(pthread_barrier_init(&shared->barrier, &attributes, RANKS));
    start_ranks(RANKS);
    comm = connect_ranks(RANKS);
    warm_up();
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "early"))
            early();
        else if (!strcmp(argv[i], "waits"))
            waits();
        else
            mismatch(argv[i]);
    }
    CHECK(ncclCommDestroy(comm));
    await_ranks();
}
