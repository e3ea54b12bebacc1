#include "preload/hooks/libc/interfaces.h"

#include "common/hash.h"
#include "preload/hooks/libc/addresses.h"
#include "preload/hooks/libc/failed_calls.h"
#include "preload/interpose/hook.h"
#include "preload/interpose/objects.h"
#include "preload/observe/sites.h"
#include "preload/observe/variables.h"
#include "preload/record/gate.h"
#include "preload/record/overflow.h"
#include "preload/record/polls.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int prefix_length(const struct sockaddr *mask) {
    if (!mask)
        return 0;
    if (mask->sa_family == AF_INET)
        return __builtin_popcount(((const struct sockaddr_in *)mask)->sin_addr.s_addr);
    int bits = 0;
    for (int i = 0; i < 4; i++)
        bits += __builtin_popcount(((const struct sockaddr_in6 *)mask)->sin6_addr.s6_addr32[i]);
    return bits;
}

/* A host may have hundreds of interfaces for its containers. Those with an IPv4 address come first, then
 * those with an IPv6 one, then the bare names. */
static void record_list(const struct ifaddrs *list) {
    static const int families[] = {AF_INET, AF_INET6, AF_PACKET};
    int count = 0;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
            struct address address = {.host = ""};
            if (!entry->ifa_addr || entry->ifa_addr->sa_family != families[i])
                continue;
            bool has_address = address_from(entry->ifa_addr, sizeof(struct sockaddr_in6), &address);
            uint64_t hash = hash_text(hash_text(KIND_INTERFACE, entry->ifa_name), address.host);
            if (count++ >= MAX_INTERFACES)
                overflow_count(OVERFLOW_INTERFACES, MAX_INTERFACES);
            else if (poll_changed(hash, entry->ifa_flags))
                record_fact(KIND_INTERFACE,
                            FIELDS(interface, .entry_hash = (int64_t)hash, .flags = entry->ifa_flags,
                                   .prefix = has_address ? prefix_length(entry->ifa_netmask) : 0),
                            TEXTS(entry->ifa_name, address.host));
        }
}

static void record_network(enum asker asker, const struct ifaddrs *list, int64_t site) {
    char host[72] = "";
    struct stat namespace = {0};
    gethostname(host, sizeof host - 1);
    stat("/proc/thread-self/ns/net", &namespace);
    record_list(list);
    record_fact(KIND_NETWORK,
                FIELDS(network, .asker = asker, .net_namespace = (int64_t) namespace.st_ino, .site = site),
                TEXTS(host));
}

static enum asker asker_at(const void *caller) {
    const char *path = objects_path(caller) ?: "", *file = strrchr(path, '/') ?: path;
    if (thread.in_nccl || strstr(file, "libnccl") || strstr(file, "libtorch_cuda"))
        return ASKER_NCCL;
    return strstr(file, "libtorch_cpu") || strstr(file, "libgloo") ? ASKER_TORCH : ASKER_PROGRAM;
}

/* Gloo chooses its interface before anything else shows that the process is a rank. */
LIBC_HOOK(int, getifaddrs, (struct ifaddrs * *list), (list)) {
    int result = real(list), saved_errno = errno;
    if (result)
        failed_call(&(struct failed_call){.name = "getifaddrs", .error = saved_errno, .fd = -1}, caller);
    enum asker asker = result || thread.ours ? ASKER_RANKTRACE : asker_at(caller);
    if (asker &&
        (asker == ASKER_PROGRAM ? enter_if_recording(FAMILY_SOCKETS) : enter_recording(FAMILY_SOCKETS))) {
        variables_record();
        record_network(asker, *list, site_here(caller));
    }
    errno = saved_errno;
    return result;
}

void interfaces_record(void) {
    struct ifaddrs *list;
    __typeof__(getifaddrs) *real = hook_real(&hook_getifaddrs, 0);
    if (!family_is_on(FAMILY_SOCKETS) || real(&list))
        return;
    record_network(ASKER_RANKTRACE, list, 0);
    freeifaddrs(list);
}
