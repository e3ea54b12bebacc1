/* Each bit is flipped or not by a keyed hash of the bits before it, as in Crypto-PAn. The bits that
 * tell whether an address is in one of these ranges are kept, so no address leaves or enters them. */
#include "decoder/trace/redact/addresses.h"

#include "decoder/base/text.h"

#include <arpa/inet.h>

struct range {
    int bits; /* 0 ends a list */
    uint8_t start[16];
};
static const struct range v4_ranges[] = {{32, {0}},
                                         {8, {10}},
                                         {10, {100, 64}},
                                         {8, {127}},
                                         {16, {169, 254}},
                                         {12, {172, 16}},
                                         {16, {192, 168}},
                                         {4, {224}},
                                         {32, {255, 255, 255, 255}},
                                         {0}};
static const struct range v6_ranges[] = {
    {128, {0}}, {96, {[10] = 0xff, 0xff}}, {8, {0xfd}}, {64, {0xfe, 0x80}}, {8, {0xff}}, {0}};

static bool begin_alike(const uint8_t *a, const uint8_t *b, int bits) {
    return !memcmp(a, b, bits / 8) && (bits % 8 == 0 || (a[bits / 8] ^ b[bits / 8]) >> (8 - bits % 8) == 0);
}

static bool leads_to_range(int family, const uint8_t *address, int bits) {
    for (const struct range *range = family == AF_INET ? v4_ranges : v6_ranges; range->bits; range++)
        if (bits < range->bits && begin_alike(range->start, address, bits))
            return true;
    return false;
}

static void scramble(const struct key *key, int family, uint8_t *address) {
    struct {
        uint8_t tag, family, bits, seen[16];
    } way = {.family = family};
    if (family == AF_INET && address[0] == 127)
        return;
    for (; way.bits < (family == AF_INET ? 32 : 128); way.bits++) {
        uint8_t bit = 0x80 >> way.bits % 8, *byte = &address[way.bits / 8];
        bool flips = !leads_to_range(family, way.seen, way.bits) && key_hash(key, &way, sizeof way) & 1;
        way.seen[way.bits / 8] |= *byte & bit;
        *byte ^= flips ? bit : 0;
    }
}

char *redact_address(const struct key *key, const char *text, size_t length) {
    char plain[INET6_ADDRSTRLEN] = "";
    struct in6_addr address;
    if (length >= sizeof plain)
        return NULL;
    memcpy(plain, text, length);
    int family = strchr(plain, ':') ? AF_INET6 : AF_INET;
    if (inet_pton(family, plain, &address) != 1)
        return NULL;
    if (family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address))
        scramble(key, AF_INET, &address.s6_addr[12]);
    else
        scramble(key, family, address.s6_addr);
    return format("%s", inet_ntop(family, &address, plain, sizeof plain));
}
