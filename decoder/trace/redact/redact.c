#include "decoder/trace/redact/redact.h"

#include "decoder/trace/read/blocks.h"
#include "decoder/trace/read/process_files.h"
#include "decoder/trace/read/scrub.h"
#include "decoder/trace/redact/records.h"
#include "decoder/trace/write/trace_builder.h"

enum { SMALL_TRACE_BYTES = 64 << 10 };

/* Block for block, so that checkpoints and gaps stay where they were. No byte is copied unread: a block that
 * is damaged is left out, which leaves a gap. */
static void redact_block(struct record_redactor *redactor, struct unpacker *unpacker,
                         const struct packed_block *block, struct trace_builder *builder) {
    const struct block_header *header = &block->header;
    struct record record;
    bool is_sound = unpacker_start(unpacker, block);
    while (is_sound && block_decoder_next(&unpacker->decoder, &record)) {
        struct scrubbed space;
        record = redact_record(redactor, scrub_record(&space, &record));
        trace_builder_add(builder, &record);
        is_sound = builder->encoder->records <= header->records;
    }
    builder->last_block = header->number - 1;
    builder->flags = header->flags;
    if (!is_sound || unpacker->decoder.damaged)
        encoder_reset(builder->encoder);
    trace_builder_flush(builder);
}

static void note_job_name(void *context, const struct record *record) {
    struct redactor *redactor = context;
    if (record->kind != KIND_VARIABLE || !variable_names_job(record_text(record, 0)))
        return;
    const char *value = record_text(record, 1);
    if (strlen(value) > 3 && !equal(value, "none"))
        arrput(redactor->own_names, format("%s", value));
}

struct trace_file redact_trace(const struct key *key, const struct process_files *process,
                               const struct trace_file *trace) {
    struct record_redactor redactor = {.texts.key = *key};
    struct process_files plain = {.identity = process->identity, .started = process->started};
    arrput(plain.files, *trace);
    const char *host = plain.identity.host;
    if (!equal(host, "localhost") && strspn(host, "0123456789.") < strlen(host))
        arrput(redactor.texts.own_names, format("%.*s", (int)strcspn(host, "."), host));
    process_files_read(&plain, 1, note_job_name, &redactor.texts);

    struct identity identity = plain.identity;
    /* strncpy also clears the rest of the old names. */
    strncpy(identity.boot_id, redact_whole(&redactor.texts, plain.identity.boot_id),
            sizeof identity.boot_id - 1);
    strncpy(identity.host, redact_host(&redactor.texts, host), sizeof identity.host - 1);
    struct trace_builder builder;
    trace_builder_start(&builder, &identity, plain.started);
    builder.flushes_by_hand = true;
    builder.squeezes = trace->size < SMALL_TRACE_BYTES;

    struct blocks blocks;
    struct unpacker unpacker = {0};
    blocks_load(&blocks, &plain, WHOLE_HISTORY);
    FOR_EACH_PTR (block, blocks.list)
        redact_block(&redactor, &unpacker, block, &builder);
    struct heartbeat heartbeat = blocks.heartbeat;
    heartbeat.job = 0;
    heartbeat.redaction = key_fingerprint(key);
    builder.last_block = heartbeat.last_block;
    unpacker_free(&unpacker);
    blocks_free(&blocks);
    arrfree(plain.files);
    table_free(&redactor.places);
    return trace_builder_finish(&builder, heartbeat, "");
}
