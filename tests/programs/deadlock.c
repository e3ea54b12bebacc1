/* deadlock communicators|receives|sends|streams|threads [healthy]: ranks 0 and 1 wait for each other,
 * because rank 1 does two things in the wrong order. Rank 2 only waits for them. */
#include "job.h"

#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static sem_t has_turn;

static void exchange(ncclComm_t world, bool sends_first) {
    if (sends_first)
        SEND(world, 1 - rank);
    RECV(world, 1 - rank);
    if (!sends_first)
        SEND(world, 1 - rank);
}

/* Only an event orders the two. */
static void on_two_streams(ncclComm_t first, ncclComm_t second) {
    cudaEvent_t first_done;
    CHECK(cudaEventCreate(&first_done));
    ALL_REDUCE(first);
    CHECK(cudaEventRecord(first_done, stream));
    stream = new_stream();
    CHECK(cudaStreamWaitEvent(stream, first_done, 0));
    ALL_REDUCE(second);
}

static void *take_turn(void *comm) {
    use_device(own_device());
    CHECK(pthread_mutex_lock(&turn));
    CHECK(sem_post(&has_turn));
    ALL_REDUCE(comm);
    WAIT();
    CHECK(pthread_mutex_unlock(&turn));
    return NULL;
}

/* Only a lock orders the two. */
static void on_two_threads(ncclComm_t first, ncclComm_t second) {
    pthread_t threads[2];
    CHECK(sem_init(&has_turn, 0, 0));
    CHECK(pthread_create(&threads[0], NULL, take_turn, first));
    CHECK(sem_wait(&has_turn));
    CHECK(pthread_create(&threads[1], NULL, take_turn, second));
    CHECK(pthread_join(threads[0], NULL) || pthread_join(threads[1], NULL));
}

static void on_two_communicators(void) {
    ncclComm_t pairs[2];
    for (int i = 0; i < 2; i++) {
        pairs[i] = join(i ? "second" : "first", 2, rank);
        warm_up(pairs[i]);
    }
    ncclComm_t first = pairs[at_fault(1)], second = pairs[!at_fault(1)];
    ready();
    if (given("streams")) {
        on_two_streams(first, second);
    } else if (given("threads")) {
        on_two_threads(first, second);
    } else {
        ALL_REDUCE(first);
        ALL_REDUCE(second);
    }
    WAIT();
    CHECK(ncclCommDestroy(pairs[0]) || ncclCommDestroy(pairs[1]));
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    start_rank(argv);
    ncclComm_t world = join_world();
    if (rank == 2) {
        ready();
    } else if (given("receives") || given("sends")) {
        exchange(world, rank == 0);
        WAIT();
        ready();
        exchange(world, given("sends") == (rank == 0 || at_fault(1)));
    } else {
        on_two_communicators();
    }
    ALL_REDUCE(world);
    WAIT();
    CHECK(ncclCommDestroy(world));
}
