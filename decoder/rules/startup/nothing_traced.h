/* Traces that hold no communicator, and so say nothing about the job's health. */
#pragma once

#include "decoder/rules/finding.h"

detector detect_nothing_traced;
