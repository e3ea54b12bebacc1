#include "decoder/import/attach/callee.h"

#include <elfutils/libdwfl.h>

#ifdef __x86_64__

enum { CALL_BYTES = 6, STUB_BYTES = 11 };

/* `operand` is the instruction's last four bytes, and `next` the address after it. */
static uintptr_t relative(const uint8_t *operand, uintptr_t next) {
    int32_t distance;
    memcpy(&distance, operand, sizeof distance);
    return next + distance;
}

static uintptr_t word_at(const struct target *target, uintptr_t address) {
    uintptr_t word;
    return target_read(target, address, &word, sizeof word) ? word : 0;
}

/* A PLT stub is [endbr64] [bnd] jmp *slot(%rip). */
static uintptr_t history_stub(const struct target *target, uintptr_t address) {
    uint8_t code[STUB_BYTES];
    if (!dwfl_addrmodule(target->modules, address) || !target_read(target, address, code, sizeof code))
        return 0;
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4;
    at += code[at] == 0xf2;
    if (code[at] != 0xff || code[at + 1] != 0x25)
        return address;
    return word_at(target, relative(code + at + 2, address + at + 6));
}

uintptr_t callee_before(const struct target *target, uintptr_t return_address) {
    uint8_t code[CALL_BYTES];
    /* Any other word may point at memory that a read would pull off a GPU. */
    if (!dwfl_addrmodule(target->modules, return_address) ||
        !target_read(target, return_address - sizeof code, code, sizeof code))
        return 0;
    uintptr_t operand = relative(code + 2, return_address);
    if (code[1] == 0xe8) /* call ADDRESS */
        return history_stub(target, operand);
    return code[0] == 0xff && code[1] == 0x15 ? word_at(target, operand) : 0; /* call *slot(%rip) */
}

#else

uintptr_t callee_before(__attribute__((unused)) const struct target *target,
                        __attribute__((unused)) uintptr_t return_address) {
    return 0;
}

#endif
