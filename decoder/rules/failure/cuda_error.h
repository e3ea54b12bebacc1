/* Errors from CUDA that a process did not get over. */
#pragma once

#include "decoder/rules/failure/failure.h"

examiner examine_cuda;
