#include "common/host/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ADAPTERS "/sys/class/infiniband"

enum { MAX_INTERFACES = 64, MAX_ADDRESSES = 128, GIDS_READ = 16 };

struct interface_scan {
    const struct host_reader *reader;
    int probe, probe_error; /* a socket for asking the kernel, which is never bound or connected */
    unsigned interfaces;
    size_t address_count;
    struct ifreq addresses[MAX_ADDRESSES];
};

struct address_search {
    const char *interface;
    char list[HOST_VALUE_BYTES];
};

/* A line reads ADDRESS INDEX PREFIX SCOPE FLAGS NAME, all in hexadecimal. */
static void add_ipv6_address(void *context, char *line) {
    struct address_search *search = context;
    const char *name = strrchr(line, ' ');
    struct in6_addr address;
    char text[INET6_ADDRSTRLEN];
    if (!name || strcmp(name + 1, search->interface) != 0 || strcspn(line, " ") != 2 * sizeof address)
        return;
    for (size_t i = 0; i < sizeof address; i++)
        address.s6_addr[i] = strtoul((char[]){line[2 * i], line[2 * i + 1], 0}, NULL, 16);
    if (inet_ntop(AF_INET6, &address, text, sizeof text))
        host_add_word(search->list, sizeof search->list, text);
}

static void read_addresses(const struct interface_scan *scan, const char *interface) {
    struct address_search search = {.interface = interface};
    for (const struct ifreq *entry = scan->addresses; entry < scan->addresses + scan->address_count;
         entry++) {
        char text[INET_ADDRSTRLEN];
        if (!strncmp(entry->ifr_name, interface, IFNAMSIZ) &&
            inet_ntop(AF_INET, &((const struct sockaddr_in *)&entry->ifr_addr)->sin_addr, text, sizeof text))
            host_add_word(search.list, sizeof search.list, text);
    }
    host_each_line(scan->reader, "/proc/net/if_inet6", add_ipv6_address, &search);
    host_emit(scan->reader, HOST_NAME("net.%s.addresses", interface), search.list[0] ? search.list : "none",
              search.list[0] ? 0 : scan->probe_error);
}

/* The kernel's answer comes first: /sys may have been mounted in another network namespace. */
static void read_link(const struct interface_scan *scan, const char *interface) {
    const struct host_reader *reader = scan->reader;
    const char *mtu = HOST_NAME("net.%s.mtu", interface), *state = HOST_NAME("net.%s.state", interface);
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface);
    if (scan->probe >= 0 && ioctl(scan->probe, SIOCGIFMTU, &request) == 0)
        host_emit(reader, mtu, HOST_NAME("%d", request.ifr_mtu), 0);
    else
        host_emit_file(reader, mtu, HOST_PATH("/sys/class/net/%s/mtu", interface));
    if (scan->probe >= 0 && ioctl(scan->probe, SIOCGIFFLAGS, &request) == 0)
        host_emit(reader, state, request.ifr_flags & IFF_RUNNING ? "up" : "down", 0);
    else
        host_emit_file(reader, state, HOST_PATH("/sys/class/net/%s/operstate", interface));
}

/* A host has one of these for each container that it runs, under a random name. */
static bool belongs_to_container(const char *interface) {
    static const char *const prefixes[] = {"veth", "cali", "lxc"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (!strncmp(interface, prefixes[i], strlen(prefixes[i])) && strlen(interface) >= 11)
            return true;
    return false;
}

static void read_interface(void *context, char *line) {
    struct interface_scan *scan = context;
    line += strspn(line, " ");
    const char *interface = strsep(&line, ":");
    if (!line || belongs_to_container(interface) || scan->interfaces++ >= MAX_INTERFACES)
        return;
    read_link(scan, interface);
    read_addresses(scan, interface);
}

static void read_interfaces(const struct host_reader *reader) {
    struct interface_scan scan = {.reader = reader, .probe = -1, .probe_error = ENOTSUP};
    if (!reader->root[0]) {
        struct ifconf list = {.ifc_len = sizeof scan.addresses, .ifc_req = scan.addresses};
        scan.probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        scan.probe_error = scan.probe < 0 || ioctl(scan.probe, SIOCGIFCONF, &list) ? errno : 0;
        scan.address_count = scan.probe_error ? 0 : list.ifc_len / sizeof *scan.addresses;
    }
    int error = host_each_line(reader, "/proc/net/dev", read_interface, &scan);
    host_emit(reader, "net.interfaces", HOST_NAME("%u", scan.interfaces), error);
    if (scan.probe >= 0)
        close(scan.probe);
}

struct adapter {
    const struct host_reader *reader;
    const char *name;
    unsigned ports, active;
};

static const char *roce_version(const char *type) {
    if (!type[0])
        return "unread";
    return strstr(type, "v2") ? "v2" : "v1";
}

static const char *gid_scope(const char *gid) {
    if (strstr(gid, "0000:0000:0000:0000:0000:ffff") == gid)
        return "ipv4";
    return strncmp(gid, "fe80:", 5) ? "global" : "link-local";
}

/* The addresses differ from host to host. The type at each index must not, as NCCL_IB_GID_INDEX picks one by
 * index. */
static void read_gids(const struct host_reader *reader, const char *folder, const char *prefix) {
    char gids[2 * HOST_VALUE_BYTES] = "", types[HOST_VALUE_BYTES] = "", gid[64], type[32];
    int error = ENOENT;
    for (int index = 0; index < GIDS_READ; index++) {
        if (host_read(reader, HOST_PATH("%s/gids/%d", folder, index), gid, sizeof gid))
            continue;
        error = 0;
        const char *id = strncmp(gid, "fe80:", 5) ? gid : gid + 5;
        if (!id[strspn(id, "0:")])
            continue;
        host_read(reader, HOST_PATH("%s/gid_attrs/types/%d", folder, index), type, sizeof type);
        host_add_word(gids, sizeof gids, HOST_NAME("%d=%s", index, gid));
        host_add_word(types, sizeof types, HOST_NAME("%d=%s/%s", index, roce_version(type), gid_scope(gid)));
    }
    host_emit(reader, HOST_NAME("%s.gids", prefix), gids[0] ? gids : "none", error);
    host_emit(reader, HOST_NAME("%s.gid_types", prefix), types[0] ? types : "none", error);
}

static void read_port(void *context, const char *port) {
    struct adapter *adapter = context;
    const struct host_reader *reader = adapter->reader;
    const char *folder = HOST_PATH(ADAPTERS "/%s/ports/%s", adapter->name, port);
    const char *prefix = HOST_NAME("ib.%s.%s", adapter->name, port);
    char text[64];
    int error = host_read(reader, HOST_PATH("%s/state", folder), text, sizeof text);
    const char *state = text + strspn(text, "0123456789: "); /* "4: ACTIVE" */
    host_emit(reader, HOST_NAME("%s.state", prefix), state, error);
    host_emit_file(reader, HOST_NAME("%s.rate", prefix), HOST_PATH("%s/rate", folder));
    host_emit_file(reader, HOST_NAME("%s.link_layer", prefix), HOST_PATH("%s/link_layer", folder));
    read_gids(reader, folder, prefix);
    adapter->ports++;
    adapter->active += !strcmp(state, "ACTIVE");
}

static void read_adapter(void *context, const char *name) {
    struct adapter *adapter = context;
    adapter->name = name;
    host_emit_file(adapter->reader, HOST_NAME("ib.%s.firmware", name),
                   HOST_PATH(ADAPTERS "/%s/fw_ver", name));
    host_each_name(adapter->reader, HOST_PATH(ADAPTERS "/%s/ports", name), read_port, adapter);
}

static void read_infiniband(const struct host_reader *reader) {
    struct adapter adapter = {.reader = reader};
    int error = host_each_name(reader, ADAPTERS, read_adapter, &adapter);
    if (error == ENOENT && host_has(reader, "/sys/class"))
        error = 0;
    host_emit(reader, "ib.active_ports", HOST_NAME("%u", adapter.active), error);
    if (adapter.ports) /* a container sees the host's adapters in /sys, whether or not it may open them */
        host_emit(reader, "ib.device_files", host_has(reader, "/dev/infiniband") ? "present" : "missing", 0);
}

void host_read_network(const struct host_reader *reader) {
    read_interfaces(reader);
    read_infiniband(reader);
}
