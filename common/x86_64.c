#include "common/x86_64.h"

#include <string.h>

enum { LONGEST_INSTRUCTION = 15, LARGEST_FUNCTION = 1 << 20, PROBE_INTERVAL = 4096 };
enum { RSP = 4, RBP = 5 }; /* as instructions number them */
enum { REX_B = 1, REX_R = 4, REX_W = 8 };
enum { MAP_0F = 0x100, MAP_0F38 = 0x200, MAP_0F3A = 0x300, VECTOR = 0x1000 }; /* added to opcodes */

struct instruction {
    unsigned length, opcode, rex;
    unsigned mode, reg, rm; /* the ModRM byte's fields, with their REX bits */
    int64_t immediate;
};

/* What follows each opcode. m: ModRM. b, w, z: an immediate of 1, 2 or operand-size bytes; in capitals,
 * after a ModRM. v: up to 8 bytes. o: an address. g, G: as B and Z for TEST, else as m. p: a prefix.
 * x: nothing that compilers emit. */
static const char ONE_BYTE_FORMS[] = "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"  /* 00 */
                                     "mmmmbzpxmmmmbzpxmmmmbzpxmmmmbzpx"  /* 20 */
                                     "xxxxxxxxxxxxxxxx................"  /* 40 */
                                     "xxxmppppzZbB....bbbbbbbbbbbbbbbb"  /* 60 */
                                     "BZxBmmmmmmmmmmmm..........x....."  /* 80 */
                                     "oooo....bz......bbbbbbbbvvvvvvvv"  /* a0 */
                                     "BBw.xxBZx.w..bx.mmmmxxx.mmmmmmmm"  /* c0 */
                                     "bbbbbbbbzzxb....p.pp..gG......mm"; /* e0 */
static const char TWO_BYTE_FORMS[] = "mmmmx.....x.xmxxmmmmmmmmmmmmmmmm"  /* 00 */
                                     "mmmmxxxxmmmmmmmm......x.xxxxxxxx"  /* 20 */
                                     "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"  /* 40 */
                                     "mmmmmmmmmmmmmmmmBBBBmmm.mmmmmmmm"  /* 60 */
                                     "zzzzzzzzzzzzzzzzmmmmmmmmmmmmmmmm"  /* 80 */
                                     "...mBmxx...mBmmmmmmmmmmmmmBmmmmm"  /* a0 */
                                     "mmBmBBBm........mmmmmmmmmmmmmmmm"  /* c0 */
                                     "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"; /* e0 */

/* The length of a ModRM byte with its SIB byte and displacement. */
static unsigned operand_length(const uint8_t *code) {
    unsigned mode = code[0] >> 6, rm = code[0] & 7;
    if (mode == 3)
        return 1;
    unsigned length = rm == RSP ? 2 : 1, base = rm == RSP ? code[1] & 7 : rm;
    if (mode == 1)
        return length + 1;
    return mode == 2 || base == RBP ? length + 4 : length;
}

/* Returns the bytes that the opcode takes, with its escapes or its VEX or EVEX prefix. */
static unsigned read_opcode(const uint8_t *code, unsigned *opcode) {
    switch (code[0]) {
    case 0x0f:
        if (code[1] == 0x38 || code[1] == 0x3a) {
            *opcode = (code[1] == 0x38 ? MAP_0F38 : MAP_0F3A) | code[2];
            return 3;
        }
        *opcode = MAP_0F | code[1];
        return 2;
    case 0xc5:
        *opcode = VECTOR | MAP_0F | code[2];
        return 3;
    case 0xc4:
        *opcode = VECTOR | (code[1] & 7) << 8 | code[3];
        return 4;
    case 0x62:
        *opcode = VECTOR | (code[1] & 7) << 8 | code[4];
        return 5;
    default:
        *opcode = code[0];
        return 1;
    }
}

static char form_of(unsigned opcode) {
    switch (opcode & 0xf00) {
    case 0:
        return ONE_BYTE_FORMS[opcode & 0xff];
    case MAP_0F:
        return TWO_BYTE_FORMS[opcode & 0xff];
    case MAP_0F3A:
        return 'B';
    default:
        return 'm';
    }
}

static unsigned immediate_length(char form, const struct instruction *instruction, bool narrow) {
    unsigned operand = narrow && !(instruction->rex & REX_W) ? 2 : 4;
    bool is_test = (instruction->reg & 7) < 2;
    if (form == 'b' || form == 'B' || (form == 'g' && is_test))
        return 1;
    if (form == 'z' || form == 'Z' || (form == 'G' && is_test))
        return operand;
    if (form == 'v')
        return instruction->rex & REX_W ? 8 : operand;
    if (form == 'w')
        return 2;
    return form == 'o' ? 8 : 0;
}

static int32_t read_int32(const uint8_t *code) {
    int32_t value;
    memcpy(&value, code, sizeof value);
    return value;
}

static bool decode(const struct code_reader *reader, uintptr_t address, uintptr_t end,
                   struct instruction *out) {
    uint8_t code[3 * LONGEST_INSTRUCTION] = {0};
    size_t available = end - address < LONGEST_INSTRUCTION ? end - address : LONGEST_INSTRUCTION;
    unsigned at = 0;
    bool narrow = false;
    if (!reader->read(reader->context, address, code, available))
        return false;
    *out = (struct instruction){0};
    while (ONE_BYTE_FORMS[code[at]] == 'p')
        narrow |= code[at++] == 0x66;
    if ((code[at] & 0xf0) == 0x40)
        out->rex = code[at++];
    at += read_opcode(code + at, &out->opcode);
    char form = form_of(out->opcode);
    if (form == 'x' || form == 'p')
        return false;
    if (strchr("mBZgG", form)) {
        out->mode = code[at] >> 6;
        out->reg = (code[at] >> 3 & 7) | (out->rex & REX_R ? 8 : 0);
        out->rm = (code[at] & 7) | (out->rex & REX_B ? 8 : 0);
        at += operand_length(code + at);
    }
    unsigned size = immediate_length(form, out, narrow);
    if (size == 1)
        out->immediate = code[at] < 0x80 ? code[at] : code[at] - 0x100;
    if (size == 4)
        out->immediate = read_int32(code + at);
    out->length = at + size;
    return out->length <= available;
}

enum effect {
    EFFECT_NONE,
    EFFECT_SETS_FP, /* mov %rsp,%rbp */
    EFFECT_PUSH,
    EFFECT_POP,
    EFFECT_ADD, /* of the immediate to rsp */
    EFFECT_SUBTRACT,
    EFFECT_VARIES, /* rsp changes by an amount known only at run time */
    EFFECT_CALL,
    EFFECT_BRANCH,
    EFFECT_JUMP,
    EFFECT_INDIRECT_JUMP,
    EFFECT_RETURN,
};

static enum effect effect_of_arithmetic(const struct instruction *instruction) {
    unsigned opcode = instruction->opcode;
    if (!(instruction->rex & REX_W))
        return EFFECT_NONE;
    if (opcode == 0x81 || opcode == 0x83) {
        static const enum effect by_operation[8] = {EFFECT_ADD,    EFFECT_VARIES, EFFECT_VARIES,
                                                    EFFECT_VARIES, EFFECT_VARIES, EFFECT_SUBTRACT,
                                                    EFFECT_VARIES, EFFECT_NONE};
        return instruction->mode == 3 && instruction->rm == RSP ? by_operation[instruction->reg & 7]
                                                                : EFFECT_NONE;
    }
    if (opcode == 0x8d) /* lea; from rbp, it belongs to an epilogue */
        return instruction->reg == RSP && instruction->rm != RBP ? EFFECT_VARIES : EFFECT_NONE;
    bool is_move = opcode == 0x89 || opcode == 0x8b;
    if (!is_move && (opcode >= 0x40 || (opcode & 5) != 1))
        return EFFECT_NONE;
    /* Comparisons count too: one with rsp ends a loop of stack probes. */
    int other = instruction->mode == 3 ? (int)instruction->rm : -1;
    int to = opcode & 2 ? (int)instruction->reg : other, from = opcode & 2 ? other : (int)instruction->reg;
    if (is_move && to == RBP && from == RSP)
        return EFFECT_SETS_FP;
    return to == RSP && !(is_move && from == RBP) ? EFFECT_VARIES : EFFECT_NONE;
}

static enum effect effect_of(const struct instruction *instruction) {
    static const enum effect group_ff[8] = {[2] = EFFECT_CALL, [4] = EFFECT_INDIRECT_JUMP, [6] = EFFECT_PUSH};
    switch (instruction->opcode) {
    case 0x50 ... 0x57:
    case 0x68:
    case 0x6a:
    case 0x9c:
        return EFFECT_PUSH;
    case 0x58 ... 0x5f:
    case 0x8f:
    case 0x9d:
        return EFFECT_POP;
    case 0x70 ... 0x7f:
    case MAP_0F + 0x80 ... MAP_0F + 0x8f:
        return EFFECT_BRANCH;
    case 0xc2:
    case 0xc3:
        return EFFECT_RETURN;
    case 0xe8:
        return EFFECT_CALL;
    case 0xe9:
    case 0xeb:
        return EFFECT_JUMP;
    case 0xff:
        return group_ff[instruction->reg & 7];
    default:
        return effect_of_arithmetic(instruction);
    }
}

/* The stack pointer's distance below the frame pointer, followed down a function in address order. */
struct depth {
    bool framed, in_prologue;
    int64_t body; /* once the prologue has run */
    int64_t now;  /* with the arguments pushed for a call */
};

static void follow(struct depth *depth, enum effect effect, int64_t immediate) {
    if (effect == EFFECT_SETS_FP)
        *depth = (struct depth){.framed = true, .in_prologue = true};
    else if (effect == EFFECT_PUSH || effect == EFFECT_POP)
        depth->now += effect == EFFECT_PUSH ? 8 : -8;
    else if (effect == EFFECT_ADD || effect == EFFECT_SUBTRACT)
        depth->now += effect == EFFECT_SUBTRACT ? immediate : -immediate;
    else if (effect == EFFECT_JUMP || effect == EFFECT_INDIRECT_JUMP || effect == EFFECT_RETURN)
        depth->now = depth->body;

    /* Arguments pushed for the first call look like part of the prologue, until a call without them. */
    if (effect == EFFECT_CALL && depth->now < depth->body)
        depth->body = depth->now;
    if (!depth->in_prologue)
        return;
    depth->body = depth->now;
    /* Stack-clash protection makes room a page at a time. */
    depth->in_prologue = effect == EFFECT_NONE || effect == EFFECT_SETS_FP || effect == EFFECT_PUSH ||
                         (effect == EFFECT_SUBTRACT && immediate == PROBE_INTERVAL);
}

bool x86_frame_depth(const struct code_reader *reader, struct extent function, uintptr_t pc,
                     uintptr_t *depth) {
    struct depth state = {0}, at_pc = {0};
    struct instruction instruction;
    bool reached = false;
    if (function.end - function.start > LARGEST_FUNCTION)
        return false;
    /* To the very end, since an alloca that lies after the pc may have run before it. */
    for (uintptr_t at = function.start; at < function.end; at += instruction.length) {
        if (!decode(reader, at, function.end, &instruction))
            return false;
        enum effect effect = effect_of(&instruction);
        if (effect == EFFECT_VARIES)
            return false;
        follow(&state, effect, instruction.immediate);
        if (at + instruction.length == pc) {
            at_pc = state;
            reached = true;
        }
    }
    *depth = at_pc.framed ? at_pc.now : state.body;
    return reached && state.framed && (intptr_t)*depth >= 0;
}

bool x86_may_tail_call(const struct code_reader *reader, struct extent function) {
    struct instruction instruction;
    if (function.end - function.start > LARGEST_FUNCTION)
        return true;
    for (uintptr_t at = function.start; at < function.end; at += instruction.length) {
        if (!decode(reader, at, function.end, &instruction))
            return true;
        enum effect effect = effect_of(&instruction);
        uintptr_t target = at + instruction.length + instruction.immediate;
        bool leaves = target < function.start || target >= function.end;
        if (effect == EFFECT_INDIRECT_JUMP || ((effect == EFFECT_JUMP || effect == EFFECT_BRANCH) && leaves))
            return true;
    }
    return false;
}

/* A PLT stub is [endbr64] [bnd] jmp *slot(%rip). */
static uintptr_t through_stub(const struct code_reader *reader, uintptr_t target) {
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    uint8_t code[sizeof endbr64 + 7];
    uintptr_t resolved;
    if (!reader->read(reader->context, target, code, sizeof code))
        return target;
    size_t at = memcmp(code, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    at += code[at] == 0xf2;
    if (code[at] == 0xff && code[at + 1] == 0x25 &&
        reader->read(reader->context, target + at + 6 + read_int32(code + at + 2), &resolved,
                     sizeof resolved))
        return resolved;
    return target;
}

enum call_kind x86_call_before(const struct code_reader *reader, uintptr_t address, uintptr_t *target) {
    static const uint8_t sigreturn[] = {0x48, 0xc7, 0xc0, 0x0f, 0,
                                        0,    0,    0x0f, 0x05}; /* mov $15,%rax; syscall */
    enum { LONGEST_CALL = 7 };
    uint8_t code[sizeof sigreturn] = {0};
    const uint8_t *end = code + LONGEST_CALL;
    uintptr_t callee;
    if (!reader->is_code(reader->context, address - 1) ||
        !reader->read(reader->context, address - LONGEST_CALL, code, LONGEST_CALL))
        return CALL_NONE;
    uintptr_t relative = address + read_int32(end - 4);
    if (end[-5] == 0xe8 && reader->is_code(reader->context, relative)) {
        *target = through_stub(reader, relative);
        return CALL_DIRECT;
    }
    if (end[-6] == 0xff && end[-5] == 0x15 &&
        reader->read(reader->context, relative, &callee, sizeof callee)) {
        *target = callee; /* call *slot(%rip), from -fno-plt */
        return CALL_DIRECT;
    }
    for (unsigned length = 2; length <= LONGEST_CALL; length++) {
        const uint8_t *call = end - length;
        if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 && 1 + operand_length(call + 1) == length)
            return CALL_INDIRECT;
    }
    if (reader->read(reader->context, address, code, sizeof code) &&
        memcmp(code, sigreturn, sizeof code) == 0)
        return CALL_SIGNAL;
    return CALL_NONE;
}
