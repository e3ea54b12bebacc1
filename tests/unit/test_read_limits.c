/* The reader's limits that are too large to reach with files. */
#include "decoder/trace/read/load.h"
#include "decoder/trace/read/pack.h"
#include "decoder/trace/read/process_files.h"
#include "decoder/trace/write/trace_builder.h"

#include "common/hash.h"
#include "decoder/trace/read/search.h"

#include <setjmp.h>
/* cmocka needs setjmp.h first. */
#include <cmocka.h>

static struct trace_file trace_of(int records) {
    struct trace_builder builder;
    trace_builder_start(&builder, &(struct identity){1}, (struct instant){0});
    for (int i = 0; i < records; i++) {
        trace_builder_add(&builder, &(struct record){KIND_SNAPSHOT});
        trace_builder_flush(&builder);
    }
    return trace_builder_finish(&builder, (struct heartbeat){0}, "a.rtrace");
}

/* Changes how many records each frame claims to hold. */
static void claim_records(struct trace_file trace, uint32_t records) {
    struct block_header header;
    for (size_t at = sizeof(struct trace_header); at < trace.size;
         at += sizeof header + header.packed_bytes) {
        memcpy(&header, trace.bytes + at, sizeof header);
        header.records = records;
        header.plain_bytes = max64(header.plain_bytes, records);
        header.checksum = checksum(&header, offsetof(struct block_header, checksum));
        memcpy((uint8_t *)trace.bytes + at, &header, sizeof header);
    }
}

static void count_snapshots(void *count, const struct record *record) {
    *(int *)count += record->kind == KIND_SNAPSHOT;
}

static struct reading read_trace(struct trace_file trace, uint64_t operations, int *count) {
    struct catalog catalog = {0};
    catalog_add_file(&catalog, trace);
    return process_files_read(catalog.processes, operations, count_snapshots, count);
}

static void a_frame_gives_no_more_records_than_it_claims(void **state __attribute__((unused))) {
    int count = 0;
    struct trace_file trace = trace_of(2);
    assert_null(read_trace(trace, 1, &count).damage);
    assert_int_equal(count, 2);
    claim_records(trace, 0);
    assert_non_null(read_trace(trace, 1, &count).damage);
    assert_int_equal(count, 2);
}

static void only_a_whole_history_goes_past_the_recent_records(void **state __attribute__((unused))) {
    int count = 0;
    struct trace_file trace = trace_of(3);
    claim_records(trace, MAX_RECENT_RECORDS / 2);
    assert_false(read_trace(trace, RECENT_OPERATIONS, &count).from_start);
    assert_true(read_trace(trace, WHOLE_HISTORY, &count).from_start);
}

static ptrdiff_t read_endless_trace(void *total, void *to, size_t bytes) {
    memset(to, 0, bytes);
    if (!*(size_t *)total)
        memcpy(to, trace_of(0).bytes, sizeof(struct trace_header));
    *(size_t *)total += bytes;
    return (ptrdiff_t)bytes;
}

static void an_endless_stream_stops_at_the_memory_that_is_left(void **state __attribute__((unused))) {
    enum { LEFT = 1 << 20 };
    struct catalog catalog = {.spent.held_bytes = MAX_HELD_BYTES - LEFT};
    size_t total = 0;
    load_stream(&catalog, (struct stream){.path = "endless", .read = read_endless_trace, .context = &total},
                (struct provenance){0});
    assert_false(catalog_finish(&catalog));
    assert_int_equal(total, LEFT + 1);
    assert_null(catalog.processes);
    assert_non_null(strstr(catalog.problems[0], "endless: reading on would take more than 4 GiB"));
}

static void the_members_of_a_pack_count_as_files(void **state __attribute__((unused))) {
    struct trace_file trace = trace_of(1);
    struct pack_header header = pack_header_for(trace.size, 0);
    size_t member = sizeof header + trace.size;
    for (int room = 1; room <= 2; room++) {
        struct catalog catalog = {.spent.files = MAX_FILES - room};
        uint8_t *bytes = allocate(2, member);
        for (size_t i = 0; i < 2; i++)
            memcpy(mempcpy(bytes + i * member, &header, sizeof header), trace.bytes, trace.size);
        load_file(&catalog, (struct trace_file){"pack", bytes, 2 * member}, (struct provenance){0});
        assert_int_equal(catalog_finish(&catalog), room == 2);
        assert_int_equal(arrlen(catalog.problems), room == 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_frame_gives_no_more_records_than_it_claims),
                                       cmocka_unit_test(only_a_whole_history_goes_past_the_recent_records),
                                       cmocka_unit_test(an_endless_stream_stops_at_the_memory_that_is_left),
                                       cmocka_unit_test(the_members_of_a_pack_count_as_files)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
