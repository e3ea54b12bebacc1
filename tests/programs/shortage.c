/* shortage space|descriptors|locked [tolerate]: the libc calls of an NCCL that is linked statically,
 * made on a second thread. Nothing else of NCCL is visible then. */
#include "job.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { SEGMENT_BYTES = 9 << 20 };

static bool make_segment(void) {
    char path[512];
    snprintf(path, sizeof path, "%s-XXXXXX", getenv("JOB_FILE") ?: "/dev/shm/nccl");
    int fd = mkstemp(path);
    bool made = fd >= 0 && fallocate(fd, 0, 0, SEGMENT_BYTES) == 0;
    unlink(path);
    return made;
}

static void *set_up(void *unused) {
    static char pinned[1 << 20];
    if (given("descriptors")) {
        CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}));
        while (dup(STDIN_FILENO) >= 0)
            continue;
    }
    if (given("locked"))
        CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 << 10, 64 << 10}));
    bool done = given("locked") ? mlock(pinned, sizeof pinned) == 0 : make_segment();
    closefrom(3);
    if (!done && !given("tolerate"))
        errx(1, "unhandled system error");
    return unused;
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    read_arguments(argv);
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    CHECK(bind(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&local, sizeof local));
    pthread_t worker;
    CHECK(pthread_create(&worker, NULL, set_up, NULL) || pthread_join(worker, NULL));
}
