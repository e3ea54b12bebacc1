/* Block by block, so that checkpoints and gaps stay where they were. No byte is copied unread. */
#include "decoder/trace/redact/redact.h"

#include "decoder/trace/read/blocks.h"
#include "decoder/trace/read/scrub.h"
#include "decoder/trace/redact/records.h"
#include "decoder/trace/write/trace_builder.h"

#include <stdio.h>
#include <zstd.h>

enum { SMALL_TRACE_BYTES = 64 << 10 };

/* A block that is damaged is left out, which leaves a gap. */
static void redact_block(struct record_redactor *redactor, const struct packed_block *block,
                         struct trace_builder *builder) {
    const struct block_header *header = &block->header;
    struct block_decoder *decoder = allocate(1, sizeof *decoder);
    void *plain = reallocate(NULL, header->plain_bytes);
    struct record record;
    uint32_t count = 0;
    bool is_sound = ZSTD_decompress(plain, header->plain_bytes, block->payload, header->packed_bytes) ==
                        header->plain_bytes &&
                    block_decoder_start(decoder, header, plain);
    while (is_sound && count++ <= header->records && block_decoder_next(decoder, &record)) {
        struct scrubbed space;
        record = redact_record(redactor, scrub_record(&space, &record));
        trace_builder_hold(builder, &record);
    }
    builder->last_block = header->number - 1;
    builder->flags = header->flags;
    if (!is_sound || decoder->damaged || builder->encoder->records > header->records)
        encoder_reset(builder->encoder);
    trace_builder_flush(builder);
    release(plain);
    release(decoder);
}

static const char **own_names_of(const struct process *process) {
    const char **names = NULL, *host = process->identity.host;
    if (!equal(host, "localhost") && strspn(host, "0123456789.") < strlen(host))
        arrput(names, format("%.*s", (int)strcspn(host, "."), host));
    FOR_EACH_FACT (fact, process, KIND_VARIABLE) {
        const char *value = record_text(&fact->record, 1);
        if (variable_names_job(record_text(&fact->record, 0)) && strlen(value) > 3 && !equal(value, "none"))
            arrput(names, value);
    }
    return names;
}

static struct identity redact_identity(const struct redactor *redactor, const struct identity *plain) {
    struct identity identity = {plain->id,          plain->pid,           plain->parent_pid,
                                plain->start_ticks, plain->pid_namespace, plain->stall_ms};
    snprintf(identity.boot_id, sizeof identity.boot_id, "%s", redact_whole(redactor, plain->boot_id));
    snprintf(identity.host, sizeof identity.host, "%s", redact_host(redactor, plain->host));
    return identity;
}

struct trace_file redact_trace(const struct key *key, const struct process *process,
                               const struct trace_file *trace) {
    struct record_redactor *redactor = record_redactor_new((struct redactor){*key, own_names_of(process)});
    struct identity identity = redact_identity(&redactor->texts, &process->identity);
    struct process_files source = {process->identity, process->source->started};
    struct trace_builder builder;
    struct blocks blocks;
    arrput(source.files, *trace);
    blocks_load(&blocks, &source, WHOLE_HISTORY);
    trace_builder_start(&builder, &identity, source.started);
    builder.squeezes = trace->size < SMALL_TRACE_BYTES;
    FOR_EACH_PTR (block, blocks.list)
        redact_block(redactor, block, &builder);
    struct heartbeat heartbeat = blocks.heartbeat;
    heartbeat.job = 0;
    heartbeat.redaction = key_fingerprint(key);
    builder.last_block = heartbeat.last_block;
    blocks_free(&blocks);
    arrfree(source.files);
    record_redactor_free(redactor);
    return trace_builder_finish(&builder, heartbeat, "");
}
