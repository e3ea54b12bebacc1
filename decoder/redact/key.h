/* The secret behind all pseudonyms. Without it, a guess at a name or an address cannot be checked. */
#ifndef DECODER_REDACT_KEY_H
#define DECODER_REDACT_KEY_H

#include <stddef.h>
#include <stdint.h>

struct key {
    uint64_t halves[2];
};

/* From RANKTRACE_REDACT_KEY, or else from the user's key file, which is made if it is missing. If that fails
 * too, says so and gives a key that nobody has. */
struct key key_find(void);

struct key key_from_text(const char *text);

/* SipHash-2-4. Those in common/hash.h can be run backwards. */
uint64_t key_hash(const struct key *key, const void *data, size_t size);

/* Tells keys apart, and is never 0. */
int64_t key_fingerprint(const struct key *key);

#endif
