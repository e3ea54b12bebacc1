/* The input is the text of every file in a made-up /proc and /sys, and the value of every setting. */
#include "common/host/facts.h"
#include "common/host/tcp.h"
#include "common/settings.h"
#include "common/writer.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ROOT "made-up-host"
#define BRIDGE "/sys/devices/pci0000:00/0000:00:01.0"
#define GPU BRIDGE "/0000:01:00.0"
#define PORT "/sys/class/infiniband/mlx5_0/ports/1"

static const char *const files[] = {"/proc/cmdline",
                                    "/proc/cpuinfo",
                                    "/proc/meminfo",
                                    "/proc/self/limits",
                                    "/proc/driver/nvidia/version",
                                    "/proc/net/dev",
                                    "/proc/net/if_inet6",
                                    "/proc/net/tcp",
                                    "/proc/net/tcp6",
                                    "/sys/devices/system/cpu/online",
                                    BRIDGE "/config",
                                    GPU "/config",
                                    PORT "/state",
                                    PORT "/rate",
                                    PORT "/link_layer",
                                    PORT "/gids/0",
                                    PORT "/gid_attrs/types/0"};
static const char *const variables[] = {"RANKTRACE_DIR",    "RANKTRACE_RING_DIR", "RANKTRACE_STALL_SECONDS",
                                        "RANKTRACE_MAX_MB", "RANKTRACE_RING_MB",  "RANKTRACE_MARKERS",
                                        "RANKTRACE_DISABLE"};

static int file_with(const char *text) {
    int fd = memfd_create("text", MFD_CLOEXEC);
    if (fd < 0 || dprintf(fd, "%s", text) < 0)
        err(1, "memfd");
    return fd;
}

static void put_link(const char *path, const char *target) {
    char whole[256];
    snprintf(whole, sizeof whole, ROOT "%s", path);
    char *slash = strrchr(whole, '/');
    *slash = 0;
    make_directories(whole);
    *slash = '/';
    unlink(whole);
    if (symlink(target, whole))
        err(1, "%s", whole);
}

static void put_file(const char *path, int fd) {
    char target[32];
    snprintf(target, sizeof target, "/proc/self/fd/%d", fd);
    put_link(path, target);
}

/* In the current folder. Returns the file that stands for all. */
static int make_host(void) {
    int fd = file_with("");
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        put_file(files[i], fd);
    put_file(GPU "/vendor", file_with("0x10de"));
    put_file(GPU "/class", file_with("0x030200"));
    put_file(BRIDGE "/class", file_with("0x060400"));
    put_link("/sys/bus/pci/devices/0000:01:00.0", "../../../.." GPU);
    put_link("/sys/bus/pci/devices/0000:00:01.0", "../../../.." BRIDGE);
    return fd;
}

static void check_fact(void *total, const char *name, const char *value, __attribute__((unused)) int error) {
    *(size_t *)total += strlen(name) + strlen(value);
}

static void check_connection(void *total, const struct tcp_connection *connection) {
    *(size_t *)total += strlen(connection->address) + strlen(connection->peer_address);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int fd;
    static struct settings settings;
    fd = fd ?: make_host();
    if (ftruncate(fd, 0) || pwrite(fd, data, size, 0) != (ssize_t)size)
        err(1, "memfd");
    size_t total = 0;
    host_facts_read(ROOT, check_fact, &total);
    tcp_each_connection(ROOT, check_connection, &total);
    tcp_each_listener(ROOT, check_connection, &total);

    /* setenv would keep every value for ever. */
    static char entries[sizeof variables / sizeof *variables][2 * PATH_MAX];
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        snprintf(entries[i], sizeof *entries, "%s=%.*s", variables[i], (int)size,
                 size ? (const char *)data : "");
        putenv(entries[i]);
    }
    settings_read(&settings);
    return 0;
}
