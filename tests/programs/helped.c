/* A short job for a task's script to run among its helpers.
 *
 *   crashes        rank 1 crashes after the first steps, and the others give up on it
 *   waits          they wait for it instead
 *   pauses         all wait for the file "go" after the first steps
 *   crashes-first  rank 1 crashes before it joins */
#include "job.h"

#include <signal.h>

enum { POLLS = 150, POLL_MICROSECONDS = 10000 };

int main(int argc, char **argv) {
    (void)argc;
    start_rank(argv);
    if (given("crashes-first") && at_fault(1))
        raise(SIGSEGV);
    ncclComm_t world = join_world();
    ready();
    if (given("pauses"))
        await_file("go", NULL, 0);
    if (given("crashes") && at_fault(1))
        raise(SIGSEGV);
    ALL_REDUCE(world);
    if (given("crashes") && !given("waits")) {
        for (int poll = 0; poll < POLLS && cudaStreamQuery(stream); poll++)
            usleep(POLL_MICROSECONDS);
        ncclCommAbort(world);
        return 1;
    }
    WAIT();
    CHECK(ncclCommDestroy(world));
}
