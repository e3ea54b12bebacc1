/* The kernel, the GPU driver's modules, the processor, and what this process may use. */
#pragma once

#include "common/host/reader.h"

void host_read_system(const struct host_reader *reader);
