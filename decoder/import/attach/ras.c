#include "decoder/import/attach/ras.h"

#include "common/clock.h"
#include "common/hash.h"
#include "decoder/import/attach/facts.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { USUAL_PORT = 28028, ATTEMPTS = 64, MOST_BYTES = 256 << 20, MOST_STRANGERS = 64 };
#define GREETING_PATIENCE SECOND
#define ANSWER_PATIENCE (8 * SECOND)

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static int port_of(const struct target *target) {
    const char *address = target_variable(target, "NCCL_RAS_ADDR");
    const char *colon = address ? strrchr(address, ':') : NULL;
    return colon ? (int)strtol(colon + 1, NULL, 10) : USUAL_PORT;
}

/* In our own network namespace, so the address is one of this host's. A connection to "any" stays local.
 * All zeros if no target listens. */
static union address find_listener(struct target **targets) {
    struct tcp_connection *listeners = list_tcp_sockets(false);
    FOR_EACH_PTR (listener, listeners)
        FOR_EACH (target, targets) {
            if ((int)listener->port != port_of(target) || !target_holds_socket(target, listener->inode))
                continue;
            int family = strchr(listener->address, ':') ? AF_INET6 : AF_INET;
            union address address = {.v6 = {.sin6_family = family, .sin6_port = htons(listener->port)}};
            inet_pton(family, listener->address,
                      family == AF_INET ? &address.v4.sin_addr : (void *)&address.v6.sin6_addr);
            return address;
        }
    return (union address){0};
}

static bool await(int fd, short event, int64_t deadline) {
    int64_t ms = (deadline - clock_ns(CLOCK_MONOTONIC)) / MILLISECOND;
    return ms > 0 && poll(&(struct pollfd){.fd = fd, .events = event}, 1, (int)ms) == 1;
}

/* Sends a line, and gives the line that answers it, or all until the connection closes. NULL on failure. */
static char *exchange(int fd, const char *request, bool until_closed) {
    int64_t deadline = clock_ns(CLOCK_MONOTONIC) + (until_closed ? ANSWER_PATIENCE : GREETING_PATIENCE);
    if (!await(fd, POLLOUT, deadline) || send(fd, request, strlen(request), MSG_NOSIGNAL) < 0)
        return NULL;
    char *answer = NULL, piece[65536];
    while (arrlen(answer) < MOST_BYTES && await(fd, POLLIN, deadline)) {
        ssize_t count = recv(fd, piece, sizeof piece, 0);
        if (count > 0)
            memcpy(arraddnptr(answer, count), piece, count);
        if (count <= 0 || (!until_closed && arrlast(answer) == '\n')) {
            arrput(answer, 0);
            return count < 0 ? NULL : answer;
        }
    }
    return NULL;
}

/* All of a user's jobs on a host share the port, and the kernel picks one for each connection. */
static struct target *taker_among(struct target **targets, int fd, unsigned port) {
    union address own = {0};
    if (getsockname(fd, &own.any, &(socklen_t){sizeof own}))
        return NULL;
    struct target *taker = NULL;
    struct tcp_connection *connections = list_tcp_sockets(true);
    FOR_EACH_PTR (connection, connections)
        FOR_EACH (target, targets)
            if (connection->port == port && connection->peer_port == ntohs(own.v4.sin_port) &&
                target_holds_socket(target, connection->inode))
                taker = target;
    arrfree(connections);
    return taker;
}

/* EAGAIN if another connection may reach a better listener. */
static int converse(struct target **targets, int fd, const union address *address,
                    struct ras_answer *answer) {
    if (connect(fd, &address->any, sizeof *address) && errno != EINPROGRESS)
        return errno;
    const char *greeting = exchange(fd, "CLIENT PROTOCOL 2\n", false);
    answer->author = greeting ? taker_among(targets, fd, answer->port) : NULL;
    if (!answer->author)
        return EAGAIN;
    if (!starts_with(greeting, "SERVER PROTOCOL"))
        return EPROTO;
    /* A release without JSON answers that line with an error, and goes on. */
    char *text = exchange(fd, "TIMEOUT 2\n", false) && exchange(fd, "SET FORMAT json\n", false)
                     ? exchange(fd, "VERBOSE STATUS\n", true)
                     : NULL;
    if (!text)
        return ETIMEDOUT;
    answer->members = ras_parse(text);
    arrfree(text);
    return 0;
}

struct ras_answer ras_ask(struct target **targets) {
    union address address = find_listener(targets);
    struct ras_answer answer = {.error = address.any.sa_family ? EAGAIN : ENOENT,
                                .port = ntohs(address.v4.sin_port)};
    int64_t deadline = clock_ns(CLOCK_MONOTONIC) + ANSWER_PATIENCE;
    for (int i = 0; i < ATTEMPTS && answer.error == EAGAIN && clock_ns(CLOCK_MONOTONIC) < deadline; i++) {
        int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        answer.error = fd < 0 ? errno : converse(targets, fd, &address, &answer);
        if (fd >= 0)
            close(fd);
    }
    return answer;
}

static bool is_this_host(const char *host) {
    struct ifaddrs *interfaces = NULL;
    bool found = false;
    getifaddrs(&interfaces);
    for (const struct ifaddrs *at = interfaces; at && !found; at = at->ifa_next) {
        char text[NI_MAXHOST];
        found = at->ifa_addr &&
                !getnameinfo(at->ifa_addr, sizeof(struct sockaddr_in6), text, sizeof text, NULL, 0,
                             NI_NUMERICHOST) &&
                equal(text, host);
    }
    freeifaddrs(interfaces);
    return found;
}

void ras_find_owners(struct target **targets, struct ras_answer *answer) {
    FOR_EACH_PTR (member, answer->members)
        FOR_EACH (target, targets)
            if (target->pid == member->fields.pid && is_this_host(member->host)) {
                member->owner = target;
                member->fields.is_own = target->communicates = true;
            }
    if (answer->author)
        answer->author->communicates = true;
}

static uint64_t member_key(const struct ras_member *member) {
    return hash_text(hash_mix(member->fields.comm_hash, member->fields.rank),
                     member->is_whole ? "" : member->operation);
}

/* Returns whether any member has launched something between the answers. Ranks of a healthy job are behind
 * each other all the time, so only a lag that both answers show is kept. */
static bool compare_answers(const struct ras_answer *first, struct ras_answer *second) {
    struct table earlier = {0};
    bool moved = false;
    FOR_EACH_PTR (member, first->members)
        if (member->fields.state == RAS_ANSWERS)
            table_point(&earlier, member_key(member), member);
    FOR_EACH_PTR (member, second->members) {
        const struct ras_member *before = table_pointer(&earlier, member_key(member));
        bool is_in_both = before && member->fields.state == RAS_ANSWERS;
        bool is_steady = is_in_both && before->progress == member->progress;
        moved |= is_in_both && !is_steady;
        member->fields.behind = is_steady ? member->fields.behind : 0;
    }
    return moved;
}

/* Without variables, a rank's number is its place in a communicator that holds every process listed. */
static void number_ranks(const struct ras_answer *answer) {
    struct table processes = {0};
    FOR_EACH_PTR (member, answer->members)
        table_set(&processes, hash_text(member->fields.pid, member->host), true);
    FOR_EACH_PTR (member, answer->members)
        if (member->owner && member->owner->attached.rank == UNKNOWN && member->is_whole &&
            member->fields.size == (int64_t)processes.count) {
            member->owner->attached.rank = member->fields.rank;
            member->owner->attached.size = member->fields.size;
        }
}

/* Each target gets its own memberships. The one that answered also gets those elsewhere that stand out. */
void ras_record(struct target **targets, const struct ras_answer *first, struct ras_answer *second) {
    number_ranks(second);
    int strangers = 0;
    bool moved = compare_answers(first, second);
    FOR_EACH (target, targets)
        if (second->error || target == second->author)
            synthetic_add(&target->trace, KIND_RAS_ANSWER,
                          FIELDS(ras_answer, second->error, second->port, moved), NULL);
    FOR_EACH_PTR (member, second->members) {
        struct target *owner = member->owner;
        if (!owner && (member->fields.behind || member->fields.state) && strangers++ < MOST_STRANGERS)
            owner = second->author;
        if (owner)
            synthetic_add(&owner->trace, KIND_RAS_MEMBER, &member->fields, sizeof member->fields,
                          TEXTS(member->host, member->operation));
    }
}
