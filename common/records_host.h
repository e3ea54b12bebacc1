/* The record kinds of hosts, transports and GPU markers: ids 160 to 199. records.h explains the columns. */
#ifndef COMMON_RECORDS_HOST_H
#define COMMON_RECORDS_HOST_H

/* clang-format off */
#define HOST_SHAPES(X) \
    X(host_fact,   name_hash, error)

#define HOST_KINDS(X) \
    X(160, HOST_FACT,         "host-fact",               host_fact,  0,                  1, 2048,  "name, value")
/* clang-format on */

#endif
