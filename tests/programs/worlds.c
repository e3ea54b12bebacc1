/* A trainer and a server, each a world with a rank 0 of its own. The trainer's rank 0 and all the server's
 * ranks share a communicator for weights. The word "server" makes a process one of the server's.
 *
 *   refuses   the server's last rank takes no part in the third update
 *   stuck     the trainer's last rank sleeps after the second
 *   trains    the trainer goes on training, and sends no third
 *   rests     the trainer sleeps, and sends no third
 *   crashes   the trainer's rank 0 crashes before the third */
#include "job.h"

#include <signal.h>

enum { UPDATES = 2 };

#define UPDATE(comm) CHECK(ncclBroadcast(buffer, buffer, COUNT, ncclFloat, 0, comm, stream))

static void serve(ncclComm_t own, ncclComm_t weights) {
    for (int update = 0; update <= UPDATES; update++) {
        if (update == UPDATES && given("refuses") && at_fault(size - 1))
            sleep_forever();
        UPDATE(weights);
        WAIT();
        ALL_REDUCE(own);
        WAIT();
    }
}

static void train(ncclComm_t own, ncclComm_t weights) {
    for (int update = 0; update <= UPDATES; update++) {
        bool is_late = update == UPDATES && !given("healthy");
        if (is_late && (given("rests") || (given("stuck") && rank == size - 1)))
            sleep_forever();
        if (is_late && given("crashes") && rank == 0)
            raise(SIGSEGV);
        do {
            ALL_REDUCE(own);
            WAIT();
        } while (is_late && given("trains") && !usleep(20000));
        if (weights)
            UPDATE(weights);
        WAIT();
    }
}

int main(int argc, char **argv) {
    (void)argc;
    start_rank(argv);
    bool serves = given("server");
    ncclComm_t own = join(serves ? "server.id" : "trainer.id", size, rank), weights = NULL;
    warm_up(own);
    if (serves || rank == 0) {
        weights = join("weights", 1 + variable("SERVER_SIZE", 1), serves ? 1 + rank : 0);
        UPDATE(weights);
        WAIT();
    }
    int own_rank = rank;
    rank = variable("LOCAL_RANK", 0);
    ready();
    rank = own_rank;
    if (serves)
        serve(own, weights);
    else
        train(own, weights);
    if (weights)
        CHECK(ncclCommDestroy(weights));
    CHECK(ncclCommDestroy(own));
}
