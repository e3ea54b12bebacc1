/* slow WORK: rank 0 keeps the others waiting with WORK, until the file "go" exists. */
#include "job.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { NAP_US = 20000, BLOCK_BYTES = 1 << 16 };

static bool must_go_on(void) {
    return access("go", F_OK) != 0;
}

static void *write_checkpoint(void *unused) {
    static char block[BLOCK_BYTES];
    int fd = open("/dev/null", O_WRONLY);
    while (must_go_on() && write(fd, block, sizeof block) > 0)
        usleep(NAP_US);
    return unused;
}

static void *keep_a_log(void *unused) {
    int fd = open("/dev/null", O_WRONLY);
    while (dprintf(fd, "%1000s\n", "still here") > 0 && cudaDeviceSynchronize() == cudaSuccess)
        usleep(NAP_US);
    return unused;
}

static void take_one_step(void) {
    char flag[8];
    if (given("computes")) {
        void *memory = mmap(NULL, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(memset(memory, 1, BLOCK_BYTES), BLOCK_BYTES);
    } else if (given("uses-gpu")) {
        WAIT();
    } else if (given("polls")) {
        int fd = open("/dev/zero", O_RDONLY);
        CHECK(read(fd, flag, sizeof flag) < 0 || close(fd));
        cudaStreamQuery(stream);
    }
    if (!given("spins") && !given("polls"))
        usleep(NAP_US);
}

static void work_alone(void) {
    pthread_t helper;
    if (given("writes")) {
        write_checkpoint(NULL);
    } else if (given("thread-writes")) {
        CHECK(pthread_create(&helper, NULL, write_checkpoint, NULL) || pthread_join(helper, NULL));
    } else if (given("child-writes")) {
        if (fork() == 0)
            _exit(write_checkpoint(NULL) != NULL);
        wait(NULL);
    } else if (given("logs")) {
        CHECK(pthread_create(&helper, NULL, keep_a_log, NULL));
    }
    while (must_go_on())
        take_one_step();
}

/* The all-reduces on both sides of the look at the file keep the two ranks' answers the same. */
static void evaluate(ncclComm_t pair) {
    for (bool is_last = false; !is_last; usleep(NAP_US)) {
        if (rank == 0 && !must_go_on())
            CHECK(rename("go", "last"));
        ALL_REDUCE(pair);
        WAIT();
        is_last = access("last", F_OK) == 0;
        ALL_REDUCE(pair);
        WAIT();
    }
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    start_rank(argv);
    ncclComm_t world = join_world(), pair = given("evaluates") && rank < 2 ? join("pair", 2, rank) : NULL;
    ready();
    if (pair)
        evaluate(pair);
    else if (rank == 0)
        work_alone();
    ALL_REDUCE(world);
    WAIT();
}
