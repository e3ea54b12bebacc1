/* What the job must not notice. The first two tests run before the unwinder is open. */
#include "preload/unwind/names.h"
#include "preload/unwind/unwind.h"
#include "tests/native/sleeper.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static struct sleeper sleeper;
static atomic_bool stopping;
static atomic_int children_signalled, wrong_answers;

static void *find_nothing(void *handle, const char *name) {
    (void)name;
    return dlsym(handle, "no such symbol");
}

static void without_libunwind_the_innermost_pc_remains(void **state) {
    uintptr_t pcs[CHAIN_FRAMES];
    (void)state;
    assert_false(native_open(find_nothing));
    assert_null(dlerror());
    assert_int_equal(native_unwind_sleeper(sleeper.sp, sleeper.pc, pcs, CHAIN_FRAMES), 1);
    assert_int_equal(pcs[0], sleeper.pc);
}

static void on_child(int signal_number) {
    (void)signal_number;
    children_signalled++;
}

static void opening_leaves_no_trace(void **state) {
    struct rlimit before, after;
    int descriptors = count_descriptors();
    (void)state;
    getrlimit(RLIMIT_NOFILE, &before);
    signal(SIGCHLD, on_child);
    errno = EDOM;
    assert_true(native_open(dlsym));
    assert_int_equal(errno, EDOM);
    assert_true(sleeper_unwinds(&sleeper));

    assert_int_equal(count_descriptors(), descriptors);
    assert_int_equal(children_signalled, 0);
    assert_int_equal(waitpid(-1, NULL, __WALL | WNOHANG), -1);
    getrlimit(RLIMIT_NOFILE, &after);
    assert_memory_equal(&before, &after, sizeof before);
    assert_null(dlsym(RTLD_DEFAULT, "_Ux86_64_step"));
    assert_null(dlsym(RTLD_DEFAULT, "_ULx86_64_step"));
    signal(SIGCHLD, SIG_DFL);
}

static void failures_keep_errno_and_descriptors(void **state) {
    struct native_place place;
    uintptr_t pcs[CHAIN_FRAMES];
    int descriptors = count_descriptors();
    (void)state;
    errno = EDOM;
    assert_int_equal(native_unwind_sleeper(4096, sleeper.pc, pcs, CHAIN_FRAMES), 1);
    assert_false(native_describe(4096, &place));
    assert_true(native_describe(sleeper.pc, &place));
    assert_int_equal(errno, EDOM);
    assert_int_equal(count_descriptors(), descriptors);
}

/* Takes no loader lock, unlike sleeper_unwinds. */
static bool gives_right_answers(void) {
    struct native_place place;
    uintptr_t pcs[CHAIN_FRAMES];
    size_t count = native_unwind_sleeper(sleeper.sp, sleeper.pc, pcs, CHAIN_FRAMES);
    size_t depth = sleeper.chain.depth;
    if (count < depth)
        return false;
    for (size_t i = 1; i < depth; i++)
        if (pcs[count - depth + i] != (uintptr_t)sleeper.chain.frames[i] - 1)
            return false;
    return native_describe(pcs[count - depth], &place) && strcmp(place.function, "chain_small") == 0;
}

static void *unwind_until_stopped(void *unused) {
    while (!stopping)
        wrong_answers += !gives_right_answers();
    return unused;
}

static void fork_while_unwinding(int (*in_child)(void), bool raw) {
    pthread_t threads[3];
    int failures = 0;
    stopping = false;
    for (size_t i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, unwind_until_stopped, NULL), 0);
    for (int i = 0; i < 60; i++) {
        int status = -1;
        pid_t child = raw ? syscall(SYS_fork) : fork();
        if (child == 0) {
            alarm(10);
            _exit(in_child());
        }
        waitpid(child, &status, 0);
        failures += status != 0;
    }
    stopping = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(failures, 0);
    assert_int_equal(wrong_answers, 0);
}

/* The sleeper does not exist in a child, but its stack does. */
static int unwind_and_load(void) {
    return gives_right_answers() && dlopen(FIXTURES "/lines.so", RTLD_NOW) ? 0 : 1;
}

static void a_forked_child_unwinds_and_loads_libraries(void **state) {
    (void)state;
    fork_while_unwinding(unwind_and_load, false);
}

static int unwind_at_least_one_frame(void) {
    uintptr_t pcs[CHAIN_FRAMES];
    return native_unwind_sleeper(sleeper.sp, sleeper.pc, pcs, CHAIN_FRAMES) > 0 && pcs[0] == sleeper.pc ? 0
                                                                                                        : 1;
}

static void a_child_that_skipped_the_fork_handlers_does_not_hang(void **state) {
    (void)state;
    fork_while_unwinding(unwind_at_least_one_frame, true);
}

static sem_t lock_held, lock_wanted;

static int hold(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)info, (void)size, (void)unused;
    sem_post(&lock_held);
    sem_wait(&lock_wanted);
    return 1;
}

static void *hold_loader_lock(void *unused) {
    dl_iterate_phdr(hold, NULL);
    return unused;
}

static void the_loaders_lock_is_not_needed(void **state) {
    pthread_t thread;
    (void)state;
    sem_init(&lock_held, 0, 0);
    sem_init(&lock_wanted, 0, 0);
    assert_int_equal(pthread_create(&thread, NULL, hold_loader_lock, NULL), 0);
    sem_wait(&lock_held);
    bool right = gives_right_answers();
    sem_post(&lock_wanted);
    pthread_join(thread, NULL);
    assert_true(right);
}

static int start_sleeper(void **state) {
    (void)state;
    sleeper_start(&sleeper, CHAIN_BUILDS[1], SHAPE_DIRECT, CHAIN_EPOLL);
    return 0;
}

static int stop_sleeper(void **state) {
    (void)state;
    sleeper_wake(&sleeper);
    sleeper_join(&sleeper);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_libunwind_the_innermost_pc_remains),
        cmocka_unit_test(opening_leaves_no_trace),
        cmocka_unit_test(failures_keep_errno_and_descriptors),
        cmocka_unit_test(a_forked_child_unwinds_and_loads_libraries),
        cmocka_unit_test(a_child_that_skipped_the_fork_handlers_does_not_hang),
        cmocka_unit_test(the_loaders_lock_is_not_needed),
    };
    return cmocka_run_group_tests(tests, start_sleeper, stop_sleeper);
}
