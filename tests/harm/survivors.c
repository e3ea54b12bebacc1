/* survivors TRACES REACHED: checks what the scenario be_killed left. Each writer's records must be whole,
 * in order, without a gap, and reach as far as its calls did. Prints whether the oldest were rotated away. */
#include "common/hash.h"
#include "decoder/trace/read/process_files.h"
#include "decoder/trace/read/search.h"

#include <stdio.h>
#include <stdlib.h>

enum { WRITERS = 24 };

static struct writer_seen {
    int64_t first, last;
    int32_t thread;
    bool is_open;
} seen[WRITERS];

static void require(bool holds, const char *what, int64_t writer, int64_t seq) {
    if (holds)
        return;
    printf("writer %jd, operation %jd: %s\n", (intmax_t)writer, (intmax_t)seq, what);
    exit(1);
}

static void visit_operation(const struct record *record) {
    const struct op_fields *op = (const struct op_fields *)record->fields;
    uint64_t index = op->count >> 1 & 0x7f, noise = hash_mix(index, op->seq) >> 9 << 8 | index << 1 | 1;
    require(index < WRITERS && (uint64_t)op->count == noise && (uint64_t)op->stream == hash_mix(noise, 0),
            "it is torn", (int64_t)index, op->seq);
    struct writer_seen *writer = &seen[index];
    bool is_carried_twice = op->seq == writer->first && op->seq == writer->last && !writer->is_open;
    require(!writer->last || is_carried_twice || (op->seq == writer->last + 1 && !writer->is_open),
            "it does not follow the one before and its return", (int64_t)index, op->seq);
    *writer = (struct writer_seen){writer->first ?: op->seq, op->seq, record->thread,
                                   record->depth != CHECKPOINT_DEPTH};
}

static void visit(void *unused __attribute__((unused)), const struct record *record) {
    require(record->kind != KIND_GAP, "a frame is missing", UNKNOWN, UNKNOWN);
    if (record->kind == KIND_NCCL_OP + OP_ALL_REDUCE)
        visit_operation(record);
    for (int i = 0; i < WRITERS && record->kind == KIND_RETURN; i++)
        seen[i].is_open &= seen[i].thread != record->thread;
}

int main(int argc, char **argv) {
    int64_t reached[WRITERS];
    struct catalog catalog = {0};
    FILE *file = argc == 3 ? fopen(argv[2], "r") : NULL;
    if (!file || fread(reached, sizeof reached, 1, file) != 1 || !catalog_add_path(&catalog, argv[1]) ||
        !catalog_finish(&catalog) || arrlen(catalog.processes) != 1)
        return 2;
    struct reading reading = process_files_read(catalog.processes, WHOLE_HISTORY, visit, NULL);
    require(!reading.damage && !reading.heartbeat.records_lost, "records were lost", UNKNOWN, UNKNOWN);
    for (int i = 0; i < WRITERS; i++) {
        require(seen[i].last == reached[i] || seen[i].last == reached[i] + 1, "it is missing", i, reached[i]);
        require(seen[i].first <= 1 || !reading.from_start, "it is missing", i, 1);
    }
    puts(reading.from_start ? "whole" : "rotated");
    return 0;
}
