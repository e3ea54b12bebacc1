/* Fills the recorder's fixed tables. */
#include "scenario.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

enum { MOST_COMMS = 8192 };

static int own_rank(void) {
    return (int)number(getenv("RANK"));
}

static void *join_as(const char *name, long index, int rank, int size) {
    struct unique_id id = {""};
    void *comm = NULL;
    snprintf(id.bytes, sizeof id.bytes, "%s %ld", name, index);
    CHECK(ncclCommInitRank(&comm, size, id, rank) == 0);
    if (index % 64 == 0) {
        static struct ring_header *ring;
        wait_for_room(ring = ring ?: find_ring());
    }
    return comm;
}

static void step(void *comm) {
    reduce(comm, 1);
    CHECK(cudaStreamSynchronize(NULL) == 0);
}

static _Noreturn void *rest(void *unused __attribute__((unused))) {
    for (;;)
        pause();
}

/* CROWDED SLEEPER: the ranks with a bit in CROWDED fill their table. All then make one more communicator, and
 * wait in it for SLEEPER, if that is a rank. */
SCENARIO(communicators) {
    int rank = own_rank(), sleeper = (int)number(arguments[1]);
    step(join_as("world", 0, rank, 3));
    for (long i = 1; i < MOST_COMMS && number(arguments[0]) >> rank & 1; i++)
        join_as(getenv("RANK"), i, 0, 1);
    void *last = join_as("last", 0, rank, 3);
    step(last);
    puts("ready");
    if (rank == sleeper)
        rest(NULL);
    if (sleeper >= 0)
        mock_hang();
    step(last);
}

/* So many operations that a reader starts at a checkpoint. */
static void outlast_a_checkpoint(void *comm) {
    struct ring_header *ring = find_ring();
    for (int i = 0; i < 60000; i++) {
        step(comm);
        if (i % 256 == 0)
            wait_for_room(ring);
    }
}

SCENARIO(ended_communicators) {
    CHECK(cudaSetDevice(0) == 0);
    void *world = join(0, 1);
    for (long i = 0; i < 2 * MOST_COMMS; i++)
        CHECK(ncclCommDestroy(join_as("brief", i, 0, 1)) == 0);
    outlast_a_checkpoint(world);
}

SCENARIO(fixed_ids) {
    setenv("NCCL_COMM_ID", "127.0.0.1:1", true);
    for (int rank = 0; rank < 260; rank++)
        join_as("fixed", 0, rank, 260);
}

static void await_snapshot(void) {
    struct ring_header *ring = find_ring();
    for (int i = 0; i < 6; i++)
        wait_for_round(ring);
}

static void *wait_for_gpu(void *unused __attribute__((unused))) {
    cudaStreamSynchronize(NULL);
    return NULL;
}

SCENARIO(threads) {
    void *comm = join(0, 1);
    struct ring_header *ring = find_ring();
    mock_hang();
    for (int i = 0; i < 1100; i++) {
        start_thread(wait_for_gpu, NULL);
        wait_for_room(ring);
    }
    await_snapshot();
    for (int i = 0; i < 60000; i++) {
        reduce(comm, 1);
        wait_for_room(i % 256 ? NULL : ring);
    }
}

SCENARIO(children) {
    pid_t children[130];
    step(join(0, 1));
    for (int i = 0; i < 130; i++)
        if (!(children[i] = fork()))
            rest(NULL);
    await_snapshot();
    for (int i = 0; i < 130; i++)
        CHECK(children[i] > 0 && kill(children[i], SIGKILL) == 0);
}

SCENARIO(variables) {
    static char long_value[3000];
    memset(long_value, '1', sizeof long_value - 1);
    setenv("CUDA_VISIBLE_DEVICES", long_value, true);
    for (int i = 0; i < 300; i++) {
        char name[32];
        snprintf(name, sizeof name, "NCCL_MADE_UP_%d", i);
        setenv(name, "1", true);
    }
    step(join(0, 1));
}

static int begin_connect(const struct sockaddr_in *address, int lowest) {
    int made = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), fd = fcntl(made, F_DUPFD, lowest);
    CHECK(fd >= 0 && close(made) == 0);
    CHECK(connect(fd, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EINPROGRESS);
    return fd;
}

static int listen_at(const struct sockaddr_in *address, int backlog) {
    struct rlimit descriptors;
    CHECK(getrlimit(RLIMIT_NOFILE, &descriptors) == 0);
    descriptors.rlim_cur = 2048;
    CHECK(setrlimit(RLIMIT_NOFILE, &descriptors) == 0);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(fd, (const struct sockaddr *)address, sizeof *address) == 0 && listen(fd, backlog) == 0);
    return fd;
}

/* The first connection fills the listener's queue, so that the others stay under way. */
SCENARIO(connects) {
    struct sockaddr_in address = {AF_INET, htons(20000), {htonl(INADDR_LOOPBACK)}};
    step(join(0, 1));
    listen_at(&address, 0);
    begin_connect(&address, 0);
    begin_connect(&address, 100);
    begin_connect(&address, 100 + 1024);
}

SCENARIO(open_sockets) {
    struct sockaddr_in address = {AF_INET, htons(20000), {htonl(INADDR_LOOPBACK)}};
    step(join(0, 1));
    int listener = listen_at(&address, 1);
    for (int i = 0; i < 300; i++) {
        begin_connect(&address, 0);
        CHECK(accept(listener, NULL, NULL) >= 0);
    }
    await_snapshot();
}

/* COUNT: connects to that many listeners, on the ports from 20000, and each hangs up. */
SCENARIO(sockets) {
    void *comm = join(0, 1);
    for (int i = 0; i < number(arguments[0]); i++) {
        struct sockaddr_in address = {AF_INET, htons(20000 + i), {htonl(INADDR_LOOPBACK)}};
        int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
        CHECK(connect(client, (struct sockaddr *)&address, sizeof address) == 0);
        CHECK(close(accept(listener, NULL, NULL)) == 0 && recv(client, &(char){0}, 1, 0) == 0);
        close(client);
        close(listener);
    }
    outlast_a_checkpoint(comm);
    if (arguments[1])
        abort();
}

int main(int count __attribute__((unused)), char **argv) {
    return run_scenario(argv);
}
