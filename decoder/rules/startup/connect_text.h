/* The details of a connect that failed or was never answered, and their text. */
#pragma once

#include "decoder/rules/startup/interface.h"

enum dial_fault {
    DIAL_NO_LISTENER,
    DIAL_WRONG_PORT,      /* the store listens on another */
    DIAL_WRONG_HOST,      /* the address is not the listener's host */
    DIAL_WRONG_INTERFACE, /* the listener chose an address that cannot be reached */
    DIAL_TOO_EARLY,
    DIAL_TOO_LATE,
    DIAL_BLOCKED, /* by a firewall, or for want of a route */
};

struct dial {
    enum dial_fault fault;
    const char *address;
    int64_t port, error;
    bool is_unanswered, to_master;
    bool has_better_way;           /* the two hosts share a subnet that the address is not on */
    struct listener listener;      /* without a process for DIAL_NO_LISTENER */
    const struct backend *backend; /* for DIAL_WRONG_INTERFACE */
};

failure_describer describe_dial;
