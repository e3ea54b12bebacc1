/* Asks the driver about the GPUs, from a child. No context is made. */
#pragma once

#include "decoder/cli/doctor/examination.h"

int examine_driver(struct examination *exam); /* returns how many can be used */
