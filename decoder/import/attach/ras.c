#include "decoder/import/attach/ras.h"

#include "common/clock.h"
#include "common/host/tcp.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { USUAL_PORT = 28028, ATTEMPTS = 64, MOST_BYTES = 256 << 20 };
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

struct listener_search {
    struct target **targets;
    union address address;
};

/* In our own network namespace, so the address is one of this host's. A connection to "any" stays local. */
static void check_listener(void *context, const struct tcp_connection *listener) {
    struct listener_search *search = context;
    union address *address = &search->address;
    FOR_EACH (target, search->targets) {
        if (address->any.sa_family || (int)listener->port != port_of(target) ||
            !target_holds_socket(target, listener->inode))
            continue;
        bool is_v6 = strchr(listener->address, ':');
        *address = (union address){.v6 = {is_v6 ? AF_INET6 : AF_INET, htons(listener->port)}};
        inet_pton(address->any.sa_family, listener->address,
                  is_v6 ? (void *)&address->v6.sin6_addr : &address->v4.sin_addr);
    }
}

static bool await(int fd, short event, int64_t deadline) {
    int64_t ms = (deadline - clock_ns(CLOCK_MONOTONIC)) / MILLISECOND;
    return ms > 0 && poll(&(struct pollfd){fd, event}, 1, (int)ms) == 1;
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

struct far_end {
    struct target **targets;
    unsigned port, own_port;
    struct target *holder;
};

static void check_connection(void *context, const struct tcp_connection *connection) {
    struct far_end *end = context;
    if (connection->port == end->port && connection->peer_port == end->own_port)
        FOR_EACH (target, end->targets)
            if (target_holds_socket(target, connection->inode))
                end->holder = target;
}

/* All of a user's jobs on a host share the port, and the kernel picks one for each connection. */
static struct target *taker_among(struct target **targets, int fd, unsigned port) {
    union address own = {0};
    if (getsockname(fd, &own.any, &(socklen_t){sizeof own}))
        return NULL;
    struct far_end end = {targets, port, ntohs(own.v4.sin_port)};
    tcp_each_connection("", check_connection, &end);
    return end.holder;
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
    struct listener_search search = {targets};
    tcp_each_listener("", check_listener, &search);
    union address address = search.address;
    struct ras_answer answer = {address.any.sa_family ? EAGAIN : ENOENT, ntohs(address.v4.sin_port)};
    int64_t deadline = clock_ns(CLOCK_MONOTONIC) + ANSWER_PATIENCE;
    for (int i = 0; i < ATTEMPTS && answer.error == EAGAIN && clock_ns(CLOCK_MONOTONIC) < deadline; i++) {
        int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        answer.error = fd < 0 ? errno : converse(targets, fd, &address, &answer);
        if (fd >= 0)
            close(fd);
    }
    return answer;
}
