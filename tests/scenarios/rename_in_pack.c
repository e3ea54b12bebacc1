/* rename_in_pack PACK OLD=NEW... > PACK: gives paths and hosts other names. Unlike `pack --redact`, it leaves
 * the verdict readable, and hides only what it is told to. */
#include "common/hash.h"
#include "decoder/trace/read/blocks.h"
#include "decoder/trace/read/pack.h"
#include "decoder/trace/read/process_files.h"
#include "decoder/trace/read/search.h"
#include "decoder/trace/write/trace_builder.h"

#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

static char **rules; /* "OLD=NEW", ended by NULL. The first that fits is used. */

static bool is_in_name(char c) {
    return isalnum((unsigned char)c) || c == '.' || c == '_';
}

/* The rule whose OLD stands at `at`, and is not part of a longer name; or NULL. */
static const char *rule_at(const char *text, const char *at) {
    if (at > text && is_in_name(at[-1]))
        return NULL;
    for (char **rule = rules; *rule; rule++) {
        size_t length = strcspn(*rule, "=");
        if (!strncmp(at, *rule, length) && !is_in_name(at[length]))
            return *rule;
    }
    return NULL;
}

/* Appends to an array, with the NUL. */
static void put_renamed(char **out, const char *text) {
    for (const char *at = text; *at;) {
        const char *rule = rule_at(text, at);
        if (!rule) {
            arrput(*out, *at++);
            continue;
        }
        at += strcspn(rule, "=");
        for (const char *name = strchr(rule, '=') + 1; *name; name++)
            arrput(*out, *name);
    }
    arrput(*out, 0);
}

/* `places` maps each frame's old hash to its new one, since `source` records name frames by that. */
static void add_renamed(struct trace_builder *builder, struct table *places, const struct record *old) {
    char *text = NULL;
    for (const char *part = old->text; part < old->text + old->text_bytes; part += strlen(part) + 1)
        put_renamed(&text, part);
    if (arrlen(text) > MAX_RECORD_TEXT)
        errx(1, "the new names make a record too long");
    int64_t fields[MAX_RECORD_FIELDS] = {0};
    memcpy(fields, old->fields, old->field_count * sizeof *fields);
    struct record record = *old;
    record.fields = fields;
    record.text = text ?: "";
    record.text_bytes = arrlenu(text);
    if (old->kind == KIND_FRAME)
        table_set(places, frame_place_hash(old), frame_place_hash(&record));
    if (old->kind == KIND_SOURCE && table_number(places, fields[0]))
        fields[0] = (int64_t)table_number(places, fields[0]);
    trace_builder_add(builder, &record);
    arrfree(text);
}

static struct identity renamed_identity(const struct identity *old) {
    struct identity identity = *old;
    char *host = NULL;
    put_renamed(&host, old->host);
    /* strncpy also clears the rest of the old names. */
    strncpy(identity.host, host, sizeof identity.host - 1);
    if (*old->boot_id)
        strncpy(identity.boot_id, format("%016" PRIx64, hash_text(0, old->boot_id)),
                sizeof identity.boot_id - 1);
    return identity;
}

/* Block for block, so that checkpoints and gaps stay where they were. */
static struct trace_file renamed_trace(const struct process_files *process) {
    struct identity identity = renamed_identity(&process->identity);
    struct trace_builder builder;
    trace_builder_start(&builder, &identity, process->started);
    builder.flushes_by_hand = true;
    builder.squeezes = true;
    struct blocks blocks;
    struct unpacker unpacker = {0};
    struct table places = {0};
    blocks_load(&blocks, process, WHOLE_HISTORY);
    FOR_EACH_PTR (block, blocks.list) {
        if (!unpacker_start(&unpacker, block))
            continue;
        struct record record;
        while (block_decoder_next(&unpacker.decoder, &record))
            add_renamed(&builder, &places, &record);
        builder.last_block = block->header.number - 1;
        builder.flags = block->header.flags;
        trace_builder_flush(&builder);
    }
    unpacker_free(&unpacker);
    builder.last_block = blocks.heartbeat.last_block;
    return trace_builder_finish(&builder, blocks.heartbeat, "");
}

int main(int count, char **words) {
    if (count < 2)
        errx(2, "usage: rename_in_pack PACK OLD=NEW... > PACK");
    rules = words + 2;
    for (char **rule = rules; *rule; rule++)
        if (**rule == '=' || !strchr(*rule, '='))
            errx(2, "'%s' is not OLD=NEW", *rule);
    struct catalog catalog = {0};
    if (!catalog_add_path(&catalog, words[1]) || !catalog_finish(&catalog) || !catalog.processes)
        errx(1, "no traces in %s", words[1]);
    uint32_t left = arrlenu(catalog.processes);
    FOR_EACH_PTR (process, catalog.processes) {
        struct trace_file member = renamed_trace(process);
        struct pack_header header = pack_header_for(member.size, --left);
        fwrite(&header, sizeof header, 1, stdout);
        fwrite(member.bytes, member.size, 1, stdout);
    }
    if (fflush(stdout) || ferror(stdout))
        err(1, "cannot write the pack");
    return 0;
}
