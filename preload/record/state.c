#include "preload/record/state.h"

#include "common/records.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#define NO_EPOCH UINT64_MAX

static struct fork_guard unmapped_guard;
struct fork_guard *_Atomic fork_guard = &unmapped_guard;
__thread struct thread_state thread = {.epoch = NO_EPOCH, .job_epoch = NO_EPOCH};
struct settings settings;
struct process_state process PER_PROCESS;

void *state_map(void *_Atomic *slot, size_t bytes) {
    int saved_errno = errno;
    void *table =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    void *winner = NULL;
    if (table == MAP_FAILED) {
        table = NULL;
    } else if (!atomic_compare_exchange_strong(slot, &winner, table)) {
        munmap(table, bytes);
        table = winner;
    }
    errno = saved_errno;
    return table;
}

static void clear_guard(void) {
    fork_guard->epoch = 0;
    fork_guard->phase = 0;
}

bool state_map_guard(void) {
    static void *_Atomic page;
    if (fork_guard != &unmapped_guard)
        return true;
    if (!state_table(&page, sizeof(struct fork_guard)))
        return false;
    if (madvise(page, sizeof(struct fork_guard), MADV_WIPEONFORK))
        pthread_atfork(NULL, NULL, clear_guard); /* before Linux 4.14, and in some sandboxes */
    fork_guard = page;
    return true;
}

void state_reset_process(void) {
    extern char __start_per_process[] __attribute__((visibility("hidden")));
    extern char __stop_per_process[] __attribute__((visibility("hidden")));
    memset(__start_per_process, 0, (uintptr_t)__stop_per_process - (uintptr_t)__start_per_process);
}

void state_reset_thread(void) {
    thread = (struct thread_state){
        .epoch = process_epoch(), .job_epoch = NO_EPOCH, .ours = thread.ours, .device = UNKNOWN};
}
