#include "preload/hooks/libc/addresses.h"

#include "common/hash.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

union any_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

bool address_from(const void *raw, socklen_t length, struct address *address) {
    const struct sockaddr_in *v4 = raw;
    const struct sockaddr_in6 *v6 = raw;
    if (length >= sizeof *v4 && v4->sin_family == AF_INET) {
        address->port = ntohs(v4->sin_port);
        return inet_ntop(AF_INET, &v4->sin_addr, address->host, sizeof address->host);
    }
    if (length < offsetof(struct sockaddr_in6, sin6_scope_id) || v6->sin6_family != AF_INET6)
        return false;
    address->port = ntohs(v6->sin6_port);
    if (IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr))
        return inet_ntop(AF_INET, &v6->sin6_addr.s6_addr[12], address->host, sizeof address->host);
    return inet_ntop(AF_INET6, &v6->sin6_addr, address->host, sizeof address->host);
}

/* A bad pointer must give the job EFAULT, not a crash in here. */
bool address_from_argument(const void *argument, socklen_t length, struct address *address) {
    union any_address raw;
    int saved_errno = errno;
    length = length < sizeof raw ? length : sizeof raw;
    struct iovec to = {.iov_base = &raw, .iov_len = length},
                 from = {.iov_base = (void *)argument, .iov_len = length};
    bool readable = argument && process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)length;
    if (!readable && argument && (errno == EPERM || errno == ENOSYS))
        readable = memcpy(&raw, argument, length);
    errno = saved_errno;
    return readable && address_from(&raw, length, address);
}

bool address_of_socket(int fd, struct address *address) {
    union any_address raw = {0};
    socklen_t length = sizeof raw;
    int saved_errno = errno;
    bool known = getsockname(fd, &raw.any, &length) == 0 && address_from(&raw, length, address);
    errno = saved_errno;
    return known;
}

/* Unlike getpeername, this option works on a closed connection. It wants the exact length or less. */
bool address_of_peer(int fd, struct address *address) {
    static const socklen_t lengths[] = {sizeof(struct sockaddr_in6), sizeof(struct sockaddr_in)};
    int saved_errno = errno;
    bool known = false;
    for (size_t i = 0; i < 2 && !known; i++) {
        union any_address raw = {0};
        socklen_t length = lengths[i];
        known = getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &raw, &length) == 0 &&
                address_from(&raw, length, address);
    }
    errno = saved_errno;
    return known;
}

int64_t address_hash(const struct address *address) {
    return (int64_t)hash_text(address->port, address->host);
}

int64_t address_hash_ends(const struct address *one, const struct address *other) {
    return address_hash(one) ^ address_hash(other);
}
