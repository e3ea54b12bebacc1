/* libc_calls BATCHES: the CPU time of libc's calls in a rank, as libc defines them and through the hooks. */
#include "tests/bench/noop.h"
#include "tests/bench/timing.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_BATCHES = 2000, CALLS = 100, PAGE = 4096 };

#define AS(name, function) ((__typeof__(&(name)))(function))

static int null, ends[2];
static char byte;

static void try_write(void *function) {
    AS(write, function)(null, &byte, 1);
}

static void try_send(void *function) {
    AS(send, function)(ends[0], &byte, 0, 0);
}

/* Nothing is there, as in most of NCCL's polls. */
static void try_recv(void *function) {
    AS(recv, function)(ends[1], &byte, 1, MSG_DONTWAIT);
}

static void try_open(void *function) {
    close(AS(open, function)("/dev/null", O_RDONLY));
}

static void try_mmap(void *function) {
    munmap(AS(mmap, function)(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
}

static void try_ioctl(void *function) {
    int waiting;
    AS(ioctl, function)(ends[1], FIONREAD, &waiting);
}

static void *do_nothing(void *argument) {
    return argument;
}

static void try_pthread_create(void *function) {
    pthread_t id;
    if (AS(pthread_create, function)(&id, NULL, do_nothing, NULL))
        errx(1, "cannot start a thread");
    pthread_join(id, NULL);
}

static double ns_per_call(void (*try)(void *), void *function) {
    int64_t began = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    for (int i = 0; i < CALLS; i++)
        try(function);
    return (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - began) / CALLS;
}

static void compare(const char *name, void (*try)(void *), int batches, const char *before) {
    static double plain_ns[MAX_BATCHES], added_ns[MAX_BATCHES];
    void *plain = dlsym(dlopen(LIBC_SO, RTLD_LAZY), name) ?: dlsym(dlopen(LIBPTHREAD_SO, RTLD_LAZY), name);
    void *hooked = dlsym(RTLD_DEFAULT, name);
    if (!plain || plain == hooked)
        errx(1, "%s is not hooked; run scripts/bench", name);
    for (int i = 0; i < batches; i++) {
        double first = ns_per_call(try, i % 2 ? hooked : plain);
        double second = ns_per_call(try, i % 2 ? plain : hooked);
        plain_ns[i] = i % 2 ? second : first;
        added_ns[i] = i % 2 ? first - second : second - first;
    }
    printf("%s\"%s\": {\"plain\": %.1f, \"added\": %.1f}", before, name, median(plain_ns, batches),
           median(added_ns, batches));
}

int main(int argc, char **argv) {
    if (argc != 2)
        errx(2, "usage: libc_calls BATCHES");
    int batches = count_argument(argv[1], MAX_BATCHES);
    void *comm;
    ncclCommInitAll(&comm, 1, NULL);
    null = open("/dev/null", O_WRONLY);
    if (null < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        err(1, "no descriptors");
    compare("write", try_write, batches, "{");
    compare("send", try_send, batches, ", ");
    compare("recv", try_recv, batches, ", ");
    compare("open", try_open, batches, ", ");
    compare("mmap", try_mmap, batches, ", ");
    compare("ioctl", try_ioctl, batches, ", ");
    compare("pthread_create", try_pthread_create, batches, ", ");
    puts("}");
}
