/* The GPUs on the PCI bus, and what stands between them: the IOMMU and the bridges' access control. */
#pragma once

#include "common/host/reader.h"

void host_read_pci(const struct host_reader *reader);
