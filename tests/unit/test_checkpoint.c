#include "common/checkpoint.h"
#include "common/overflow.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct checkpoint checkpoint;
static struct { int64_t kept[KIND_LIMIT], dropped[OVERFLOW_LIMIT], last_key[KIND_LIMIT]; } found;

static void note(unsigned kind, int64_t key, size_t text_bytes) {
    static const char text[MAX_RECORD_TEXT];
    int64_t fields[4] = {key};
    checkpoint_note(&checkpoint, &(struct record){kind, 0, 4, text_bytes, .fields = fields, .text = text});
}

static bool count(void *context __attribute__((unused)), const struct record *record, bool open) {
    const struct overflow_fields *overflow = (const void *)record->fields;
    found.kept[record->kind] += !open;
    found.last_key[record->kind] = record->fields[0];
    if (record->kind == KIND_OVERFLOW)
        found.dropped[overflow->table] += overflow->count;
    return true;
}

static void count_and_free(void) {
    memset(&found, 0, sizeof found);
    checkpoint_each(&checkpoint, count, NULL);
    checkpoint_free(&checkpoint);
    memset(&checkpoint, 0, sizeof checkpoint);
}

/* The large entries keep the dead ones from ever being half of the bytes. */
static void test_the_latest_fact_is_kept_and_the_rest_counted(void **state __attribute__((unused))) {
    for (int i = 0; i < 200; i++)
        note(KIND_VARIABLE, i, MAX_RECORD_TEXT);
    for (int address = 1; address <= 50000; address++)
        note(KIND_ACCEPT, address, 0);
    count_and_free();
    assert_int_equal(found.last_key[KIND_ACCEPT], 50000);
    assert_int_equal(found.kept[KIND_ACCEPT] + found.dropped[OVERFLOW_FACTS], 50000);
    assert_int_equal(found.kept[KIND_VARIABLE], 200);
}

static void test_set_up_past_its_count_is_counted(void **state __attribute__((unused))) {
    for (int stream = 0; stream < 5000; stream++)
        note(KIND_STREAM_CREATE, stream, 0);
    count_and_free();
    assert_int_equal(found.dropped[OVERFLOW_SET_UP], 5000 - kind_info(KIND_STREAM_CREATE)->max_retained);
}

static void test_a_full_checkpoint_still_takes_a_death(void **state __attribute__((unused))) {
    for (int frame = 0; frame < 5000; frame++)
        note(KIND_FRAME, frame, MAX_RECORD_TEXT);
    note(KIND_FATAL_SIGNAL, 11, 0);
    count_and_free();
    assert_true(found.dropped[OVERFLOW_CHECKPOINT_BYTES] > 0);
    assert_int_equal(found.kept[KIND_FRAME] + found.dropped[OVERFLOW_CHECKPOINT_BYTES], 5000);
    assert_int_equal(found.kept[KIND_FATAL_SIGNAL], 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_the_latest_fact_is_kept_and_the_rest_counted),
                                       cmocka_unit_test(test_set_up_past_its_count_is_counted),
                                       cmocka_unit_test(test_a_full_checkpoint_still_takes_a_death)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
