/* Times a traced ncclAllReduce against the floor: two timestamps and 80 bytes into a ring that nobody reads.
 * Run it with the library preloaded, as scripts/bench does. The three kinds of call take turns, so that a
 * busy machine slows them alike. */
#include "common/clock.h"
#include "tests/bench/noop.h"

#include <err.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BATCHES = 401, CALLS = 2000, REST_US = 3000, FLAT_OUT_CALLS = 5000000, RING_BYTES = 4 << 20 };
enum method { BARE, FLOOR, TRACED, METHODS };

static struct slot {
    uint64_t entered, left, arguments[7];
    _Atomic uint64_t committed;
} * slots;
static void *world;

static uint64_t tick(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return clock_ns(CLOCK_MONOTONIC);
#endif
}

static int floor_all_reduce(const void *in, void *out, size_t count, int type, int reduction, void *comm,
                            void *stream) {
    static size_t next;
    struct slot *slot = &slots[next];
    next = next + 1 < RING_BYTES / sizeof *slot ? next + 1 : 0;
    *slot = (struct slot){
        tick(),
        0,
        {(uintptr_t)in, (uintptr_t)out, count, type, reduction, (uintptr_t)comm, (uintptr_t)stream}};
    int result = untraced_all_reduce(in, out, count, type, reduction, comm, stream);
    slot->left = tick();
    atomic_store_explicit(&slot->committed, 1, memory_order_release);
    return result;
}

static double nanoseconds_per_call(all_reduce_function *volatile function, int calls) {
    static float data[1];
    int64_t began = clock_ns(CLOCK_MONOTONIC);
    for (int i = 0; i < calls; i++)
        function(data, data, 1024 + i % 8, 7, 0, world, data);
    return (double)(clock_ns(CLOCK_MONOTONIC) - began) / calls;
}

static int compare(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void print_row(const char *name, double bare, double floor, double traced) {
    printf("%-14s %7.1f %7.1f %7.1f %13.2f\n", name, bare, floor, traced, traced / floor);
}

int main(void) {
    all_reduce_function *functions[METHODS] = {untraced_all_reduce, floor_all_reduce, ncclAllReduce};
    static double times[METHODS][BATCHES];
    if (functions[TRACED] == functions[BARE])
        errx(2, "libranktrace.so is not preloaded; run scripts/bench");
    slots = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (slots == MAP_FAILED)
        err(1, "mmap");
    ncclCommInitAll(&world, 1, NULL);

    /* The rests let the library's thread drain the ring, as it can in any real job. */
    for (int batch = 0; batch < BATCHES; batch++, usleep(REST_US))
        for (int method = 0; method < METHODS; method++)
            times[method][batch] = nanoseconds_per_call(functions[method], CALLS);
    double flat_out[METHODS];
    for (int method = 0; method < METHODS; method++) {
        qsort(times[method], BATCHES, sizeof **times, compare);
        flat_out[method] = nanoseconds_per_call(functions[method], FLAT_OUT_CALLS);
    }
    printf("ns per call       bare   floor  traced  traced/floor\n");
    print_row("median batch", times[BARE][BATCHES / 2], times[FLOOR][BATCHES / 2],
              times[TRACED][BATCHES / 2]);
    print_row("fastest batch", times[BARE][0], times[FLOOR][0], times[TRACED][0]);
    print_row("without rests", flat_out[BARE], flat_out[FLOOR], flat_out[TRACED]);
}
