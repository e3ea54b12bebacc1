/* Network sockets and name lookups. Unix sockets pass untouched. */
#include "preload/hooks/libc/sockets.h"

#include "common/hash.h"
#include "common/secrets.h"
#include "preload/hooks/libc/addresses.h"
#include "preload/hooks/libc/failed_calls.h"
#include "preload/interpose/hook.h"
#include "preload/observe/sites.h"
#include "preload/observe/variables.h"
#include "preload/record/gate.h"
#include "preload/record/polls.h"
#include "preload/record/slots.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PENDING_SLOTS = 1024 };

/* Non-blocking connects whose result is still to come, by descriptor. */
static struct pending {
    _Atomic uint64_t inode;
    _Atomic int fd;
    struct address address;
} pending[PENDING_SLOTS] PER_PROCESS;

static _Atomic uint64_t links PER_PROCESS;

static uint64_t result_key(unsigned kind, int64_t hash, int error) {
    return hash_mix(hash_mix(hash, kind), error);
}

/* Retries are counted, and recorded ever less often. A success that follows a recorded failure is always
 * recorded. */
static void record_result(unsigned kind, const struct address *address, int error, const void *caller) {
    int64_t hash = address_hash(address);
    int64_t attempts = (int64_t)poll_due(result_key(kind, hash, error), error);
    if (attempts && error)
        poll_forget(result_key(kind, hash, 0));
    if (attempts == 1 && error && error != EINPROGRESS)
        variables_record();
    if (attempts)
        record_fact(kind,
                    FIELDS(socket, .address_hash = hash, .error = error, .port = address->port,
                           .attempts = attempts, .site = site_here(caller)),
                    TEXTS(address->host));
}

static uint64_t inode_of(int fd) {
    struct stat socket;
    int saved_errno = errno;
    uint64_t inode = fstat(fd, &socket) ? 0 : socket.st_ino;
    errno = saved_errno;
    return inode;
}

static bool is_connected(int fd) {
    struct sockaddr_storage peer;
    int saved_errno = errno;
    bool connected = getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
    errno = saved_errno;
    return connected;
}

static void record_connected(int fd, const struct address *address, int error, const void *caller) {
    struct address own;
    if (!error && address_of_socket(fd, &own))
        record_event(KIND_LINK, FIELDS(link, .slot = slot_next(&links, LINK_SLOTS, OVERFLOW_LINKS),
                                       .ends_hash = address_hash_ends(&own, address)));
    thread.failed_connect = error ? address_hash(address) : 0;
    record_result(KIND_CONNECTED, address, error, caller);
}

LIBC_HOOK(int, connect, (int fd, const void *to, socklen_t length), (fd, to, length)) {
    struct address address;
    if (thread.ours || !address_from_argument(to, length, &address) || !enter_network())
        return real(fd, to, length);
    bool retry = thread.failed_connect == (uint64_t)address_hash(&address);
    if (!retry)
        record_slow_call(KIND_CONNECT,
                         FIELDS(socket, .address_hash = address_hash(&address), .error = 0,
                                .port = address.port, .attempts = 1, .site = site_here(caller)),
                         TEXTS(address.host));
    record_result(KIND_CONNECTED, &address, EINPROGRESS, caller); /* a blocking call may take minutes */
    int result = real(fd, to, length), error = result ? errno : 0;
    if (!retry && !record_return(error))
        return result;
    if (error == EINPROGRESS) {
        struct pending *slot = &pending[(unsigned)fd % PENDING_SLOTS];
        if (slot->inode && slot->fd != fd && slot->inode == inode_of(slot->fd) && !is_connected(slot->fd))
            overflow_count(OVERFLOW_CONNECTS, PENDING_SLOTS);
        slot->address = address;
        slot->fd = fd;
        slot->inode = inode_of(fd);
    }
    if (error != EALREADY && error != EINPROGRESS)
        record_connected(fd, &address, error == EISCONN ? 0 : error, caller);
    return result;
}

LIBC_HOOK(int, getsockopt, (int fd, int level, int option, void *value, socklen_t *length),
          (fd, level, option, value, length)) {
    int result = real(fd, level, option, value, length);
    struct pending *slot = &pending[(unsigned)fd % PENDING_SLOTS];
    if (result || level != SOL_SOCKET || option != SO_ERROR || *length != sizeof(int) || !slot->inode ||
        !enter_if_recording(FAMILY_SOCKETS) || slot->inode != inode_of(fd))
        return result;
    struct address address = slot->address;
    address.host[sizeof address.host - 1] = 0;
    int error;
    memcpy(&error, value, sizeof error);
    if (error || is_connected(fd)) { /* no error may also mean "not yet" */
        slot->inode = 0;
        record_connected(fd, &address, error, caller);
    }
    return result;
}

static __attribute__((noinline)) void settle(struct pending *slot, int fd, int error, const void *caller) {
    if (!enter_if_recording(FAMILY_SOCKETS))
        return;
    struct address address = slot->address;
    address.host[sizeof address.host - 1] = 0;
    if (atomic_exchange(&slot->inode, 0) == inode_of(fd))
        record_connected(fd, &address, error, caller);
}

void sockets_note_transfer(int fd, ssize_t result, const void *caller) {
    struct pending *slot = &pending[(unsigned)fd % PENDING_SLOTS];
    if (likely(!atomic_load_explicit(&slot->inode, memory_order_relaxed)) || slot->fd != fd)
        return;
    int error = result < 0 ? errno : 0;
    if (result > 0 || error == ECONNREFUSED || error == ETIMEDOUT || error == EHOSTUNREACH ||
        error == ENETUNREACH)
        settle(slot, fd, error, caller);
}

LIBC_HOOK(int, bind, (int fd, const void *to, socklen_t length), (fd, to, length)) {
    int result = real(fd, to, length), error = result ? errno : 0;
    struct address address;
    if (!thread.ours && address_from_argument(to, length, &address) && enter_network())
        record_result(KIND_BIND, &address, error, caller);
    return result;
}

LIBC_HOOK(int, listen, (int fd, int backlog), (fd, backlog)) {
    int result = real(fd, backlog), error = result ? errno : 0;
    struct address address;
    if (address_of_socket(fd, &address) && enter_network())
        record_result(KIND_LISTEN, &address, error, caller);
    return result;
}

/* Records the listener's address. NCCL calls accept in a loop that mostly gives EAGAIN. */
static int accepted(int listener, int result, const void *caller) {
    int error = result < 0 ? errno : 0;
    struct address address;
    if (error == EMFILE || error == ENFILE)
        failed_call(&(struct failed_call){.name = "accept", .error = error, .fd = -1}, caller);
    if (error != EAGAIN && error != EINTR && address_of_socket(listener, &address) && enter_network())
        record_result(KIND_ACCEPT, &address, error, caller);
    return result;
}

LIBC_HOOK(int, accept, (int fd, void *peer, socklen_t *length), (fd, peer, length)) {
    return accepted(fd, real(fd, peer, length), caller);
}

LIBC_HOOK(int, accept4, (int fd, void *peer, socklen_t *length, int flags), (fd, peer, length, flags)) {
    return accepted(fd, real(fd, peer, length, flags), caller);
}

static void record_lookup(const char *name, int result, const char *address, const void *caller) {
    int64_t hash = (int64_t)secrets_hash(KIND_LOOKUP, name, TEXT_HOST),
            attempts = (int64_t)poll_due(hash, result);
    if (attempts == 1 && result)
        variables_record();
    if (attempts)
        record_fact(KIND_LOOKED_UP,
                    FIELDS(socket, .address_hash = hash, .error = result, .port = 0, .attempts = attempts,
                           .site = site_here(caller)),
                    TEXTS(name, address));
}

/* A lookup may block for long, so it is recorded as a call, except in a quick run of repeats. */
static bool begin_lookup(const char *name, const void *caller) {
    int64_t hash = (int64_t)secrets_hash(KIND_LOOKUP, name, TEXT_HOST);
    if (!poll_due(hash_mix(hash, KIND_LOOKUP), 0))
        return false;
    record_slow_call(KIND_LOOKUP, FIELDS(socket, .address_hash = hash, .site = site_here(caller)),
                     TEXTS(name));
    return true;
}

LIBC_HOOK(int, getaddrinfo,
          (const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found),
          (name, service, hints, found)) {
    /* With AI_NUMERICHOST the caller only asks whether the text is an address, as Open MPI does. */
    if (!name || (hints && hints->ai_flags & AI_NUMERICHOST) || !enter_network())
        return real(name, service, hints, found);
    bool begun = begin_lookup(name, caller);
    int result = real(name, service, hints, found);
    struct address first = {.host = ""};
    if (result == 0)
        address_from((*found)->ai_addr, (*found)->ai_addrlen, &first);
    if (!begun || record_return(result))
        record_lookup(name, result, first.host, caller);
    return result;
}

LIBC_HOOK(struct hostent *, gethostbyname, (const char *name), (name)) {
    if (!name || !enter_network())
        return real(name);
    bool begun = begin_lookup(name, caller);
    struct hostent *found = real(name);
    int result = 0;
    if (!found)
        result = h_errno == TRY_AGAIN ? EAI_AGAIN : EAI_NONAME;
    char first[INET6_ADDRSTRLEN] = "";
    if (found && found->h_addr_list[0])
        inet_ntop(found->h_addrtype, found->h_addr_list[0], first, sizeof first);
    if (!begun || record_return(result))
        record_lookup(name, result, first, caller);
    return found;
}
