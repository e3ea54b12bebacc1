/* Records a failed NCCL or CUDA call. One that keeps failing is recorded ever less often. */
#pragma once

#include "common/records.h"

/* `real` is any function of the library that failed. */
void error_in_nccl(const char *call, int result, const void *real, const void *caller);
void error_in_cuda(const char *call, int result, size_t bytes, const void *caller);

/* For a call that fails if CUDA cannot start. Adds the versions if the driver is too old. */
void error_in_cuda_start(const char *call, int result, const void *real, const void *caller);
