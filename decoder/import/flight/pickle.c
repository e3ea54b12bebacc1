#include "decoder/import/flight/pickle.h"

#include "decoder/base/table.h"
#include "decoder/base/text.h"

struct value {
    json_t *json;
    int depth;
    bool is_open; /* a list or a dictionary that may still grow. It is not shared yet, so no cycle forms. */
};

struct machine {
    const uint8_t *at, *end;
    const char *problem;
    struct value *values; /* array; owns them all */
    uint32_t *stack;      /* indices into `values` */
    size_t *marks;        /* heights of the stack */
    struct table memo;    /* indices into `values`, from 1 */
};

static const char damaged[] = "the pickle is damaged", too_deep[] = "the pickle is nested more than 64 deep";

/* Returns the condition. Only the first problem is kept. */
static bool require(struct machine *machine, bool condition, const char *problem) {
    if (!condition && !machine->problem)
        machine->problem = problem;
    return condition;
}

static const uint8_t *take(struct machine *machine, size_t count) {
    if (!require(machine, count <= (size_t)(machine->end - machine->at), "the pickle is cut short"))
        return NULL;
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

static json_t *take_text(struct machine *machine, size_t length_bytes) {
    size_t length = take_number(machine, length_bytes);
    const uint8_t *text = take(machine, length);
    return text ? json_stringn_nocheck((const char *)text, length) : NULL;
}

static json_t *take_float(struct machine *machine) {
    uint64_t bits = __builtin_bswap64(take_number(machine, sizeof bits));
    double number;
    memcpy(&number, &bits, sizeof number);
    return json_real(number);
}

static void push(struct machine *machine, json_t *json) {
    bool is_open = json_is_array(json) || json_is_object(json);
    arrput(machine->stack, arrlen(machine->values));
    APPEND(machine->values, .json = json ?: json_null(), .is_open = is_open);
}

static void remember(struct machine *machine, uint64_t key) {
    if (require(machine, arrlen(machine->stack), damaged))
        table_set(&machine->memo, key, arrlast(machine->stack) + 1);
}

static void recall(struct machine *machine, uint64_t key) {
    uint64_t found = table_number(&machine->memo, key);
    if (!require(machine, found && machine->values, damaged))
        return;
    machine->values[found - 1].is_open = false;
    arrput(machine->stack, found - 1);
}

/* How many items lie above the latest mark. */
static size_t pop_mark(struct machine *machine) {
    bool has_mark = arrlen(machine->marks) && arrlast(machine->marks) <= arrlenu(machine->stack);
    return require(machine, has_mark, damaged) ? arrlenu(machine->stack) - arrpop(machine->marks) : 0;
}

/* Moves the top `count` items of the stack into the container below them, which must be of that type. */
static void extend(struct machine *machine, json_type type, size_t count) {
    if (!require(machine, count < arrlenu(machine->stack), damaged))
        return;
    const uint32_t *items = machine->stack + arrlenu(machine->stack) - count;
    struct value *container = &machine->values[items[-1]];
    bool fits = container->is_open && json_typeof(container->json) == type;
    if (!require(machine, fits && (type == JSON_ARRAY || count % 2 == 0), damaged))
        return;
    for (size_t i = 0; i < count; i++) {
        struct value *item = &machine->values[items[i]];
        item->is_open = false;
        container->depth = (int)max64(container->depth, item->depth + 1);
        if (!require(machine, container->depth <= PICKLE_MAX_DEPTH, too_deep))
            return;
        if (type == JSON_ARRAY)
            json_array_append(container->json, item->json);
        else if (i % 2)
            json_object_set_nocheck(container->json, json_string_value(machine->values[items[i - 1]].json),
                                    item->json);
    }
    arrsetlen(machine->stack, arrlenu(machine->stack) - count);
}

static void make_tuple(struct machine *machine, size_t count) {
    if (!require(machine, count <= arrlenu(machine->stack), damaged))
        return;
    push(machine, json_array());
    uint32_t tuple = arrlast(machine->stack), *first = &arrlast(machine->stack) - count;
    memmove(first + 1, first, count * sizeof *first);
    *first = tuple;
    extend(machine, JSON_ARRAY, count);
}

/* The comments give the names in Python's pickletools. */
static json_t *take_value(struct machine *machine, uint8_t opcode) {
    switch (opcode) {
    case 'N': /* NONE */
        return json_null();
    case 0x88 ... 0x89: /* NEWTRUE, NEWFALSE */
        return json_boolean(opcode == 0x88);
    case 'K': /* BININT1 */
    case 'M': /* BININT2 */
        return json_integer((json_int_t)take_number(machine, opcode == 'K' ? 1 : 2));
    case 'J':  /* BININT */
    case 0x8a: /* LONG1 */
        return json_integer(take_signed(machine, opcode == 'J' ? 4 : take_number(machine, 1)));
    case 'G': /* BINFLOAT */
        return take_float(machine);
    case 0x8c: /* SHORT_BINUNICODE */
    case 'C':  /* SHORT_BINBYTES */
        return take_text(machine, 1);
    case 'X': /* BINUNICODE */
    case 'B': /* BINBYTES */
        return take_text(machine, 4);
    case ']': /* EMPTY_LIST */
    case ')': /* EMPTY_TUPLE */
        return json_array();
    case '}': /* EMPTY_DICT */
        return json_object();
    default:
        machine->problem =
            format("the pickle holds more than plain data (opcode 0x%02x), and is never executed", opcode);
        return NULL;
    }
}

static void step(struct machine *machine, uint8_t opcode) {
    if (opcode == PICKLE_FIRST_BYTE || opcode == 0x95) /* PROTO, FRAME */
        take(machine, opcode == 0x95 ? 8 : 1);
    else if (opcode == '(') /* MARK */
        arrput(machine->marks, arrlenu(machine->stack));
    else if (opcode == 'q' || opcode == 'r') /* BINPUT, LONG_BINPUT */
        remember(machine, take_number(machine, opcode == 'q' ? 1 : 4));
    else if (opcode == 0x94) /* MEMOIZE */
        remember(machine, machine->memo.count);
    else if (opcode == 'h' || opcode == 'j') /* BINGET, LONG_BINGET */
        recall(machine, take_number(machine, opcode == 'h' ? 1 : 4));
    else if (opcode == 'a' || opcode == 'e') /* APPEND, APPENDS */
        extend(machine, JSON_ARRAY, opcode == 'a' ? 1 : pop_mark(machine));
    else if (opcode == 's' || opcode == 'u') /* SETITEM, SETITEMS */
        extend(machine, JSON_OBJECT, opcode == 's' ? 2 : pop_mark(machine));
    else if (opcode == 't' || (opcode >= 0x85 && opcode <= 0x87)) /* TUPLE, TUPLE1 to TUPLE3 */
        make_tuple(machine, opcode == 't' ? pop_mark(machine) : opcode - 0x84U);
    else
        push(machine, take_value(machine, opcode));
}

json_t *pickle_read(const uint8_t *bytes, size_t size, const char **problem) {
    struct machine machine = {.at = bytes, .end = bytes + size};
    while (!machine.problem) {
        const uint8_t *opcode = take(&machine, 1);
        if (!opcode || *opcode == '.') /* STOP */
            break;
        step(&machine, *opcode);
        require(&machine, arrlen(machine.values) + arrlen(machine.stack) <= PICKLE_MAX_VALUES,
                "the pickle holds more than 16 million values");
        require(&machine, arrlen(machine.marks) <= 2 * (ptrdiff_t)PICKLE_MAX_DEPTH, too_deep);
        require(&machine, machine.memo.count <= PICKLE_MAX_VALUES, damaged);
    }
    require(&machine, arrlen(machine.stack) == 1, damaged);
    json_t *result = machine.problem ? NULL : json_incref(machine.values[machine.stack[0]].json);
    FOR_EACH_PTR (value, machine.values)
        json_decref(value->json);
    arrfree(machine.values);
    arrfree(machine.stack);
    arrfree(machine.marks);
    table_free(&machine.memo);
    *problem = machine.problem;
    return result;
}
