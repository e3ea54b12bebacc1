#include "preload/lifecycle.h"

#include "common/procfs.h"
#include "common/raw.h"
#include "preload/hooks/libc/interfaces.h"
#include "preload/hooks/libc/signal_stacks.h"
#include "preload/hooks/libc/signals.h"
#include "preload/hooks/torch/coverage.h"
#include "preload/init/unwinder.h"
#include "preload/interpose/dlsym.h"
#include "preload/interpose/hook.h"
#include "preload/interpose/objects.h"
#include "preload/interpose/rebind.h"
#include "preload/observe/crash.h"
#include "preload/observe/exit_info.h"
#include "preload/observe/heartbeat.h"
#include "preload/observe/sites.h"
#include "preload/observe/variables.h"
#include "preload/record/budget.h"
#include "preload/record/helper.h"
#include "preload/record/packer.h"
#include "preload/record/private_stack.h"
#include "preload/record/ring_file.h"
#include "preload/record/sweeper.h"
#include "preload/record/timed_io.h"
#include "preload/record/warning.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum phase { IDLE, STARTING, RECORDING, FAILED };

#define START_PATIENCE (15 * SECOND)

static bool configured;
static pthread_key_t main_thread_key;
static atomic_bool main_thread_ended;

/* Whose memory this is. A fork clears it, and a vfork does not. */
static _Atomic pid_t *owner;

static struct {
    pid_t pid;
    atomic_bool has_heartbeat, is_rank, has_swept, ended;
} process PER_PROCESS;

static void configure(void) {
    if (!configured)
        settings_read(&settings);
    configured = true;
}

bool family_is_on(enum family family) {
    configure();
    return !(settings.disabled & family);
}

static void pack_here(void *unused UNUSED) {
    packer_run(0);
}

static void when_ring_fills(void) {
    if (!heartbeat_hurry() && !process.ended && !timed_io_is_stuck())
        private_stack_run(pack_here, NULL);
    if (!thread.ours)
        warning_print();
}

static void record_process(int ring_error) {
    char program[512] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        program[0] = 0;
    record_fact(KIND_PROCESS, FIELDS(process, 0),
                TEXTS(program, RANKTRACE_VERSION, ring_error ? "" : ring_file_path()));
    if (ring_error)
        record_fact(KIND_NOTICE, FIELDS(notice, NOTICE_NO_RING_FILE, ring_error), NULL);
    for (unsigned family = 1; family < FAMILY_ALL; family *= 2)
        if (settings.disabled & family)
            record_fact(KIND_NOTICE, FIELDS(notice, NOTICE_DISABLED, family), TEXTS(family_name(family)));
    variables_record();
    sites_open();
    torch_record_coverage();
    exit_info_record_oom(OOM_AT_START, 0);
}

static bool is_communication_library(void *found, const struct object *object) {
    const char *name = object->info->dlpi_name;
    *(bool *)found = strstr(name, "/libnccl") || strstr(name, "/libtorch");
    return *(bool *)found;
}

static bool resembles_rank(void) {
    bool found = false;
    if (variables_give_rank())
        objects_each(is_communication_library, &found);
    return found;
}

/* A helper that gives way to a full disk does so in silence. */
static void warn_without_ring_file(void) {
    int error = ring_file_error();
    if (error && (error != ENOSPC || !is_helper()))
        warning_note("a kill may lose the last records, or all: cannot create ", ring_file_path(), error);
}

static bool start_recording(void) {
    struct identity identity;
    state_reset_process();
    proc_identify(&identity, settings.stall_ms);
    process.pid = identity.pid;
    if (settings.complaint[0])
        warning_note("using the default, because ", settings.complaint, 0);
    if (resembles_rank())
        helper_resembles_rank();
    bool has_ring = ring_file_open(&identity, when_ring_fills);
    int ring_error = ring_file_error();
    warn_without_ring_file();
    if (!has_ring || !packer_start(ring_error ? NULL : ring_file_path()))
        return false;
    fork_guard->epoch = identity.id >> 1 | 1;
    state_reset_thread();
    record_process(ring_error);
    packer_run(0);
    return true;
}

/* Such a child borrows its parent's memory until it calls exec. */
static bool in_vfork_child(void) {
    pid_t pid = process_epoch() ? process.pid : owner ? *owner : 0;
    return pid && pid != RAW(getpid);
}

/* The thread that starts may need a lock that a waiting one holds, so no wait is endless. */
static void start_or_wait(void *unused UNUSED) {
    static _Atomic int64_t began_ns;
    int idle = IDLE;
    if (!state_map_guard())
        return;
    if (fork_guard->phase == IDLE)
        began_ns = clock_ns(CLOCK_MONOTONIC);
    if (atomic_compare_exchange_strong(&fork_guard->phase, &idle, STARTING))
        fork_guard->phase = start_recording() ? RECORDING : FAILED;
    while (fork_guard->phase == STARTING && clock_ns(CLOCK_MONOTONIC) - began_ns < START_PATIENCE)
        raw_sleep(MILLISECOND / 10);
}

static bool enter(enum family family, bool may_start) {
    int saved_errno = errno;
    configure();
    errno = saved_errno;
    if (thread.ours || settings.disabled & family || (!may_start && !process_epoch()) || in_vfork_child())
        return false;
    if (fork_guard->phase < RECORDING)
        private_stack_run(start_or_wait, NULL);
    warning_print();
    if (fork_guard->phase != RECORDING)
        return false;
    if (thread.epoch != process_epoch())
        state_reset_thread();
    if (!process.has_heartbeat)
        packer_renew_heartbeat(0);
    return true;
}

bool enter_recording(enum family family) {
    return enter(family, true);
}

bool enter_if_recording(enum family family) {
    return enter(family, false);
}

/* When the main thread calls pthread_exit, the process must end with the job's last thread. */
static void start_heartbeat(void (*start)(void)) {
    if (!main_thread_ended)
        start();
    if (main_thread_ended)
        heartbeat_retire();
}

static void begin_beating(void *unused UNUSED) {
    variables_record();
    if (!sites_python())
        sites_open();
    torch_record_coverage();
    interfaces_record();
    unwinder_load();
    start_heartbeat(heartbeat_start);
}

static void provide_heartbeat(void) {
    if (!atomic_exchange(&process.has_heartbeat, true)) {
        int saved_errno = errno;
        thread.ours = true;
        exit_info_watch_python();
        thread.ours = false;
        private_stack_run(begin_beating, NULL);
        errno = saved_errno;
    }
    signal_stack_provide();
}

static void become_rank(void *unused UNUSED) {
    helper_becomes_rank();
    ring_file_enlarge();
    warn_without_ring_file();
}

bool enter_job_slowly(void) {
    if (!enter(0, true))
        return false;
    if (!atomic_exchange(&process.is_rank, true))
        private_stack_run(become_rank, NULL);
    provide_heartbeat();
    warning_print();
    thread.job_epoch = thread.epoch;
    return true;
}

/* Helpers come and go by the thousand, and no rank need be there to tidy up after them. */
static void tidy_folder(void *unused UNUSED) {
    sweeper_run(0);
    if (budget_count_new_process())
        packer_run(0);
}

bool enter_network(void) {
    if (!enter(FAMILY_SOCKETS, true))
        return false;
    if (thread.in_nccl || thread.job_epoch == thread.epoch)
        return true;
    if (!process.is_rank && !atomic_exchange(&process.has_swept, true))
        private_stack_run(tidy_folder, NULL);
    if (variables_give_rank())
        provide_heartbeat();
    warning_print();
    return true;
}

static void pause_heartbeat(void *paused) {
    *(bool *)paused = heartbeat_pause();
}

bool lifecycle_pause(void) {
    bool paused = false;
    if (enter(0, false))
        private_stack_run(pause_heartbeat, &paused);
    return paused;
}

static void resume_heartbeat(void *unused UNUSED) {
    start_heartbeat(heartbeat_resume);
}

void lifecycle_resume(void) {
    private_stack_run(resume_heartbeat, NULL);
}

static bool pack_the_rest(uint32_t heartbeat_flags) {
    if (heartbeat_finish(heartbeat_flags))
        return heartbeat_packed_all();
    int error = packer_run(heartbeat_flags);
    for (int naps = 0; error == -EBUSY && naps < 1000; naps++) {
        raw_sleep(MILLISECOND);
        error = packer_run(heartbeat_flags);
    }
    return !error;
}

/* A ring that no trace file leads to is kept only for a rank: others would fill the node's disk. */
static bool close_trace(void) {
    bool closed = pack_the_rest(HEARTBEAT_CLOSED);
    bool is_litter = ring_file_temporary_folder() && !process.has_heartbeat && !packer_has_file();
    if ((closed || is_litter) && !ring_file_error())
        timed_io_run(file_remove, (struct file_request){ring_file_path()});
    warning_print();
    return closed;
}

/* A rank's other threads go on recording until the signal ends them. */
static void pack_before_signal(void *unused UNUSED) {
    if (process.has_heartbeat)
        pack_the_rest(0);
    else
        close_trace();
    warning_print();
}

void lifecycle_flush(void) {
    if (!atomic_exchange(&process.ended, true))
        private_stack_run(pack_before_signal, NULL);
}

static void record_exit(void *given) {
    int status = *(int *)given & 0xff;
    exit_info_record_oom(OOM_AT_EXIT, 0);
    record_fact(KIND_EXIT, FIELDS(exit, status), NULL);
    if (!close_trace())
        return;
    if (status == 0 && helper_is_uneventful())
        packer_remove_files();
    else
        sweeper_run(0); /* it may be the last one on the node */
}

void lifecycle_exit(int status) {
    crash_report_from_handler();
    if (enter(0, (status & 0xff) && exit_info_is_python_rank()) && !atomic_exchange(&process.ended, true))
        private_stack_run(record_exit, &status);
}

static void at_exit(int status, void *unused UNUSED) {
    lifecycle_exit(status);
}

static void at_main_thread_end(void *unused UNUSED) {
    main_thread_ended = true;
    if (enter(0, false))
        heartbeat_retire();
}

/* In a forked child, the thread that forked is the main one. */
static void claim_process(void) {
    if (owner)
        *owner = (pid_t)RAW(getpid);
    main_thread_ended = false;
    pthread_setspecific(main_thread_key, &configured);
}

static void follow_forks(void) {
    static void *_Atomic page;
    if (state_table(&page, sizeof *owner) && madvise(page, sizeof *owner, MADV_WIPEONFORK) == 0)
        owner = page;
    if (pthread_key_create(&main_thread_key, at_main_thread_end))
        return;
    claim_process();
    pthread_atfork(NULL, NULL, claim_process);
}

__attribute__((constructor)) static void at_start(void) {
    int saved_errno = errno;
    configure();
    objects_guard_fork();
    follow_forks();
    hooks_resolve_libc();
    rebind_new_objects();
    ring_prepare();
    signal_stack_provide();
    signals_start();
    on_exit(at_exit, NULL); /* registered before libc's own, so it runs after every destructor */
    dlsym_start();
    errno = saved_errno;
}
