/* A libc call that failed for want of space, descriptors or memory, beneath the error that ended the work. */
#pragma once

#include "decoder/rules/failure/failure.h"

void advise_larger_shm(struct description *out);
