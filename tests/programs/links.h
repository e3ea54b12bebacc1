/* Connections between ranks, like those to PyTorch's store. */
#pragma once

#include "job.h"

#include <netinet/in.h>

/* The host gets a descriptor for each other rank, and each of those gets one. */
static inline void link_to(int host, int *links) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *any = (struct sockaddr *)&address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (rank == host) {
        CHECK(bind(fd, any, sizeof address) || listen(fd, size) ||
              getsockname(fd, any, &(socklen_t){sizeof address}));
        publish("address", &address, sizeof address);
        for (int i = 0; i < size - 1; i++)
            links[i] = accept(fd, NULL, NULL);
        return;
    }
    await_file("address", &address, sizeof address);
    links[0] = fd;
    CHECK(connect(fd, any, sizeof address));
}
