/* The main thread gets a signal stack at the start, and so does each thread that a recording process
 * creates. The program is told that there is none, and may install its own. */
#include "preload/hooks/libc/signal_stacks.h"

#include "preload/hooks/libc/failed_calls.h"
#include "preload/interpose/hook.h"
#include "preload/record/gate.h"
#include "preload/record/overflow.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each stack takes two of the 65,530 mappings that a process usually may have. */
enum { GUARD_BYTES = 64 << 10, STACK_BYTES = 192 << 10, MAX_STACKS = 1024, SPARE_STACKS = 8 };

struct thread_start {
    void *(*routine)(void *);
    void *argument;
};

static __thread char *own_stack __attribute__((tls_model("initial-exec")));
static atomic_int stack_count;
static char *_Atomic spares[SPARE_STACKS]; /* mapping one costs half as much again as starting a thread */
static pthread_key_t thread_end_key;
static bool has_thread_end_key;

static char *find_stack(void) {
    for (int i = 0; i < SPARE_STACKS; i++) {
        char *spare = atomic_exchange(&spares[i], NULL);
        if (spare)
            return spare;
    }
    if (!has_thread_end_key)
        return NULL;
    if (stack_count >= MAX_STACKS) {
        overflow_count(OVERFLOW_SIGNAL_STACKS, MAX_STACKS);
        return NULL;
    }
    int saved_errno = errno;
    char *guard =
        mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    bool mapped =
        guard != MAP_FAILED && mprotect(guard + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) == 0;
    if (!mapped && guard != MAP_FAILED)
        munmap(guard, GUARD_BYTES + STACK_BYTES);
    stack_count += mapped;
    errno = saved_errno;
    return mapped ? guard + GUARD_BYTES : NULL;
}

static void release_stack(char *stack) {
    for (int i = 0; i < SPARE_STACKS; i++)
        if (atomic_compare_exchange_strong(&spares[i], &(char *){NULL}, stack))
            return;
    munmap(stack - GUARD_BYTES, GUARD_BYTES + STACK_BYTES);
    stack_count--;
}

static void use_own_stack_if_none(void) {
    stack_t current;
    if (own_stack && syscall(SYS_sigaltstack, NULL, &current) == 0 && current.ss_flags & SS_DISABLE)
        syscall(SYS_sigaltstack, &(stack_t){.ss_sp = own_stack, .ss_size = STACK_BYTES}, NULL);
}

static void at_thread_end(void *stack) {
    stack_t current;
    if (syscall(SYS_sigaltstack, NULL, &current) ||
        (current.ss_sp == stack && syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL)))
        return;
    own_stack = NULL;
    release_stack(stack);
}

static void take_stack(char *stack) {
    own_stack = stack;
    pthread_setspecific(thread_end_key, stack);
    use_own_stack_if_none();
}

void signal_stack_provide(void) {
    if (own_stack || !family_is_on(FAMILY_SIGNALS))
        return;
    if (!has_thread_end_key)
        has_thread_end_key = pthread_key_create(&thread_end_key, at_thread_end) == 0;
    char *stack = find_stack();
    if (stack)
        take_stack(stack);
}

static void *start_thread(void *stack) {
    struct thread_start start = *(struct thread_start *)stack;
    take_stack(stack);
    return start.routine(start.argument);
}

LIBC_HOOK(int, pthread_create,
          (pthread_t * id, const void *attributes, void *(*routine)(void *), void *argument),
          (id, attributes, routine, argument)) {
    char *stack = process_epoch() && !thread.ours ? find_stack() : NULL;
    if (stack)
        *(struct thread_start *)stack = (struct thread_start){.routine = routine, .argument = argument};
    int error = stack ? real(id, attributes, start_thread, stack) : real(id, attributes, routine, argument);
    if (error && stack)
        release_stack(stack);
    if (error == EAGAIN)
        failed_call(
            &(struct failed_call){
                .name = "pthread_create", .error = error, .memory = RESOURCE_THREADS, .fd = -1},
            caller);
    return error;
}

LIBC_HOOK(int, sigaltstack, (const stack_t *stack, stack_t *old), (stack, old)) {
    int result = real(stack, old);
    if (result || !own_stack)
        return result;
    if (old && old->ss_sp == own_stack)
        *old = (stack_t){.ss_flags = SS_DISABLE};
    if (stack)
        use_own_stack_if_none();
    return result;
}
