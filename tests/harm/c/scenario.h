/* A program of scenarios runs the one that its first argument names. A scenario must print the same and
 * end the same way, traced or not. */
#ifndef TESTS_HARM_SCENARIO_H
#define TESTS_HARM_SCENARIO_H

#include "common/format.h"
#include "mock.h"

#include <dirent.h>
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static inline void check(bool holds, const char *condition, int line) {
    if (holds)
        return;
    dprintf(STDOUT_FILENO, "line %d: not %s (errno %d)\n", line, condition, errno);
    _exit(99);
}
#define CHECK(condition) check(condition, #condition, __LINE__)

enum { NO_PROCESS = INT32_MAX }; /* above any pid */

enum { KEEPS_ITS_TRACE = 3 }; /* as a helper's exit status */

struct scenario {
    const char *name;
    void (*run)(char **arguments);
};

#define SCENARIO(name)                                                                                   \
    static void name(char **arguments);                                                                  \
    static const struct scenario row_##name __attribute__((used, section("scenarios"))) = {#name, name}; \
    static void name(char **arguments __attribute__((unused)))

static inline int run_scenario(char **argv) {
    extern const struct scenario __start_scenarios[], __stop_scenarios[];
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (const struct scenario *row = __start_scenarios; argv[1] && row < __stop_scenarios; row++)
        if (!strcmp(row->name, argv[1])) {
            row->run(argv + 2);
            return puts("done") < 0;
        }
    return 2;
}

static inline long number(const char *text) {
    CHECK(text);
    return strtol(text ?: "", NULL, 10);
}

/* Makes the process record, without a heartbeat. Sends nothing. */
static inline void use_network(void) {
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in loopback = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    errno = EDOM;
    CHECK(bind(fd, (struct sockaddr *)&loopback, sizeof loopback) == 0 && errno == EDOM);
    close(fd);
}

/* Makes the process a rank, with a heartbeat. */
static inline void *join(int rank, int size) {
    static _Atomic uint64_t count;
    struct unique_id id = {""};
    void *comm = NULL;
    snprintf(id.bytes, sizeof id.bytes, "%llu", (unsigned long long)++count);
    CHECK(ncclCommInitRank(&comm, size, id, rank) == 0);
    return comm;
}

static inline void reduce(void *comm, size_t count) {
    errno = EDOM;
    CHECK(ncclAllReduce(NULL, NULL, count, 0, 0, comm, NULL) == 0 && errno == EDOM);
}

static inline pthread_t start_thread(void *(*routine)(void *), void *argument) {
    pthread_t id;
    CHECK(pthread_create(&id, NULL, routine, argument) == 0);
    return id;
}

static inline int status_of(pid_t child) {
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

static inline int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    CHECK(folder && closedir(folder) == 0);
    return count;
}

/* NULL when untraced. */
static inline struct ring_header *find_ring(void) {
    char line[4400];
    uintptr_t address = 0;
    FILE *maps = fopen("/proc/thread-self/maps", "r");
    while (maps && !address && fgets(line, sizeof line, maps))
        address = strstr(line, RING_SUFFIX) ? strtoull(line, NULL, 16) : 0;
    CHECK(maps && fclose(maps) == 0);
    return (struct ring_header *)address;
}

/* The mock is far faster than a GPU, and would overrun a packer that has to wait for a CPU. */
static inline void wait_for_room(struct ring_header *ring) {
    while (ring) {
        struct chunk_descriptor *chunks = (struct chunk_descriptor *)((char *)ring + RING_HEADER_BYTES);
        uint32_t in_use = 0;
        for (uint32_t i = 0; i < ring->chunk_count; i++)
            in_use += chunk_state(chunks[i].tag) != CHUNK_FREE;
        if (in_use <= ring->chunk_count * 9 / 16)
            return;
        usleep(200);
    }
}

/* Returns once the heartbeat has finished a round that began after the call. */
static inline void wait_for_round(struct ring_header *ring) {
    for (int i = 0; ring && i < 2; i++)
        for (uint64_t tick = ring->heartbeat.at.tick; *(volatile uint64_t *)&ring->heartbeat.at.tick == tick;)
            usleep(1000);
}

#endif
