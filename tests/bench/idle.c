/* idle SECONDS: a rank that works hard enough to fill every buffer, and then does nothing for that long. */
#include "tests/bench/noop.h"
#include "tests/bench/timing.h"

#include <stdio.h>
#include <unistd.h>

enum { CALLS = 500000, SETTLING_SECONDS = 3 };

static long resident_kb(void) {
    char line[128];
    long kb = -1;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    if (!file)
        err(1, "/proc/self/smaps_rollup");
    while (kb < 0 && fgets(line, sizeof line, file))
        sscanf(line, "Rss: %ld", &kb);
    fclose(file);
    return kb;
}

int main(int argc, char **argv) {
    if (argc != 2)
        errx(2, "usage: idle SECONDS");
    int seconds = count_argument(argv[1], 3600);
    void *comm;
    ncclCommInitAll(&comm, 1, NULL);
    for (int i = 0; i < CALLS; i++)
        ncclAllReduce(NULL, NULL, 1 + i % 8, 7, 0, comm, NULL);
    sleep(seconds < SETTLING_SECONDS ? seconds : SETTLING_SECONDS);
    int64_t began = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    sleep(seconds);
    double cores = (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - began) / SECOND / seconds;
    printf("{\"cores\": %.7f, \"resident_kb\": %ld}\n", cores, resident_kb());
}
