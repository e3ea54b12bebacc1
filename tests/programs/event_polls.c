/* event_polls: records one event again and again, and each time asks about it more often than is news. */
#include "job.h"

enum { ROUNDS = 50, POLLS = 20 };

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    cudaEvent_t event;
    CHECK(cudaEventCreate(&event));
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(cudaEventRecord(event, stream));
        WAIT();
        for (int poll = 0; poll < POLLS; poll++)
            CHECK(cudaEventQuery(event));
    }
}
