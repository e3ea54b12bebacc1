/* Host names that do not resolve. */
#pragma once

#include "decoder/rules/failure/failure.h"

examiner examine_lookup;

/* A note, for a back end that listens on loopback since its host's own name does not resolve. */
detector detect_loopback_fallback;
