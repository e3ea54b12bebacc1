/* Forks, threads, signals, descriptors and namespaces. */
#include "scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static atomic_bool stopping;
static sem_t arrived, released;

static void wait_on(sem_t *semaphore) {
    while (sem_wait(semaphore))
        continue;
}

/* ---- Forks ---- */

static void *keep_calling(void *unused) {
    void *comm = join(0, 1);
    while (!stopping) {
        reduce(comm, 1);
        CHECK(dlsym(RTLD_DEFAULT, "ncclAllReduce"));
        usleep(20);
    }
    return unused;
}

SCENARIO(fork_among_threads) {
    pthread_t threads[] = {start_thread(keep_calling, NULL), start_thread(keep_calling, NULL)};
    for (int i = 0; i < 40; i++) {
        pid_t child = fork();
        if (child == 0) {
            CHECK(dlopen("libm.so.6", RTLD_NOW));
            reduce(join(0, 1), 77);
            _exit(0);
        }
        CHECK(status_of(child) == 0);
    }
    stopping = true;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

/* NOLINTBEGIN(clang-analyzer-unix.Vfork) */
static int stay_inside(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)info, (void)size, (void)unused;
    sem_post(&arrived);
    wait_on(&released);
    return 1;
}

static void *visit_objects(void *unused) {
    dl_iterate_phdr(stay_inside, NULL);
    return unused;
}

SCENARIO(fork_while_the_loader_is_visited) {
    pthread_t visitor = start_thread(visit_objects, NULL);
    wait_on(&arrived);
    pid_t child = fork();
    if (child == 0) {
        use_network();
        _exit(dlsym(RTLD_DEFAULT, "puts") ? KEEPS_ITS_TRACE : 1);
    }
    CHECK(status_of(child) == W_EXITCODE(KEEPS_ITS_TRACE, 0));
    sem_post(&released);
    pthread_join(visitor, NULL);
}

SCENARIO(raw_fork) {
    void *comm = join(0, 1);
    reduce(comm, 1);
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        use_network();
        _exit(KEEPS_ITS_TRACE);
    }
    CHECK(status_of(child) == W_EXITCODE(KEEPS_ITS_TRACE, 0));
    reduce(comm, 2);
}

/* As Docker does by default. */
static void refuse_call(unsigned call) {
    struct sock_filter program[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, program}) == 0);
}

SCENARIO(meet_a_file_size_limit) {
    rlim_t bytes = number(arguments[0]);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes}) == 0);
    if (!strcmp(arguments[1], "no-threads")) {
        refuse_call(SYS_clone);
        refuse_call(SYS_clone3);
    }
    reduce(join(0, 1), 1);
}

static void vfork_and_use_network(void) {
    pid_t child = vfork();
    if (child == 0) {
        use_network();
        _exit(127);
    }
    CHECK(status_of(child) == W_EXITCODE(127, 0));
}

SCENARIO(vforks) {
    refuse_call(SYS_kcmp);
    vfork_and_use_network();
    void *comm = join(0, 1);
    reduce(comm, 1);
    vfork_and_use_network();
    reduce(comm, 2);
}
/* NOLINTEND(clang-analyzer-unix.Vfork) */

SCENARIO(inherited) {
    sigset_t blocked;
    struct sigaction bus;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigaction(SIGBUS, NULL, &bus);
    printf("descriptors %d, blocked %d, ignored %d\n", count_entries("/proc/self/fd"),
           !sigisemptyset(&blocked), bus.sa_handler == SIG_IGN);
    reduce(join(0, 1), 2);
}

SCENARIO(spawn_and_exec) {
    char *command[] = {program_invocation_name, "inherited", NULL};
    pid_t child;
    reduce(join(0, 1), 1);
    CHECK(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0 && status_of(child) == 0);
    CHECK(waitpid(-1, NULL, __WALL | WNOHANG) < 0 && errno == ECHILD);
    signal(SIGBUS, SIG_IGN);
    execv(command[0], command);
    CHECK(false);
}

/* ---- Descriptors ---- */

SCENARIO(descriptors_are_taken_over) {
    enum { TAKEN = 64 };
    void *comm = join(0, 1);
    struct ring_header *ring = find_ring();
    closefrom(3);
    int file = memfd_create("the job's", 0);
    CHECK(file == 3 && write(file, "kept", 4) == 4 && lseek(file, 0, SEEK_SET) == 0);
    for (int round = 0; round < 3000; round++) {
        for (int fd = 4; fd < TAKEN; fd++)
            CHECK(round % 2 ? dup2(file, fd) == fd : dup(file) == fd);
        for (int i = 0; i < 20; i++)
            reduce(comm, 1);
        if (round == 0)
            wait_for_round(ring);
        for (int fd = 4; fd < TAKEN; fd++)
            CHECK(close(fd) == 0);
        wait_for_room(ring);
    }
    char text[16] = "";
    CHECK(read(file, text, sizeof text) == 4 && !strcmp(text, "kept"));
}

SCENARIO(no_descriptor_is_free) {
    int sockets = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}) == 0);
    while (dup(sockets) >= 0)
        continue;
    CHECK(listen(sockets, 1) == 0);
    reduce(join(0, 1), 1);
}

SCENARIO(a_closed_pipe_ends) {
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0);
    reduce(join(0, 1), 1);
    close(ends[1]);
    CHECK(read(ends[0], &byte, 1) == 0);
}

/* ---- Threads ---- */

SCENARIO(a_socket_earns_no_thread) {
    use_network();
    CHECK(count_entries("/proc/self/task") == 1 && unshare(CLONE_NEWUSER) == 0);
}

SCENARIO(a_rank_changes_namespaces) {
    void *comm = join(0, 1);
    int mounts = open("/proc/self/ns/mnt", O_RDONLY);
    CHECK(setns(mounts, CLONE_NEWNS) == 0);
    reduce(comm, 1);
    CHECK(unshare(CLONE_NEWUSER) == 0);
    wait_for_round(find_ring());
    CHECK(unshare(CLONE_NEWPID) == 0);
    reduce(comm, 2);
    pid_t child = fork();
    if (child == 0)
        _exit(getpid());
    CHECK(status_of(child) == W_EXITCODE(1, 0));
}

static void *outlive_main(void *main_thread) {
    pthread_join(*(pthread_t *)main_thread, NULL);
    reduce(join(0, 1), 1);
    return NULL;
}

static void say_goodbye(void) {
    puts("done");
}

SCENARIO(the_main_thread_ends_first) {
    static pthread_t self;
    self = pthread_self();
    if (arguments[0])
        join(0, 1);
    atexit(say_goodbye);
    start_thread(outlive_main, &self);
    pthread_exit(NULL);
}

static void *fork_and_return(void *unused) {
    pid_t child = fork();
    if (child == 0)
        reduce(join(0, 1), 1);
    else
        CHECK(status_of(child) == 0);
    return unused;
}

SCENARIO(a_forking_thread_returns) {
    pthread_join(start_thread(fork_and_return, NULL), NULL);
}

static void *call_while_cancelled(void *reached) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    pthread_cancel(pthread_self());
    CHECK(kill(NO_PROCESS, SIGCHLD) < 0 && errno == ESRCH);
    CHECK(listen(fd, 1) == 0);
    CHECK(dlsym(RTLD_DEFAULT, "puts"));
    void *comm = join(0, 1);
    reduce(comm, 1);
    *(bool *)reached = true;
    mock_hang();
    cudaStreamSynchronize(NULL);
    return NULL;
}

SCENARIO(cancellation) {
    bool reached = false;
    void *result;
    pthread_join(start_thread(call_while_cancelled, &reached), &result);
    CHECK(reached && result == PTHREAD_CANCELED);
    reduce(join(0, 1), 2);
}

static void *call_on_small_stack(void *unused) {
    volatile char taken[4096];
    taken[0] = 0;
    use_network();
    _exit(taken[0] + (unused ? 0 : 7));
}

SCENARIO(a_small_thread_stack) {
    pthread_attr_t attributes;
    pthread_t id;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, 16384) == 0);
    CHECK(pthread_create(&id, &attributes, call_on_small_stack, NULL) == 0);
    pthread_join(id, NULL);
}

static void *call_and_idle(void *unused) {
    cudaStreamSynchronize(NULL);
    sem_post(&arrived);
    wait_on(&released);
    cudaStreamSynchronize(NULL);
    sem_post(&arrived);
    return unused;
}

SCENARIO(more_idle_threads_than_chunks) {
    enum { THREADS = 200 };
    void *comm = join(0, 1);
    struct ring_header *ring = find_ring();
    for (int i = 0; i < THREADS; i++) {
        pthread_detach(start_thread(call_and_idle, NULL));
        wait_on(&arrived);
        wait_for_room(ring);
    }
    for (int i = 0; i < THREADS; i++) {
        reduce(comm, 1);
        sem_post(&released);
        wait_on(&arrived);
        wait_for_room(ring);
    }
}

/* ---- Signals ---- */

static void exit_at_once(int signal_number) {
    _exit(signal_number);
}

SCENARIO(exit_from_a_small_signal_stack) {
    enum { GUARD = 65536 };
    size_t bytes = sysconf(_SC_MINSIGSTKSZ) + 2048;
    char *memory = mmap(NULL, GUARD + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory, GUARD, PROT_NONE) == 0);
    CHECK(sigaltstack(&(stack_t){memory + GUARD, 0, bytes}, NULL) == 0);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = exit_at_once, .sa_flags = SA_ONSTACK}, NULL);
    use_network();
    raise(SIGTERM);
}

SCENARIO(a_blocked_signal_stays_pending) {
    static const int numbers[] = {SIGTERM, SIGBUS, SIGALRM, SIGPIPE};
    sigset_t set;
    join(0, 1);
    struct ring_header *ring = find_ring();
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        int taken;
        sigemptyset(&set);
        sigaddset(&set, numbers[i]);
        sigprocmask(SIG_BLOCK, &set, NULL);
        wait_for_round(ring);
        usleep(5000);
        kill(getpid(), numbers[i]);
        wait_for_round(ring);
        CHECK(sigwait(&set, &taken) == 0 && taken == numbers[i]);
    }
}

/* Whatever waits, as for a thread of the library's, gives up the CPU. */
SCENARIO(signals_stay_cheap) {
    enum { SIGNALS = 2000 };
    struct rusage usage;
    for (int i = 0; i < SIGNALS; i++)
        CHECK(kill(getpid(), SIGCHLD) == 0 && kill(NO_PROCESS, SIGCHLD) < 0);
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_nvcsw < SIGNALS / 4);
    use_network();
}

static sigjmp_buf before_start;

static void jump_back(int signal_number) {
    siglongjmp(before_start, signal_number);
}

static void *use_network_too(void *unused) {
    use_network();
    return unused;
}

/* The signal comes when the trace folder is made, which is in the middle of the library's start. */
SCENARIO(a_handler_jumps_out_of_the_first_call) {
    int folder = open(".", O_RDONLY);
    signal(SIGIO, jump_back);
    CHECK(fcntl(folder, F_NOTIFY, DN_CREATE) == 0);
    if (!sigsetjmp(before_start, true)) {
        use_network();
        mkdir("untraced", 0700);
        for (;;)
            pause();
    }
    pthread_join(start_thread(use_network_too, NULL), NULL);
    reduce(join(0, 1), 1);
}

int main(int argc __attribute__((unused)), char **argv) {
    sem_init(&arrived, 0, 0);
    sem_init(&released, 0, 0);
    return run_scenario(argv);
}
