/* Records what the host is like, and the state of this process's connections. */
#pragma once

#include <stdint.h>

/* Any thread. Records nothing if the fact is recorded already, with this value. */
void host_record_fact(const char *name, const char *value, int error);

/* These two open many files, so they are for the heartbeat thread. */
void host_record_facts(void);
void host_record_connections(int64_t snapshot);
