/* The readers of host facts, on made-up /proc and /sys trees. */
#include "common/host/facts.h"
#include "common/host/route.h"
#include "common/host/tcp.h"

#include <fcntl.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define BRIDGE "/sys/devices/pci0000:00/0000:00:01.0"
#define GPU BRIDGE "/0000:01:00.0"
#define PORT "/sys/class/infiniband/mlx5_0/ports/1"

static char root[64];
static struct fact {
    char name[160], value[1024];
    int error;
} facts[128];
static size_t fact_count;

static const char *prepared(const char *path) {
    static char whole[512];
    snprintf(whole, sizeof whole, "%s%s", root, path);
    for (char *slash = whole + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(whole, 0700);
    }
    return whole;
}

static void put_bytes(const char *path, const void *bytes, size_t size) {
    int fd = open(prepared(path), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(write(fd, bytes, size), size);
    close(fd);
}

static void put(const char *path, const char *text) {
    put_bytes(path, text, strlen(text));
}

static void keep_fact(void *unused __attribute__((unused)), const char *name, const char *value, int error) {
    assert_true(fact_count < sizeof facts / sizeof *facts);
    struct fact *fact = &facts[fact_count++];
    snprintf(fact->name, sizeof fact->name, "%s", name);
    snprintf(fact->value, sizeof fact->value, "%s", value);
    fact->error = error;
}

/* The value, "unread: CAUSE" or "absent". */
static const char *fact(const char *name) {
    static char unread[128];
    fact_count = 0;
    host_facts_read(root, keep_fact, NULL);
    for (const struct fact *each = facts; each < facts + fact_count; each++)
        if (!strcmp(each->name, name)) {
            snprintf(unread, sizeof unread, "unread: %s", strerror(each->error));
            return each->error ? unread : each->value;
        }
    return "absent";
}

static int make_root(void **state __attribute__((unused))) {
    strcpy(root, "/tmp/ranktrace-root-XXXXXX");
    return !mkdtemp(root);
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)), struct FTW *walk __attribute__((unused))) {
    return remove(path);
}

static int remove_root(void **state __attribute__((unused))) {
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

#define TEST(name) static void name(void **state __attribute__((unused)))

TEST(an_empty_root_gives_only_unread_facts) {
    assert_string_equal(fact("kernel.release"), "unread: No such file or directory");
    assert_true(fact_count > 15);
    for (size_t i = 0; i < fact_count; i++)
        assert_int_not_equal(facts[i].error, 0);
}

TEST(the_driver_is_read_in_both_flavors) {
    put("/proc/driver/nvidia/version",
        "NVRM version: NVIDIA UNIX x86_64 Kernel Module  545.23.08  Mon Nov  6 23:49:37 UTC 2023\n"
        "GCC version:  gcc version 11.4.0\n");
    assert_string_equal(fact("driver.kernel_module"), "545.23.08");
    assert_string_equal(fact("driver.flavor"), "proprietary");
    put("/proc/driver/nvidia/version",
        "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.10  Release Build\n");
    assert_string_equal(fact("driver.kernel_module"), "570.86.10");
    assert_string_equal(fact("driver.flavor"), "open");
}

TEST(only_the_boot_options_about_the_bus_are_kept) {
    put("/proc/cmdline", "root=/dev/sda1 token=hunter2 amd_iommu=on iommu=pt quiet\n");
    assert_string_equal(fact("iommu.boot_options"), "amd_iommu=on iommu=pt");
}

TEST(limits_are_the_soft_ones) {
    put("/proc/self/limits", "Limit                     Soft Limit           Hard Limit           Units\n"
                             "Max open files            1024                 524288               files\n"
                             "Max locked memory         unlimited            unlimited            bytes\n");
    assert_string_equal(fact("limit.nofile"), "1024");
    assert_string_equal(fact("limit.memlock"), "unlimited");
    assert_string_equal(fact("limit.stack"), "unread: No data available");
}

TEST(the_lowest_cgroup_limit_counts) {
    put("/proc/self/cgroup", "4:cpu,cpuacct:/old\n0::/job/step\n");
    put("/sys/fs/cgroup/job/step/memory.max", "max\n");
    put("/sys/fs/cgroup/job/memory.max", "1073741824\n");
    put("/sys/fs/cgroup/memory.max", "2147483648\n");
    put("/sys/fs/cgroup/job/pids.max", "max\n");
    put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
    assert_string_equal(fact("cgroup.memory_max"), "1073741824");
    assert_string_equal(fact("cgroup.pids_max"), "unlimited");
    assert_string_equal(fact("cgroup.cpu_quota_us"), "200000");
}

static void put_gpu(void) {
    put(GPU "/vendor", "0x10de\n");
    put(GPU "/class", "0x030000\n");
    put(GPU "/current_link_width", "8\n");
    put(BRIDGE "/0000:01:00.1/vendor", "0x10de\n"); /* its sound card */
    put(BRIDGE "/0000:01:00.1/class", "0x040300\n");
    assert_int_equal(
        symlink("../../../devices/pci0000:00/0000:00:01.0", prepared("/sys/bus/pci/devices/0000:00:01.0")),
        0);
    assert_int_equal(symlink("../../../devices/pci0000:00/0000:00:01.0/0000:01:00.0",
                             prepared("/sys/bus/pci/devices/0000:01:00.0")),
                     0);
    assert_int_equal(symlink("../../../devices/pci0000:00/0000:00:01.0/0000:01:00.1",
                             prepared("/sys/bus/pci/devices/0000:01:00.1")),
                     0);
}

TEST(a_gpu_has_a_place_and_an_iommu_mode) {
    put_gpu();
    assert_string_equal(fact("pci.gpus"), "1");
    assert_string_equal(fact("pci.gpu.0000:01:00.0.place"), "pci0000:00/0000:00:01.0/0000:01:00.0");
    assert_string_equal(fact("pci.gpu.0000:01:00.0.link_width"), "8");
    assert_string_equal(fact("iommu.mode"), "off");
    put(GPU "/iommu_group/name", "");
    assert_string_equal(fact("iommu.mode"), "on");
    put(GPU "/iommu_group/type", "identity\n");
    assert_string_equal(fact("iommu.mode"), "passthrough");
    put(GPU "/iommu_group/type", "DMA-FQ\n");
    assert_string_equal(fact("iommu.mode"), "translated");
}

TEST(acs_is_read_where_the_configuration_is_readable) {
    /* Error reporting at 0x100 points to ACS at 0x148, whose control word enables source validation. */
    unsigned char config[4096] = {[0x100] = 0x01, 0x00, 0x82, 0x14, [0x148] = 0x0d, 0x00, 0x01,
                                  0x00,           0x5f, 0,    0x01};
    put_gpu();
    put_bytes(BRIDGE "/config", config, 64);
    assert_string_equal(fact("pci.acs"), "unread: Permission denied");
    put_bytes(BRIDGE "/config", config, sizeof config);
    assert_string_equal(fact("pci.acs"), "off");
    config[0x14e] = 0x1d;
    put_bytes(BRIDGE "/config", config, sizeof config);
    assert_string_equal(fact("pci.acs"), "on");
    assert_string_equal(fact("pci.acs_bridges"), "0000:00:01.0");
    memset(config, 0xff, sizeof config); /* a device that has left the bus points to itself */
    put_bytes(BRIDGE "/config", config, sizeof config);
    assert_string_equal(fact("pci.acs"), "off");
}

TEST(interfaces_have_an_mtu_and_addresses) {
    put("/proc/net/dev", "Inter-|   Receive\n face |bytes\n  eth0: 1 2\nveth1a2b3c4: 1 2\n  ib0: 3 4");
    put("/proc/net/if_inet6", "fd000000000000000000000000000012 02 40 00 80     eth0\n");
    put("/sys/class/net/eth0/mtu", "9000\n");
    assert_string_equal(fact("net.interfaces"), "2");
    assert_string_equal(fact("net.eth0.mtu"), "9000");
    assert_string_equal(fact("net.eth0.addresses"), "fd00::12");
    assert_string_equal(fact("net.ib0.mtu"), "unread: No such file or directory");
    assert_string_equal(fact("net.veth1a2b3c4.mtu"), "absent");
}

TEST(infiniband_ports_list_their_gids) {
    put(PORT "/state", "4: ACTIVE\n");
    put(PORT "/gids/0", "fe80:0000:0000:0000:0a00:27ff:fe00:0001\n");
    put(PORT "/gids/1", "fe80:0000:0000:0000:0000:0000:0000:0000\n");
    put(PORT "/gids/2", "0000:0000:0000:0000:0000:0000:0000:0000\n");
    put(PORT "/gids/3", "0000:0000:0000:0000:0000:ffff:0a00:0001\n");
    put(PORT "/gid_attrs/types/0", "IB/RoCE v1\n");
    put(PORT "/gid_attrs/types/3", "RoCE v2\n");
    put("/sys/class/infiniband/mlx5_1/ports/1/state", "1: DOWN\n");
    assert_string_equal(fact("ib.mlx5_0.1.gid_types"), "0=v1/link-local 3=v2/ipv4");
    assert_non_null(strstr(fact("ib.mlx5_0.1.gids"), " 3=0000:0000:0000:0000:0000:ffff:0a00:0001"));
    assert_string_equal(fact("ib.mlx5_1.1.state"), "DOWN");
    assert_string_equal(fact("ib.active_ports"), "1");
    assert_string_equal(fact("ib.device_files"), "missing");
}

static void print_connection(void *text, const struct tcp_connection *c) {
    sprintf(strchr(text, 0), "%s:%u>%s:%u %lu+%lu %u/%u #%lu;", c->address, c->port, c->peer_address,
            c->peer_port, c->unacknowledged, c->unread, c->retransmits, c->probes, c->inode);
}

TEST(only_established_connections_are_listed) {
    put("/proc/net/tcp",
        "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"
        "   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 11 1\n"
        "   1: 0100000A:9C40 0200000A:9C41 01 00001000:00000002 01:00000A2B 0000000B  1000        3 12 2\n"
        "   2: damaged\n");
    put("/proc/net/tcp6",
        "   0: 0000000000000000FFFF00000100000A:0001 000000FD000000000000000002000000:0002 01 "
        "00000000:00000000 00:00000000 00000000     0        0 13 1\n");
    char text[512] = "";
    tcp_each_connection(root, print_connection, text);
    assert_string_equal(text,
                        "10.0.0.1:40000>10.0.0.2:40001 4096+2 11/3 #12;10.0.0.1:1>fd00::2:2 0+0 0/0 #13;");
}

static const char *parsed(const char *line) {
    static char text[128];
    struct route route;
    if (!route_parse(line, &route))
        return "none";
    snprintf(text, sizeof text, "%d %s %d: %d %s", route.rank, route.receives ? "from" : "to", route.peer,
             route.transport, route.text);
    return text;
}

TEST(routes_are_parsed_from_each_kind_of_line) {
    assert_string_equal(parsed("Channel 00/0 : 0[a0000] -> 1[a1000] via P2P/IPC/read\n"),
                        "0 to 1: 1 P2P/IPC/read");
    assert_string_equal(parsed("Channel 01 : 3[3] -> 12[4] via SHM/direct/direct"),
                        "3 to 12: 2 SHM/direct/direct");
    assert_string_equal(parsed("Channel 00/0 : 7[7] -> 8[0] [receive] via NET/Socket/0"),
                        "8 from 7: 3 NET/Socket/0");
    assert_string_equal(parsed("Channel 00/1 : 7[7] -> 8[0] [send] via NET/IBext_v8/2/GDRDMA"),
                        "7 to 8: 4 NET/IBext_v8/2/GDRDMA");
    assert_string_equal(parsed("Channel 00/0 : 7[7] -> 8[0] [send] via NET/AWS Libfabric/0"),
                        "7 to 8: 5 NET/AWS Libfabric/0");
    assert_string_equal(parsed("Channel 00/02 : 0 1"), "none");
    assert_string_equal(parsed("Channel 00/0 : 0[0] -> "), "none");
}

int main(void) {
#define IN_ROOT(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)
    const struct CMUnitTest tests[] = {
        IN_ROOT(an_empty_root_gives_only_unread_facts),
        IN_ROOT(the_driver_is_read_in_both_flavors),
        IN_ROOT(only_the_boot_options_about_the_bus_are_kept),
        IN_ROOT(limits_are_the_soft_ones),
        IN_ROOT(the_lowest_cgroup_limit_counts),
        IN_ROOT(a_gpu_has_a_place_and_an_iommu_mode),
        IN_ROOT(acs_is_read_where_the_configuration_is_readable),
        IN_ROOT(interfaces_have_an_mtu_and_addresses),
        IN_ROOT(infiniband_ports_list_their_gids),
        IN_ROOT(only_established_connections_are_listed),
        cmocka_unit_test(routes_are_parsed_from_each_kind_of_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
