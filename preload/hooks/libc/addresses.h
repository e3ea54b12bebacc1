/* Network addresses as records hold them. An IPv4 address that is mapped into IPv6 counts as IPv4.
 * Each function preserves errno, and is false for any other family. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>

struct address {
    char host[INET6_ADDRSTRLEN];
    int port;
};

bool address_from(const void *raw, socklen_t length, struct address *address);

/* The same for a pointer from the job, which may be bad. */
bool address_from_argument(const void *argument, socklen_t length, struct address *address);

bool address_of_socket(int fd, struct address *address);

/* The peer's address is known even after it has reset the connection. */
bool address_of_peer(int fd, struct address *address);

int64_t address_hash(const struct address *address);

/* The same for both ends of a connection, unless addresses are translated between them. */
int64_t address_hash_ends(const struct address *one, const struct address *other);
