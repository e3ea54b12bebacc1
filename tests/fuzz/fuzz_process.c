/* The input is the text of every file that describes a process: those in /proc/PID, and its cgroup's. */
#include "common/oom.h"
#include "common/raw.h"
#include "common/system_call.h"
#include "decoder/base/proc_status.h"
#include "decoder/cli/run/container.h"
#include "preload/unwind/file.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

static char input_path[32];

/* The readers open files past libc, so they are compiled here with another way to do it. */
static long raw_call_on_input(long number, long a, long b, long c, long d, long e, long f) {
    return raw_call(number, a, number == SYS_openat ? (long)input_path : b, c, d, e, f);
}

/* NOLINTBEGIN(bugprone-suspicious-include) */
#define raw_call raw_call_on_input
#define file_open(path) file_open(input_path)
#include "common/procfs.c"
#include "preload/unwind/modules.c"
#define open(path, flags) open(input_path, flags)
#include "preload/observe/fault.c"
#undef open
#define fopen(path, mode) fopen(input_path, mode)
#include "decoder/cli/run/container.c"
/* NOLINTEND(bugprone-suspicious-include) */

static void check_child(__attribute__((unused)) void *context, pid_t pid) {
    if (pid <= 0)
        errx(1, "a child has no pid");
}

static void count_bytes(void *total, const char *entry) {
    *(size_t *)total += strlen(entry);
}

static void read_status_and_variables(size_t size) {
    size_t total = 0;
    proc_inner_id(1, 1);
    proc_switches(1, 1);
    proc_is_pending(1, SIGTERM);
    proc_each_variable(1, count_bytes, &total);
    if (total > size)
        errx(1, "the variables are longer than their file");
}

static void read_mappings(void) {
    static struct modules modules;
    char path[FAULT_FILE_BYTES];
    uint64_t offset;
    modules.count = 0;
    modules_begin(&modules);
    uintptr_t address = modules.count ? modules.mappings[modules.count - 1].start : 0;
    modules_is_code(&modules, address);
    modules_path(&modules, &(struct module){.header = address}, path, sizeof path);
    find_mapped_file(address, &offset, path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int fd;
    fd = fd ?: memfd_create("process", MFD_CLOEXEC);
    if (ftruncate(fd, 0) || pwrite(fd, data, size, 0) != (ssize_t)size)
        err(1, "memfd");
    snprintf(input_path, sizeof input_path, "/proc/self/fd/%d", fd);

    char cgroup[CGROUP_NAME_BYTES];
    proc_stat(1, 0, &(struct proc_stat){0});
    visit_children_of_thread(&(struct child_search){1, check_child}, 1);
    system_call_read(1, 1, &(struct system_call){0});
    oom_read(&(struct oom_fields){0}, cgroup);
    container_ephemeral_place("/");
    read_status_and_variables(size);
    read_mappings();
    return 0;
}
