/* Jobs that make many records. */
#include "common/hash.h"
#include "scenario.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static struct ring_header *ring;
static void *world;

static void reduce_many(long steps) {
    static uint64_t step;
    for (long i = 0; i < steps; i++) {
        if (i % 32 == 0)
            wait_for_room(ring);
        reduce(world, 1 + hash_mix(0, ++step) % 100000);
    }
}

SCENARIO(simple) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(listen(fd, 1) == 0);
    world = join(0, 1);
    reduce(world, 1);
    CHECK(ncclBcast(NULL, 1, 0, 0, world, NULL) == 0);
}

/* STATUS: looks at the network, as a download tool does. */
SCENARIO(helper) {
    use_network();
    exit((int)number(arguments[0]));
}

/* Says who made the second call. */
SCENARIO(asks_for_its_device) {
    int device;
    extern const char __executable_start[], etext[];
    int first = cudaGetDevice(&device);
    join(0, 1);
    CHECK(cudaGetDevice(&device) == first);
    uintptr_t caller = (uintptr_t)mock_last_caller();
    puts(caller >= (uintptr_t)__executable_start && caller < (uintptr_t)etext ? "direct" : "hooked");
}

static void *keep_reducing(void *unused) {
    for (void *comm = join(0, 1);; usleep(50))
        for (int i = 0; i < 50; i++)
            reduce(comm, 1);
    return unused;
}

static void die_of_bus_error(int signal_number) {
    _exit(signal_number);
}

static void *record_and_stay(void *barrier) {
    CHECK(kill(NO_PROCESS, SIGCHLD) < 0);
    pthread_barrier_wait(barrier);
    return NULL;
}

/* Each records while all the others hold a chunk. */
static void start_many_threads(long count) {
    pthread_barrier_t barrier;
    pthread_t threads[count];
    CHECK(pthread_barrier_init(&barrier, NULL, count) == 0);
    for (long i = 0; i < count; i++)
        threads[i] = start_thread(record_and_stay, &barrier);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* A worker that is killed with a record in its ring alone. */
static void kill_a_worker(bool reaps) {
    siginfo_t death;
    pid_t child = fork();
    if (child == 0) {
        use_network();
        raise(SIGKILL);
    }
    if (reaps)
        CHECK(status_of(child) == SIGKILL);
    else
        CHECK(syscall(SYS_waitid, P_PID, child, &death, WEXITED | WNOWAIT, NULL) == 0);
}

/* Obeys a command a line, and answers each with "ok". */
SCENARIO(obey) {
    for (char line[64]; fgets(line, sizeof line, stdin); puts("ok")) {
        long count = strtol(line + strcspn(line, " "), NULL, 10);
        struct sigaction once = {.sa_handler = die_of_bus_error, .sa_flags = SA_RESETHAND};
        if (!strncmp(line, "join", 4))
            world = join(0, 1);
        else if (!strncmp(line, "pace", 4))
            ring = count ? find_ring() : NULL;
        else if (!strncmp(line, "reduce", 6))
            reduce_many(count);
        else if (!strncmp(line, "round", 5))
            wait_for_round(find_ring());
        else if (!strncmp(line, "network", 7))
            use_network();
        else if (!strncmp(line, "signal", 6))
            CHECK(kill(NO_PROCESS, SIGCHLD) < 0);
        else if (!strncmp(line, "thread", 6))
            start_thread(keep_reducing, NULL);
        else if (!strncmp(line, "crowd", 5))
            start_many_threads(count);
        else if (!strncmp(line, "worker", 6))
            kill_a_worker(count);
        else if (!strncmp(line, "handle", 6))
            CHECK(sigaction(SIGBUS, &once, NULL) == 0);
        else if (!strncmp(line, "raise", 5))
            raise(SIGBUS);
        else if (!strncmp(line, "limit", 5))
            CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){count, count}) == 0);
        else
            CHECK(false);
    }
}

/* Passes its argument as an id, a tensor and a payload. */
SCENARIO(hold_a_secret) {
    struct unique_id id = {""};
    struct sockaddr_in address = {AF_INET, htons(4000), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    snprintf(id.bytes, sizeof id.bytes, "%s", arguments[0]);
    CHECK(ncclCommInitRank(&world, 1, id, 0) == 0 && ncclBcast(id.bytes, sizeof id, 0, 0, world, NULL) == 0);
    CHECK(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(send(fd, &id, sizeof id, 0) > 0 && recv(fd, &id, sizeof id, 0) > 0);
    raise(SIGKILL); /* leaves the ring, which is not compressed */
}

static volatile sig_atomic_t interruptions;

static void interrupt(int signal_number __attribute__((unused))) {
    int saved_errno = errno;
    kill(NO_PROCESS, SIGCHLD);
    interruptions++;
    errno = saved_errno;
}

/* A handler records, often in the middle of another record. Prints the steps and the interruptions. */
SCENARIO(be_interrupted) {
    long steps = 0;
    world = join(0, 1);
    struct ring_header *own_ring = find_ring();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART}, NULL);
    for (; interruptions < 300; steps += 500) {
        wait_for_room(own_ring);
        ualarm(10, 0);
        reduce_many(500);
    }
    ualarm(0, 0);
    printf("%ld %d\n", steps, interruptions);
}

/* ---- Writers to be killed ---- */

enum { WRITERS = 24 };
static int64_t *reached;

/* Each record holds enough to tell whether it is whole. survivors.c checks that. */
static void *write_forever(void *place) {
    uint64_t index = (int64_t *)place - reached;
    void *comm = join(0, 1);
    for (uint64_t seq = 1;; seq++) {
        wait_for_room(ring);
        uint64_t noise = hash_mix(index, seq) >> 9 << 8 | index << 1 | 1;
        ncclAllReduce(NULL, place, noise, 0, 0, comm, (void *)hash_mix(noise, 0));
    }
    return NULL;
}

/* FILE OPERATIONS: counts in FILE each thread's calls that reached the mock, and says when there are that
 * many. */
SCENARIO(be_killed) {
    int fd = open(arguments[0], O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(fd >= 0 && ftruncate(fd, WRITERS * sizeof *reached) == 0);
    reached = mmap(NULL, WRITERS * sizeof *reached, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    cudaSetDevice(0);
    ring = find_ring();
    for (int i = 0; i < WRITERS; i++)
        start_thread(write_forever, &reached[i]);
    for (int64_t sum = 0; sum < number(arguments[1]); usleep(200))
        for (int i = sum = 0; i < WRITERS; i++)
            sum += ((volatile int64_t *)reached)[i];
    puts("ready");
    for (;;)
        pause();
}

/* ---- Long lives ---- */

static void poll_events(long polls, uintptr_t events) {
    int state;
    for (long i = 0; i < polls; i++) {
        CHECK(cudaEventQuery((void *)(0x1000 + i % events * 64)) == 600);
        CHECK(ncclCommGetAsyncError(world, &state) == 0 && cudaSetDevice(0) == 0);
    }
}

SCENARIO(keep_polling) {
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    world = join(0, 1);
    reduce_many(100);
    poll_events(number(arguments[0]), 2000);
    CHECK(listen(listener, 1) == 0);
    for (int i = 0; i < 50000; i++)
        CHECK(accept(listener, NULL, NULL) < 0 && recv(listener, &i, 1, 0) < 0);
}

/* RANK STEPS: rank 1 of 2 misses the operation after that many. */
SCENARIO(run_long_and_hang) {
    int rank = (int)number(arguments[0]);
    world = join(rank, 2);
    ring = find_ring();
    for (long left = number(arguments[1]); left > 0; left -= 100) {
        reduce_many(100);
        cudaStreamSynchronize(NULL);
    }
    puts("ready");
    mock_hang();
    if (rank == 0) {
        reduce_many(1);
        cudaStreamSynchronize(NULL);
    }
    for (;;)
        pause();
}

static pthread_key_t late_key;

/* It records in every round of destructors, and so after the library's own. */
static void record_late(void *value) {
    cudaStreamSynchronize(NULL);
    pthread_setspecific(late_key, value);
}

static void *live_briefly(void *unused) {
    void *comm = join(0, 1);
    reduce(comm, 1);
    pthread_setspecific(late_key, &late_key);
    CHECK(ncclCommDestroy(comm) == 0);
    return unused;
}

static void print_footprint(void) {
    char line[4400] = "";
    int mappings = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    while (file && fgets(line, sizeof line, file))
        mappings++;
    CHECK(file && freopen("/proc/self/status", "r", file));
    while (fgets(line, sizeof line, file) && strncmp(line, "RssAnon:", 8) != 0)
        continue;
    printf("%d %d %ld\n", mappings, count_entries("/proc/self/fd"), number(line + 8));
    fclose(file);
}

/* Prints its mappings, descriptors and kB of memory after each third of that many threads. */
SCENARIO(churn) {
    world = join(0, 1);
    ring = find_ring();
    pthread_key_create(&late_key, record_late);
    for (int third = 0; third < 3; third++) {
        for (long i = 0; i < number(arguments[0]) / 3; i++) {
            pthread_join(start_thread(live_briefly, NULL), NULL);
            wait_for_room(ring);
        }
        wait_for_round(ring);
        print_footprint();
    }
}

int main(int argc __attribute__((unused)), char **argv) {
    return run_scenario(argv);
}
