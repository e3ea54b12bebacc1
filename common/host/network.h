/* Network interfaces and InfiniBand ports. */
#pragma once

#include "common/host/reader.h"

void host_read_network(const struct host_reader *reader);
