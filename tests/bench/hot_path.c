/* hot_path THREADS BATCHES: the CPU time of an ncclAllReduce under whichever tracer is there, beside the
 * floor: two timestamps and 80 bytes into a ring that nobody reads.
 *
 * The three kinds of call take turns, so that a busy machine slows them alike. */
#include "tests/bench/noop.h"
#include "tests/bench/timing.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_THREADS = 64, MAX_BATCHES = 2000, CALLS = 2000, REST_US = 3000, RING_BYTES = 4 << 20 };
enum method { BARE, FLOOR, TRACED, METHODS };

struct slot {
    uint64_t entered, left, arguments[7];
    _Atomic uint64_t committed;
};

static __thread struct slot *slots;
static __thread size_t next_slot;
static int threads, batches;
static pthread_barrier_t together;
static double times[METHODS][MAX_THREADS * MAX_BATCHES];
static _Atomic int64_t callers_ns;

static uint64_t tick(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return clock_ns(CLOCK_MONOTONIC);
#endif
}

static __attribute__((noinline)) int floor_all_reduce(const void *in, void *out, size_t count, int type,
                                                      int reduction, void *comm, void *stream) {
    struct slot *slot = &slots[next_slot];
    next_slot = next_slot + 1 < RING_BYTES / sizeof *slot ? next_slot + 1 : 0;
    *slot = (struct slot){
        tick(),
        0,
        {(uintptr_t)in, (uintptr_t)out, count, type, reduction, (uintptr_t)comm, (uintptr_t)stream}};
    int result = untraced_all_reduce(in, out, count, type, reduction, comm, stream);
    slot->left = tick();
    atomic_store_explicit(&slot->committed, 1, memory_order_release);
    return result;
}

/* Inlined, so that each call goes through the PLT as a job's does: that is where uftrace catches it. */
static inline __attribute__((always_inline)) double ns_per_call(all_reduce_function *function, void *comm) {
    static float data[1];
    int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < CALLS; i++)
        function(data, data, 1024 + i % 8, 7, 0, comm, data);
    return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began) / CALLS;
}

static void *measure(void *number) {
    void *comm;
    slots = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (slots == MAP_FAILED)
        err(1, "mmap");
    ncclCommInitAll(&comm, 1, NULL);
    for (size_t first = (uintptr_t)number * batches, at = first; at < first + batches; at++) {
        usleep(REST_US * threads); /* lets a tracer drain its buffers, as it can in any real job */
        pthread_barrier_wait(&together);
        times[BARE][at] = ns_per_call(untraced_all_reduce, comm);
        times[FLOOR][at] = ns_per_call(floor_all_reduce, comm);
        times[TRACED][at] = ns_per_call(ncclAllReduce, comm);
    }
    callers_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 3)
        errx(2, "usage: hot_path THREADS BATCHES");
    threads = count_argument(argv[1], MAX_THREADS);
    batches = count_argument(argv[2], MAX_BATCHES);
    pthread_t ids[MAX_THREADS];
    pthread_barrier_init(&together, NULL, threads);
    for (uintptr_t i = 0; i < (uintptr_t)threads; i++)
        if (pthread_create(&ids[i], NULL, measure, (void *)i))
            errx(1, "cannot start a thread");
    for (int i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);

    size_t count = (size_t)threads * batches;
    int64_t others_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(CLOCK_THREAD_CPUTIME_ID) - callers_ns;
    printf("{\"calls\": %zu, \"bare\": %.2f, \"floor\": %.2f, \"traced\": %.2f, \"other_threads\": %.2f}\n",
           count * CALLS, median(times[BARE], count), median(times[FLOOR], count),
           median(times[TRACED], count), (double)others_ns / (double)(count * CALLS));
}
