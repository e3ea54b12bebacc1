#include "preload/lifecycle.h"

#include "common/procfs.h"
#include "preload/hooks/interfaces.h"
#include "preload/hooks/signal_stacks.h"
#include "preload/hooks/signals.h"
#include "preload/loader/dlsym.h"
#include "preload/loader/hook.h"
#include "preload/loader/objects.h"
#include "preload/loader/rebind.h"
#include "preload/native/native.h"
#include "preload/observe/crash.h"
#include "preload/observe/endings.h"
#include "preload/observe/heartbeat.h"
#include "preload/observe/sites.h"
#include "preload/observe/variables.h"
#include "preload/record/packer.h"
#include "preload/record/ring_file.h"
#include "preload/record/warning.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum phase { IDLE, STARTING, RECORDING, FAILED };

static bool configured;
static struct {
    pid_t pid;
    atomic_bool in_job, ended;
    void *_Atomic private_ring;
    char ring_path[RING_PATH_BYTES]; /* "" if the ring has no file */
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

static void pack_here(uint32_t pulse_flags) {
    bool was_ours = thread.ours;
    int cancel_state;
    thread.ours = true;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (heartbeat_pack(pulse_flags) && pulse_flags & PULSE_CLOSED && process.ring_path[0])
        unlink(process.ring_path);
    pthread_setcancelstate(cancel_state, NULL);
    thread.ours = was_ours;
}

static void when_ring_fills(void) {
    if (!heartbeat_hurry())
        pack_here(0);
    if (!thread.ours)
        warning_print();
}

static void record_process(int ring_error) {
    char program[512] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        program[0] = 0;
    record_fact(KIND_PROCESS, FIELDS(process, 0), TEXTS(program, RANKTRACE_VERSION, process.ring_path));
    if (ring_error)
        record_fact(KIND_NOTICE, FIELDS(notice, NOTICE_NO_RING_FILE, ring_error), NULL);
    for (unsigned family = 1; family < FAMILY_ALL; family *= 2)
        if (settings.disabled & family)
            record_fact(KIND_NOTICE, FIELDS(notice, NOTICE_DISABLED, family), TEXTS(family_name(family)));
    variables_record();
    sites_open();
    endings_record_oom(OOM_AT_START, 0);
}

static bool start_recording(void) {
    struct identity identity;
    state_reset_process();
    proc_identify(&identity, settings.stall_ms);
    process.pid = identity.pid;
    uint32_t chunk_count = settings.ring_bytes / CHUNK_BYTES;
    void *memory = ring_file_map(&identity, ring_bytes(chunk_count), process.ring_path);
    int ring_error = memory ? 0 : errno;
    if (!memory) {
        warning_note("a kill may lose the last records, or all: cannot create ", process.ring_path,
                     ring_error);
        process.ring_path[0] = 0;
        memory = state_table(&process.private_ring, ring_bytes(chunk_count));
    }
    if (settings.complaint[0])
        warning_note("using the default, because ", settings.complaint, 0);
    if (!memory)
        return false;
    ring_attach(memory, chunk_count, &identity, when_ring_fills);
    if (!packer_start())
        return false;
    fork_guard->epoch = identity.id >> 1 | 1;
    state_reset_thread();
    record_process(ring_error);
    heartbeat_pack(0);
    return true;
}

/* Such a child borrows its parent's memory until it calls exec. */
static bool in_vfork_child(void) {
    if (process_epoch())
        return getpid() != process.pid;
    return syscall(SYS_kcmp, getpid(), getppid(), KCMP_VM, 0, 0) == 0;
}

static bool enter(enum family family, bool may_start) {
    configure();
    if (thread.ours || settings.disabled & family || (!may_start && !process_epoch()))
        return false;
    int saved_errno = errno, cancel_state, idle = IDLE;
    bool may_record = !in_vfork_child() && state_map_guard();
    if (may_record && fork_guard->phase != RECORDING) {
        thread.ours = true;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        if (atomic_compare_exchange_strong(&fork_guard->phase, &idle, STARTING))
            fork_guard->phase = start_recording() ? RECORDING : FAILED;
        while (fork_guard->phase == STARTING)
            nanosleep(&(struct timespec){0, MILLISECOND / 10}, NULL);
        pthread_setcancelstate(cancel_state, NULL);
        thread.ours = false;
        may_record = fork_guard->phase == RECORDING;
    }
    if (may_record && thread.epoch != process_epoch())
        state_reset_thread();
    if (may_record && !process.in_job)
        packer_pulse(0);
    warning_print();
    errno = saved_errno;
    return may_record;
}

bool enter_recording(enum family family) {
    return enter(family, true);
}

bool enter_if_recording(enum family family) {
    return enter(family, false);
}

bool enter_job_slowly(void) {
    static bool has_unwinder; /* a forked child keeps it */
    if (!enter(0, true))
        return false;
    if (!atomic_exchange(&process.in_job, true)) {
        int saved_errno = errno;
        thread.ours = true;
        variables_record();
        if (!sites_python())
            sites_open();
        endings_watch_python();
        interfaces_record();
        if (!has_unwinder && !(settings.disabled & FAMILY_SNAPSHOTS) &&
            !(has_unwinder = native_open(real_dlsym)))
            record_fact(KIND_NOTICE, FIELDS(notice, NOTICE_NO_UNWINDER), NULL);
        heartbeat_start();
        thread.ours = false;
        errno = saved_errno;
    }
    signal_stack_provide();
    thread.job_epoch = thread.epoch;
    return true;
}

static void close_trace(void) {
    if (!heartbeat_finish())
        pack_here(PULSE_CLOSED);
    else if (heartbeat_closed_file() && process.ring_path[0])
        unlink(process.ring_path);
    warning_print();
}

void lifecycle_flush(void) {
    if (!atomic_exchange(&process.ended, true))
        close_trace();
}

void lifecycle_exit(int status) {
    crash_report_from_handler();
    if (!enter(0, (status & 0xff) && endings_is_python_rank()) || atomic_exchange(&process.ended, true))
        return;
    endings_record_oom(OOM_AT_EXIT, 0);
    record_fact(KIND_EXIT, FIELDS(exit, status & 0xff), NULL);
    close_trace();
}

static void at_exit(int status, void *unused UNUSED) {
    lifecycle_exit(status);
}

/* When the main thread calls pthread_exit, the process must end with the job's last thread. */
static void at_main_thread_end(void *unused UNUSED) {
    if (enter(0, false))
        heartbeat_retire();
}

__attribute__((constructor)) static void at_start(void) {
    int saved_errno = errno;
    pthread_key_t key;
    configure();
    objects_guard_fork();
    hooks_resolve_libc();
    rebind_new_objects();
    signal_stack_provide();
    signals_start();
    on_exit(at_exit, NULL); /* registered before libc's own, so it runs after every destructor */
    if (pthread_key_create(&key, at_main_thread_end) == 0)
        pthread_setspecific(key, &configured);
    errno = saved_errno;
}
