/* Ranks that are regularly late to a collective, through their own work. */
#pragma once

#include "decoder/rules/finding.h"

/* A warning for each place at which some ranks lose time, the costliest first. */
detector detect_stragglers;
