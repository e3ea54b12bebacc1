#include "decoder/import/flight/pickle.h"

#include "decoder/base/text.h"

/* By their names in Python's pickletools. */
enum opcode {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    SHORT_BINUNICODE = 0x8c,
    MEMOIZE = 0x94,
    FRAME = 0x95,
};

struct value {
    json_t *json;
    int depth;
    bool
        is_open; /* a list or a dictionary that may still grow. It cannot be shared yet, so no cycle forms. */
};

struct machine {
    const uint8_t *at, *end;
    const char *problem;
    struct value *values; /* array; owns them all */
    uint32_t *stack;      /* indices into `values` */
    size_t *marks;        /* heights of the stack */
    struct {
        uint64_t key;
        uint32_t value;
    } * memo;
};

static void fail(struct machine *machine, const char *problem) {
    machine->problem = machine->problem ?: problem;
}

static void fail_as_damaged(struct machine *machine) {
    fail(machine, "the pickle is damaged");
}

static const uint8_t *take(struct machine *machine, size_t count) {
    if (count > (size_t)(machine->end - machine->at))
        return fail(machine, "the pickle is cut short"), NULL;
    machine->at += count;
    return machine->at - count;
}

/* Little-endian. Of more than 8 bytes, the lowest. */
static uint64_t take_number(struct machine *machine, size_t count) {
    const uint8_t *bytes = take(machine, count);
    uint64_t number = 0;
    for (size_t i = bytes ? count : 0; i--;)
        number = number << 8 | bytes[i];
    return number;
}

static int64_t take_signed(struct machine *machine, size_t count) {
    uint64_t number = take_number(machine, count), sign = count && count < 8 ? 1ULL << (8 * count - 1) : 0;
    return (int64_t)((number ^ sign) - sign);
}

static void push_index(struct machine *machine, uint32_t index) {
    arrput(machine->stack, index);
    if (arrlen(machine->values) + arrlen(machine->stack) > PICKLE_MAX_VALUES)
        fail(machine, "the pickle holds more than 16 million values");
}

static void push(struct machine *machine, json_t *json) {
    arrput(machine->values,
           ((struct value){json ?: json_null(), 0, json_is_array(json) || json_is_object(json)}));
    push_index(machine, arrlen(machine->values) - 1);
}

static void push_text(struct machine *machine, size_t length_bytes) {
    size_t length = take_number(machine, length_bytes);
    const uint8_t *text = take(machine, length);
    if (text)
        push(machine, json_stringn_nocheck((const char *)text, length));
}

static void push_float(struct machine *machine) {
    uint64_t bits = __builtin_bswap64(take_number(machine, sizeof bits));
    double number;
    memcpy(&number, &bits, sizeof number);
    push(machine, json_real(number));
}

static void remember(struct machine *machine, uint64_t key) {
    if (!arrlen(machine->stack))
        return fail_as_damaged(machine);
    hmput(machine->memo, key, arrlast(machine->stack));
}

static void recall(struct machine *machine, uint64_t key) {
    if (!machine->values || hmgeti(machine->memo, key) < 0)
        return fail_as_damaged(machine);
    uint32_t index = hmget(machine->memo, key);
    machine->values[index].is_open = false;
    push_index(machine, index);
}

/* How many items lie above the latest mark. */
static size_t pop_mark(struct machine *machine) {
    if (!arrlen(machine->marks) || arrlast(machine->marks) > arrlenu(machine->stack))
        return fail_as_damaged(machine), 0;
    return arrlenu(machine->stack) - arrpop(machine->marks);
}

/* Moves the top `count` items of the stack into a container of that type. */
static void fill(struct machine *machine, struct value *container, json_type type, size_t count) {
    if (!container->is_open || json_typeof(container->json) != type || (type == JSON_OBJECT && count % 2))
        return fail_as_damaged(machine);
    size_t first = arrlenu(machine->stack) - count;
    for (size_t i = 0; i < count; i++) {
        struct value *item = &machine->values[machine->stack[first + i]];
        item->is_open = false;
        container->depth = (int)max64(container->depth, item->depth + 1);
        if (container->depth > PICKLE_MAX_DEPTH)
            return fail(machine, "the pickle is nested more than 64 deep");
        if (type == JSON_ARRAY)
            json_array_append(container->json, item->json);
        else if (i % 2)
            json_object_set_nocheck(container->json,
                                    json_string_value(machine->values[machine->stack[first + i - 1]].json),
                                    item->json);
    }
    arrsetlen(machine->stack, first);
}

static void extend(struct machine *machine, json_type type, size_t count) {
    if (count >= arrlenu(machine->stack))
        return fail_as_damaged(machine);
    fill(machine, &machine->values[machine->stack[arrlenu(machine->stack) - count - 1]], type, count);
}

static void push_tuple(struct machine *machine, size_t count) {
    if (count > arrlenu(machine->stack))
        return fail_as_damaged(machine);
    arrput(machine->values, ((struct value){json_array() ?: json_null(), 0, true}));
    fill(machine, &arrlast(machine->values), JSON_ARRAY, count);
    push_index(machine, arrlen(machine->values) - 1);
}

/* False if the opcode makes no plain value. */
static bool make_value(struct machine *machine, enum opcode opcode) {
    switch (opcode) {
    case NONE:
        return push(machine, json_null()), true;
    case NEWTRUE:
    case NEWFALSE:
        return push(machine, json_boolean(opcode == NEWTRUE)), true;
    case BININT1:
    case BININT2:
        return push(machine, json_integer((json_int_t)take_number(machine, opcode == BININT1 ? 1 : 2))), true;
    case BININT:
    case LONG1:
        return push(machine,
                    json_integer(take_signed(machine, opcode == BININT ? 4 : take_number(machine, 1)))),
               true;
    case BINFLOAT:
        return push_float(machine), true;
    case SHORT_BINUNICODE:
    case SHORT_BINBYTES:
        return push_text(machine, 1), true;
    case BINUNICODE:
    case BINBYTES:
        return push_text(machine, 4), true;
    case EMPTY_LIST:
    case EMPTY_TUPLE:
        return push(machine, json_array()), true;
    case EMPTY_DICT:
        return push(machine, json_object()), true;
    default:
        return false;
    }
}

static void step(struct machine *machine, enum opcode opcode) {
    switch (opcode) {
    case PROTO:
    case FRAME:
        return (void)take(machine, opcode == PROTO ? 1 : 8);
    case MARK:
        arrput(machine->marks, arrlenu(machine->stack));
        return arrlen(machine->marks) > 2 * (ptrdiff_t)PICKLE_MAX_DEPTH
                   ? fail(machine, "the pickle is nested more than 64 deep")
                   : (void)0;
    case BINPUT:
    case LONG_BINPUT:
        return remember(machine, take_number(machine, opcode == BINPUT ? 1 : 4));
    case MEMOIZE:
        return remember(machine, hmlenu(machine->memo));
    case BINGET:
    case LONG_BINGET:
        return recall(machine, take_number(machine, opcode == BINGET ? 1 : 4));
    case APPEND:
    case APPENDS:
        return extend(machine, JSON_ARRAY, opcode == APPEND ? 1 : pop_mark(machine));
    case SETITEM:
    case SETITEMS:
        return extend(machine, JSON_OBJECT, opcode == SETITEM ? 2 : pop_mark(machine));
    case TUPLE:
    case TUPLE1 ... TUPLE3:
        return push_tuple(machine, opcode == TUPLE ? pop_mark(machine) : opcode - TUPLE1 + 1U);
    default:
        if (!make_value(machine, opcode))
            fail(machine,
                 format("the pickle holds more than plain data (opcode 0x%02x), and is never executed",
                        opcode));
    }
}

json_t *pickle_read(const uint8_t *bytes, size_t size, const char **problem) {
    struct machine machine = {bytes, bytes + size};
    for (const uint8_t *opcode; !machine.problem && (opcode = take(&machine, 1)) && *opcode != STOP;) {
        step(&machine, *opcode);
        if (hmlen(machine.memo) > PICKLE_MAX_VALUES)
            fail_as_damaged(&machine);
    }
    if (arrlen(machine.stack) != 1)
        fail_as_damaged(&machine);
    json_t *result = machine.problem ? NULL : json_incref(machine.values[machine.stack[0]].json);
    FOR_EACH_PTR (value, machine.values)
        json_decref(value->json);
    arrfree(machine.values);
    arrfree(machine.stack);
    arrfree(machine.marks);
    hmfree(machine.memo);
    *problem = machine.problem;
    return result;
}
