/* crash FAULT [HANDLER] [thread] [socket]: one process, with no GPU, that meets a fatal signal.
 * With "socket" it has a trace before the fault. */
#include "job.h"

#include <fcntl.h>
#include <link.h>
#include <netinet/in.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

enum { PAGE = 4096, FILE_BYTES = 4 << 20, WILD_ADDRESS = 0x18 };

static sigjmp_buf escape;
static char *volatile guarded;

static void say(const char *text) {
    CHECK(write(STDOUT_FILENO, text, strlen(text)) < 0);
}

static void on_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    say(info->si_addr == (void *)WILD_ADDRESS ? "handled at the wild address\n" : "handled\n");
    if (given("repair"))
        mprotect(guarded, PAGE, PROT_READ | PROT_WRITE);
    if (given("jump") || given("jump-then-abort"))
        siglongjmp(escape, 1);
    if (given("exit"))
        _exit(70);
    if (given("aborts"))
        abort();
    if (given("reset") || given("raise") || given("kill"))
        signal(number, SIG_DFL);
    if (given("raise"))
        raise(number);
    if (given("kill"))
        kill(getpid(), number);
}

static void install_handler(int number) {
    static char stack[1 << 16];
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    action.sa_flags |= (given("nodefer") ? SA_NODEFER : 0) | (given("once") ? SA_RESETHAND : 0);
    if (given("own-stack"))
        CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL));
    CHECK(sigaction(number, &action, NULL));
}

static __attribute__((noinline)) int recurse(int depth) {
    volatile char frame[200];
    frame[0] = (char)depth;
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

static void touch_file(const char *path, off_t bytes) {
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    CHECK(fd < 0 || ftruncate(fd, bytes));
    volatile char *data = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    for (int at = 0; at < FILE_BYTES; at += PAGE)
        data[at] = 1;
}

static __attribute__((noinline)) void *misbehave(void *unused) {
    static volatile int zero, one = 1;
    static int *volatile wild = (int *)WILD_ADDRESS;
    if (given("segv"))
        *wild = 1; /* the wild store */
    if (given("guard"))
        *guarded = 1;
    if (given("divide"))
        zero = one / zero; /* NOLINT(clang-analyzer-core.DivideZero) */
    if (given("trap"))
        __builtin_trap();
    if (given("abort"))
        abort();
    if (given("raise-abort"))
        raise(SIGABRT);
    if (given("overflow"))
        zero = recurse(0);
    if (given("full"))
        touch_file(getenv("JOB_FILE") ?: "/dev/shm/batch", FILE_BYTES);
    if (given("short"))
        touch_file("dataset", PAGE);
    return unused;
}

static int never_return(struct dl_phdr_info *info, size_t bytes, void *holding) {
    (void)info, (void)bytes;
    *(volatile bool *)holding = true;
    sleep_forever();
}

static void *hold_loader_lock(void *holding) {
    dl_iterate_phdr(never_return, holding);
    return NULL;
}

static void on_plain_signal(int number) {
    (void)number;
}

static void show_action(const char *when, int number) {
    struct sigaction seen;
    CHECK(sigaction(number, NULL, &seen));
    const char *name = seen.sa_handler == SIG_DFL           ? "default"
                       : seen.sa_handler == SIG_IGN         ? "ignored"
                       : seen.sa_handler == on_plain_signal ? "plain"
                       : seen.sa_sigaction == on_signal     ? "with info"
                                                            : "foreign";
    unsigned flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND | SA_NODEFER | SA_RESTART;
    printf("%s: %s, flags %x, mask %d\n", when, name, seen.sa_handler == SIG_DFL ? 0 : seen.sa_flags & flags,
           seen.sa_handler != SIG_DFL && sigismember(&seen.sa_mask, number));
}

/* Prints all that a program can learn about its own handlers. */
static void inspect(int number) {
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack));
    printf("stack: flags %d\n", stack.ss_flags);
    show_action("at first", number);
    CHECK(signal(number, on_plain_signal) != SIG_DFL);
    show_action("after signal", number);
    install_handler(number);
    show_action("after sigaction", number);
    CHECK((void *)sysv_signal(number, on_plain_signal) != (void *)on_signal);
    show_action("after sysv_signal", number);
    raise(number);
    show_action("after its one use", number);
    CHECK(signal(number, SIG_IGN) != SIG_DFL);
    raise(number);
    show_action("at last", number);
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    read_arguments(argv);
    guarded = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    if (given("socket"))
        CHECK(bind(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&local, sizeof local));
    if (given("inspect")) {
        inspect(SIGSEGV);
        inspect(SIGTERM);
    }
    if (given("handler"))
        install_handler(given("abort") || given("raise-abort") ? SIGABRT : SIGSEGV);
    pthread_t worker;
    static volatile bool holding;
    if (given("locked"))
        CHECK(pthread_create(&worker, NULL, hold_loader_lock, (void *)&holding));
    while (given("locked") && !holding)
        usleep(1000);
    if (given("thread"))
        CHECK(pthread_create(&worker, NULL, misbehave, NULL) || pthread_join(worker, NULL));
    else if (!sigsetjmp(escape, 1))
        misbehave(NULL);
    if (given("jump-then-abort"))
        abort();
    say("survived\n");
}
