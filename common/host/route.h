/* The lines in which NCCL logs how it connects two ranks. */
#pragma once

#include "common/records_host.h"

#include <stdbool.h>

struct route {
    int rank, peer; /* within the communicator */
    bool receives;  /* only the network's connections are logged at both ends */
    enum transport transport;
    char text[64]; /* in NCCL's words, such as P2P/CUMEM or NET/IB/0/GDRDMA */
};

/* Finds "Channel 00/0 : 0[0] -> 1[1] [send] via NET/Socket/0" or the like, anywhere in the line. */
bool route_parse(const char *line, struct route *route);
