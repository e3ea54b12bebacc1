/* The input is a script: whole jobs, which the mutator changes record by record and field by field. */
#include "common/clock.h"
#include "common/hash.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/whole_decoder.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static uint64_t chance;

static size_t below(size_t limit) {
    chance = hash_mix(chance, 1);
    return limit ? (chance >> 16) % limit : 0;
}

#define ANY_OF(fixed_array) (fixed_array)[below(COUNT(fixed_array))]

static int64_t *fields_of(struct record *step) {
    return (int64_t *)step->fields;
}

/* By kind first, so that the hundreds of frames and variables do not get all the attention. */
static size_t pick(const struct record *steps) {
    size_t chosen[KIND_LIMIT], seen[KIND_LIMIT] = {0}, kinds[KIND_LIMIT] = {0}, count = 0;
    if (!below(4))
        return below(arrlenu(steps));
    chosen[0] = 0;
    FOR_EACH_PTR (step, steps) {
        size_t kind = step->kind % KIND_LIMIT;
        if (!seen[kind])
            kinds[count++] = kind;
        if (!below(++seen[kind]))
            chosen[kind] = step - steps;
    }
    return chosen[kinds[below(count)]];
}

static size_t end_of_process(const struct record *steps, size_t at) {
    while (++at < arrlenu(steps) && steps[at].kind != STEP_PROCESS) {
    }
    return at;
}

static int64_t new_value(const struct record *steps, int64_t value, size_t field) {
    static const int64_t edges[] = {INT64_MIN,     INT64_MAX, INT32_MIN, INT32_MAX,      UINT32_MAX,
                                    INT64_MAX / 2, 65535,     65536,     CUDA_NOT_READY, HASH_INTERVAL};
    switch (below(8)) {
    case 0:
        return ANY_OF(edges);
    case 1:
        return (int64_t)((uint64_t)value + below(5) - 2);
    case 2:
        return steps[pick(steps)].fields[field % PREDICTED_FIELDS];
    case 3:
        return steps[pick(steps)].fields[below(4)];
    case 4:
        LLVMFuzzerMutate((uint8_t *)&value, sizeof value, sizeof value);
        return value;
    case 5:
        return (int64_t)below(128);
    default:
        return (int64_t)below(10) - 2;
    }
}

static void change_field(struct record **steps, size_t at) {
    struct record *step = &(*steps)[at];
    size_t field = below(max64(step->field_count, 1));
    fields_of(step)[field] = new_value(*steps, step->fields[field], field);
}

/* As when every rank agrees on something absurd. */
static void change_field_everywhere(struct record **steps, size_t at) {
    const struct record *model = &(*steps)[at];
    size_t field = below(min64(model->field_count, PREDICTED_FIELDS));
    int64_t old = model->fields[field], value = new_value(*steps, old, field);
    FOR_EACH_PTR (step, *steps)
        if (step->kind == model->kind && step->fields[field] == old)
            fields_of(step)[field] = value;
}

static void change_kind(struct record **steps, size_t at) {
    struct record *step = &(*steps)[at];
    unsigned kind;
    do
        kind = below(2) ? below(KIND_LIMIT) : (step->kind + below(9) - 4) % KIND_LIMIT;
    while (!kind_info(kind)->name && kind < STEP_FRAME && below(64));
    step->kind = kind;
    step->field_count = max64(step->field_count, below(PREDICTED_FIELDS));
}

static void change_text(struct record **steps, size_t at) {
    static const char *const hazards[] = {"\033[2J", "\xe2\x80\xae", "\xff",     "\n",
                                          "'$(x)",   "%s%n",         "<script>", "-1"};
    struct record *step = &(*steps)[at];
    char *text = allocate(1, MAX_RECORD_TEXT);
    size_t size = step->text_bytes;
    memcpy(text, step->text, size);
    const char *hazard = ANY_OF(hazards);
    if (below(3)) {
        size = LLVMFuzzerMutate((uint8_t *)text, size, min64((int64_t)size + 64, MAX_RECORD_TEXT));
    } else if (size + strlen(hazard) < MAX_RECORD_TEXT) {
        size_t place = below(size), length = strlen(hazard);
        memmove(text + place + length, text + place, size - place);
        memcpy(text + place, hazard, length); // NOLINT(bugprone-not-null-terminated-result)
        size += length;
    }
    if (size && size < MAX_RECORD_TEXT && text[size - 1] && below(8))
        text[size++] = 0;
    step->text = text;
    step->text_bytes = size;
}

static void change_head(struct record **steps, size_t at) {
    static const int64_t jumps[] = {-3600 * SECOND, -SECOND, SECOND, 200 * SECOND, INT64_MAX / 2, INT64_MIN};
    struct record *step = &(*steps)[at];
    size_t which = below(4), end = below(2) ? at + 1 : end_of_process(*steps, at);
    uint64_t jump = ANY_OF(jumps);
    if (which == 0)
        step->depth = below(8) ? below(MAX_CALL_DEPTH + 2) : CHECKPOINT_DEPTH;
    else if (which == 1)
        step->thread =
            (int32_t)(below(2) ? (*steps)[pick(*steps)].thread : new_value(*steps, step->thread, 0));
    else if (which == 2)
        step->field_count = below(max64(step->field_count, PREDICTED_FIELDS) + 1);
    for (; which == 3 && at < end; at++)
        (*steps)[at].time_ns = (int64_t)((*steps)[at].time_ns + jump);
}

static void remove_steps(struct record **steps, size_t at) {
    size_t left = end_of_process(*steps, at) - at, count = below(2) ? 1 : below(2) ? left : 1 + below(left);
    if (count < arrlenu(*steps))
        arrdeln(*steps, at, count);
}

static void remove_kind(struct record **steps, size_t at) {
    unsigned kind = (*steps)[at].kind;
    size_t kept = 1;
    for (size_t i = 1; i < arrlenu(*steps); i++)
        if ((*steps)[i].kind != kind)
            (*steps)[kept++] = (*steps)[i];
    arrsetlen(*steps, kept);
}

/* Inserts some of `from`, timed as their new neighbour is. A whole process gets an id of its own. */
static void insert_steps(struct record **steps, const struct record *from, size_t first) {
    bool whole = from[first].kind == STEP_PROCESS, joins = !whole && below(4);
    size_t left = end_of_process(from, first) - first;
    size_t count = whole ? left : 1 + below(min64((int64_t)left, below(2) ? 2 : 16));
    size_t after = pick(*steps), to = whole || below(2) ? end_of_process(*steps, after) : after + 1;
    struct record *copies = allocate(count, sizeof *copies), neighbour = (*steps)[to - 1];
    for (size_t i = 0; i < count; i++) {
        copies[i] = step_copy(&from[first + i]);
        copies[i].thread = joins ? neighbour.thread : copies[i].thread;
        copies[i].time_ns = joins ? neighbour.time_ns : copies[i].time_ns;
    }
    if (whole)
        fields_of(copies)[0] = (int64_t)below(UINT32_MAX);
    arrinsn(*steps, to, count); // NOLINT(clang-analyzer-core.NullDereference): there is always a step
    memcpy(*steps + to, copies, count * sizeof *copies);
}

static void repeat_steps(struct record **steps, size_t at) {
    insert_steps(steps, *steps, at);
}

static void invent_step(struct record **steps, size_t at) {
    struct record *one = NULL;
    arrput(one, step_copy(&(*steps)[at]));
    change_kind(&one, 0);
    for (size_t i = 0; i < PREDICTED_FIELDS; i++)
        fields_of(one)[i] = below(3) ? new_value(*steps, one->fields[i], i) : one->fields[i];
    insert_steps(steps, one, 0);
}

static void swap_steps(struct record **steps, size_t at) {
    if (arrlenu(*steps) <= at + 1)
        return;
    size_t other = min64((int64_t)(at + 1 + below(8)), arrlen(*steps) - 1);
    struct record held = (*steps)[at];
    (*steps)[at] = (*steps)[other];
    (*steps)[other] = held;
}

static size_t finish(struct arena *arena, const struct record *steps, uint8_t *out, size_t room) {
    const struct buffer *bytes = script_bytes(steps);
    size_t size = bytes->size <= room ? bytes->size : 0;
    memcpy(out, bytes->data, size);
    arena_close(arena);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    static void (*const changes[])(struct record **, size_t) = {
        change_field, change_field, change_field, change_field_everywhere,
        change_kind,  change_text,  change_head,  remove_steps,
        remove_steps, remove_kind,  repeat_steps, invent_step,
        swap_steps};
    struct arena *arena = arena_open();
    struct record *steps = script_parse(data, size);
    chance = seed;
    if (!steps)
        arrput(steps, step_copy(&(struct record){STEP_PROCESS, .fields = (int64_t[]){0}}));
    for (size_t left = 1 + below(6); left; left--)
        ANY_OF(changes)(&steps, pick(steps));
    return finish(arena, steps, data, max_size) ?: size;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t max_size, unsigned seed) {
    struct arena *arena = arena_open();
    struct record *steps = script_parse(first, first_size), *others = script_parse(second, second_size);
    chance = seed;
    if (steps && others)
        insert_steps(&steps, others, pick(others));
    return finish(arena, steps, out, max_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct arena *arena = arena_open();
    struct catalog catalog = {0};
    script_to_catalog(script_parse(data, size), &catalog);
    decode_everything(&catalog);
    arena_close(arena);
    return 0;
}
