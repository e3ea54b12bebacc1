#include "common/host/system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

#define PROCESS_FILE(reader, name) \
    ((reader)->pid ? HOST_NAME("/proc/%d/" name, (reader)->pid) : "/proc/self/" name)

/* Only these, since the rest of the command line may hold anything, secrets too. */
static void read_boot_options(const struct host_reader *reader) {
    static const char *const wanted[] = {
        "iommu=", "iommu.", "intel_iommu=", "amd_iommu=", "pci=", "pcie_acs_override="};
    char line[4096], options[HOST_VALUE_BYTES] = "";
    int error = host_read(reader, "/proc/cmdline", line, sizeof line);
    for (char *rest = line; rest;) {
        const char *word = strsep(&rest, " ");
        for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
            if (!strncmp(word, wanted[i], strlen(wanted[i])))
                host_add_word(options, sizeof options, word);
    }
    host_emit(reader, "iommu.boot_options", options[0] ? options : "none", error);
}

static void read_driver(const struct host_reader *reader) {
    char line[HOST_VALUE_BYTES];
    int error = host_read_labelled(reader, "/proc/driver/nvidia/version", "NVRM version", line, sizeof line);
    host_emit(reader, "driver.flavor", strstr(line, "Open Kernel") ? "open" : "proprietary", error);
    const char *release = NULL;
    for (char *rest = line; rest && !release;) {
        const char *word = strsep(&rest, " ");
        if (strchr(word, '.') && !word[strspn(word, "0123456789.")])
            release = word;
    }
    if (release)
        host_emit(reader, "driver.kernel_module", release, 0);
    else
        host_emit_file(reader, "driver.kernel_module", "/sys/module/nvidia/version");
    bool loaded =
        host_has(reader, "/sys/module/nvidia_peermem") || host_has(reader, "/sys/module/nv_peer_mem");
    host_emit(reader, "driver.peermem", loaded ? "loaded" : "not loaded",
              host_has(reader, "/sys/module") ? 0 : ENOENT);
}

static void read_processor(const struct host_reader *reader) {
    char text[4096];
    int error = host_read_labelled(reader, "/proc/cpuinfo", "model name", text, HOST_VALUE_BYTES);
    host_emit(reader, "cpu.model", text, error);
    error = host_read_labelled(reader, "/proc/cpuinfo", "flags", text, sizeof text);
    host_emit(reader, "cpu.virtual_machine", strstr(text, "hypervisor") ? "yes" : "no", error);
    host_emit_file(reader, "cpu.online", "/sys/devices/system/cpu/online");
    error = host_read_labelled(reader, "/proc/meminfo", "MemTotal", text, sizeof text);
    /* Rounded, since identical hosts differ a little. */
    unsigned long long gibibytes = (strtoull(text, NULL, 10) + (1 << 19)) >> 20;
    host_emit(reader, "memory.total", HOST_NAME("%llu", gibibytes << 30), error);
}

static void read_limits(const struct host_reader *reader) {
    static const struct {
        const char *name, *label;
    } limits[] = {{"limit.memlock", "Max locked memory"},
                  {"limit.nofile", "Max open files"},
                  {"limit.stack", "Max stack size"},
                  {"limit.address_space", "Max address space"}};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        char soft[64];
        int error =
            host_read_labelled(reader, PROCESS_FILE(reader, "limits"), limits[i].label, soft, sizeof soft);
        soft[strcspn(soft, " ")] = 0;
        host_emit(reader, limits[i].name, soft, error);
    }
}

static void read_shared_memory(const struct host_reader *reader) {
    struct statvfs space = {0};
    int error = statvfs(HOST_PATH("%s/dev/shm", reader->root), &space) ? errno : 0;
    unsigned long long size = space.f_blocks * space.f_frsize, unused = space.f_bavail * space.f_frsize;
    host_emit(reader, "shm.size", size ? HOST_NAME("%llu", size) : "unlimited", error);
    host_emit(reader, "shm.free", size ? HOST_NAME("%llu", unused) : "unlimited", error);
}

struct cgroup_search {
    const char *controller; /* "" for version 2 */
    char path[HOST_VALUE_BYTES];
    bool found;
};

/* A line reads ID:CONTROLLER,CONTROLLER:PATH. */
static void find_cgroup(void *context, char *line) {
    struct cgroup_search *search = context;
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line)
        return;
    while (controllers)
        if (!strcmp(strsep(&controllers, ","), search->controller)) {
            snprintf(search->path, sizeof search->path, "%s", line);
            search->found = true;
        }
}

/* The lowest number in `file`, from the process's own group up. A container sees its group as the top. */
static int lowest_limit(const struct host_reader *reader, const char *controller, const char *file,
                        unsigned long long *lowest) {
    const unsigned long long no_limit = 1ULL << 62; /* version 1 writes a huge number, or -1 */
    struct cgroup_search search = {.controller = controller};
    int error = host_each_line(reader, PROCESS_FILE(reader, "cgroup"), find_cgroup, &search) ?: ENOENT;
    if (!search.found)
        return error;
    for (char *slash = strchr(search.path, 0); slash; slash = strrchr(search.path, '/')) {
        char text[64];
        *slash = 0;
        if (host_read(reader, HOST_PATH("/sys/fs/cgroup/%s%s/%s", controller, search.path, file), text,
                      sizeof text))
            continue;
        unsigned long long limit = strtoull(text, NULL, 10);
        if (limit && limit < no_limit && (!*lowest || limit < *lowest))
            *lowest = limit;
        error = 0;
    }
    return error;
}

static void read_cgroup(const struct host_reader *reader) {
    static const struct {
        const char *name, *file, *old_controller, *old_file;
    } limits[] = {{"cgroup.memory_max", "memory.max", "memory", "memory.limit_in_bytes"},
                  {"cgroup.cpu_quota_us", "cpu.max", "cpu", "cpu.cfs_quota_us"},
                  {"cgroup.pids_max", "pids.max", "pids", "pids.max"}};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        unsigned long long lowest = 0;
        int error = lowest_limit(reader, "", limits[i].file, &lowest);
        if (error)
            error = lowest_limit(reader, limits[i].old_controller, limits[i].old_file, &lowest);
        host_emit(reader, limits[i].name, lowest ? HOST_NAME("%llu", lowest) : "unlimited", error);
    }
}

void host_read_system(const struct host_reader *reader) {
    host_emit_file(reader, "kernel.release", "/proc/sys/kernel/osrelease");
    host_emit_file(reader, "kernel.numa_balancing", "/proc/sys/kernel/numa_balancing");
    read_boot_options(reader);
    read_driver(reader);
    read_processor(reader);
    read_limits(reader);
    read_shared_memory(reader);
    read_cgroup(reader);
}
