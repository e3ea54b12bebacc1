/* Replaces an IP address so that two addresses share exactly as many leading bits as before. */
#pragma once

#include "common/key.h"

/* NULL if the bytes are no address. Loopback and wildcard addresses stay as they are, and private, link-local
 * and multicast ones stay in their range. */
char *redact_address(const struct key *key, const char *text, size_t length);
