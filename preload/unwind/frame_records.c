#include "preload/unwind/frame_records.h"

#include "preload/unwind/eh_frame_hdr.h"

#define ADDRESS_BITS ((UINT64_C(1) << 48) - 1) /* a signature lies above them */
#define MATCHES(code, mask, pattern) (((code) & (mask)) == (pattern))

enum { INSTRUCTION = 4, LARGEST_FUNCTION = 1 << 16, SCAN_BYTES = 1 << 14 };

struct record {
    uintptr_t next, return_address;
};

/* 0, which is no instruction, if it cannot be read. */
static uint32_t code_at(struct workspace *workspace, uintptr_t address) {
    uint32_t code;
    return memory_read(&workspace->memory, address, &code, sizeof code) ? code : 0;
}

static int64_t signed_bits(uint64_t value, int bits) {
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static uintptr_t immediate_of(uint32_t add_or_sub) {
    return (uintptr_t)(add_or_sub >> 10 & 0xfff) << (add_or_sub >> 22 & 1) * 12;
}

static bool is_direct_call(uint32_t code) {
    return MATCHES(code, 0xfc000000, 0x94000000); /* bl */
}

/* Reads nothing but code: a word on a stack may point at memory that a read would pull off a GPU. */
static bool follows_call(struct workspace *workspace, uintptr_t address) {
    if (address % INSTRUCTION || !modules_is_code(&workspace->modules, address - INSTRUCTION))
        return false;
    uint32_t code = code_at(workspace, address - INSTRUCTION);
    return is_direct_call(code) || MATCHES(code, 0xfefff000, 0xd63f0000); /* blr, blraa and the like */
}

/* Of the direct call at `site`, or 0. A PLT stub is [bti c] adrp x16; ldr x17, [x16, #slot]. */
static uintptr_t target_of(struct workspace *workspace, uintptr_t site) {
    uint32_t call = code_at(workspace, site);
    uintptr_t target = site + signed_bits(call, 26) * INSTRUCTION, resolved;
    if (!is_direct_call(call) || !modules_is_code(&workspace->modules, target))
        return 0;
    uintptr_t stub = target + (code_at(workspace, target) == 0xd503245f ? INSTRUCTION : 0);
    uint32_t page = code_at(workspace, stub), load = code_at(workspace, stub + INSTRUCTION);
    if (!MATCHES(page, 0x9f00001f, 0x90000010) || !MATCHES(load, 0xffc003ff, 0xf9400211))
        return target;
    int64_t pages = signed_bits((page >> 3 & 0x1ffffc) | (page >> 29 & 3), 21);
    uintptr_t slot = (stub & ~UINT64_C(0xfff)) + pages * 4096 + (load >> 10 & 0xfff) * sizeof resolved;
    return memory_read(&workspace->memory, slot, &resolved, sizeof resolved) ? resolved : 0;
}

/* The end is where the next function starts. Both are 0 outside of any. */
static struct extent function_around(struct workspace *workspace, uintptr_t address) {
    struct module module;
    uint32_t low = 0, high = eh_frame_hdr_find(workspace, address, &module);
    struct extent function = {.start = 0, .end = high ? module.code_end : 0};
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        uintptr_t entry = module.eh_frame_hdr + EH_TABLE_OFFSET + (uintptr_t)middle * EH_ENTRY_BYTES;
        uintptr_t start = module.eh_frame_hdr + (int32_t)code_at(workspace, entry);
        if (start <= address) {
            function.start = start;
            low = middle + 1;
        } else {
            function.end = start;
            high = middle;
        }
    }
    return function.start && function.end - function.start <= LARGEST_FUNCTION ? function
                                                                               : (struct extent){0};
}

/* How far above the stack pointer the function's record lies at `pc`. False if it has none, or uses alloca.
 */
static bool record_depth(struct workspace *workspace, struct extent function, uintptr_t pc,
                         uintptr_t *depth) {
    bool framed = false, has_returned = false;
    for (uintptr_t at = function.start; at < function.end; at += INSTRUCTION) {
        uint32_t code = code_at(workspace, at);
        if (MATCHES(code, 0xffe003ff, 0xcb2003ff)) /* sub sp, sp, xN */
            return false;
        if (at >= pc || has_returned)
            continue;
        if (!framed && MATCHES(code, 0xff8003ff, 0x910003fd)) { /* add x29, sp, #N */
            framed = true;
            *depth = immediate_of(code);
        } else if (framed && MATCHES(code, 0xff8003ff, 0xd10003ff)) { /* sub sp, sp, #N */
            *depth += immediate_of(code);
        } else if (framed && MATCHES(code, 0xfffff000, 0xd65f0000)) { /* ret, retaa */
            has_returned = true;
        }
    }
    return framed;
}

static bool read_record(struct workspace *workspace, uintptr_t address, struct record *record) {
    if (address % sizeof address || !memory_read(&workspace->memory, address, record, sizeof *record))
        return false;
    record->return_address &= ADDRESS_BITS;
    return follows_call(workspace, record->return_address);
}

static void add_caller(struct walk *walk, uintptr_t return_address) {
    if (walk->count < walk->capacity)
        walk->pcs[walk->count++] = return_address - 1;
}

static void follow_records(struct walk *walk, uintptr_t address) {
    struct record record;
    while (walk->count < walk->capacity && read_record(walk->workspace, address, &record)) {
        add_caller(walk, record.return_address);
        if (record.next <= address)
            return;
        address = record.next;
    }
}

/* The places where `caller` calls `leaf` with its record that far above the stack pointer. */
static int count_calls(struct workspace *workspace, uintptr_t caller, uintptr_t leaf, uintptr_t depth,
                       uintptr_t *site) {
    struct extent function = function_around(workspace, caller);
    int count = 0;
    for (uintptr_t at = function.start, found; at < function.end; at += INSTRUCTION)
        if (target_of(workspace, at) == leaf && record_depth(workspace, function, at, &found) &&
            found == depth) {
            *site = at;
            count++;
        }
    return count;
}

/* A leaf's return address is in a register that the kernel does not show. Its caller's record is the one of a
 * function that calls this leaf, and whose frame ends just at the stack pointer. */
static void follow_leaf(struct walk *walk, uintptr_t sp, uintptr_t leaf) {
    struct workspace *workspace = walk->workspace;
    for (uintptr_t depth = 0, site; depth < SCAN_BYTES; depth += sizeof(struct record)) {
        struct record record;
        if (!read_record(workspace, sp + depth, &record))
            continue;
        uintptr_t caller = target_of(workspace, record.return_address - INSTRUCTION);
        int calls = count_calls(workspace, caller, leaf, depth, &site);
        if (calls == 1)
            add_caller(walk, site + INSTRUCTION);
        if (calls) {
            follow_records(walk, sp + depth);
            return;
        }
    }
}

void frame_records_follow_sleeper(struct walk *walk, const struct registers *registers) {
    struct extent function = function_around(walk->workspace, registers->pc);
    uintptr_t depth;
    if (record_depth(walk->workspace, function, registers->pc, &depth))
        follow_records(walk, registers->sp + depth);
    else if (function.start)
        follow_leaf(walk, registers->sp, function.start);
}

/* The link register counts unless the function has saved it, or has since made a call of its own. */
void frame_records_follow_interrupted(struct walk *walk, const struct registers *registers) {
    struct workspace *workspace = walk->workspace;
    struct extent function = function_around(workspace, registers->pc);
    struct record record = {0};
    uintptr_t link = registers->link & ADDRESS_BITS;
    read_record(workspace, registers->frame, &record);
    if (link != record.return_address && (link <= function.start || link > function.end) &&
        follows_call(workspace, link))
        add_caller(walk, link);
    follow_records(walk, registers->frame);
}
