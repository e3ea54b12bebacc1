#include "decoder/trace/redact/records.h"

#include "common/hash.h"
#include "common/host/variables.h"
#include "decoder/base/text.h"
#include "decoder/symbols/demangle.h"
#include "decoder/trace/redact/vocabulary.h"

#include <inttypes.h>

enum { MOST_TEXTS = 8, MOST_NAMED_FIELDS = 64 };

/* The next name in a list such as "file, function", or 0 at its end. */
static size_t next_name(const char **list) {
    *list += strspn(*list, ", ");
    return strcspn(*list, ",");
}

static char *keep(const struct redactor *redactor __attribute__((unused)), const char *text) {
    return format("%s", text);
}

/* ---- Variables and host facts ---- */

static text_redaction *for_variable(const char *name) {
    const char *last_word = strrchr(name, '_') ? strrchr(name, '_') + 1 : name;
    if (equal(name, "MASTER_ADDR") || equal(name, "NCCL_HOSTID"))
        return redact_host;
    if (equal(last_word, "IFNAME") || equal(name, "NCCL_IB_HCA"))
        return redact_devices;
    if (listed_prefix(" CUDA_ FI_ GLOO_ NCCL_ OFI_ PYTORCH_ TORCH_ UCX_ ", name, strlen(name)) &&
        !strstr(name, "JOB"))
        return redact_message;
    return is_listed(" COUNT LOCALID NODEID NODES NTASKS PORT PROCID RANK SIZE STORE ", last_word,
                     strlen(last_word))
               ? redact_message
               : redact_whole;
}

/* Still equal where they were, and no link between two packs that have different keys. */
static char *redact_withheld(const struct redactor *redactor, const char *text) {
    if (equal(text, WITHHELD))
        return keep(redactor, text);
    return format(WITHHELD " %08" PRIx64 ":%012" PRIx64,
                  key_hash(&redactor->key, text, WITHHELD_KEY_END) >> 32,
                  key_hash(&redactor->key, text, strlen(text)) >> 16);
}

bool variable_names_job(const char *name) {
    return for_variable(name) == redact_whole;
}

static text_redaction *for_host_fact(const char *name) {
    const char *last = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
    if (starts_with(name, "env."))
        return for_variable(name + strlen("env."));
    return is_listed(hardware_facts, last, strlen(last)) ? keep
           : equal(last, "path")                         ? redact_path
                                                         : redact_message;
}

/* Our own words, between which there may be a device or a PCI address. */
static char *redact_fact_name(const struct redactor *redactor, const char *name) {
    char *out = format("%s", "");
    if (starts_with(name, "env."))
        return append(&out, "%s", name), out;
    for (const char *at = name, *end; *at; at = end + (*end == '.')) {
        bool is_net = starts_with(name, "net."), is_second = (size_t)(at - name) == strcspn(name, ".") + 1;
        bool is_device = is_second && strchr(at, '.') && (is_net || starts_with(name, "ib."));
        end = is_device && is_net ? strrchr(at, '.') : strchrnul(at, '.');
        char *part = format("%.*s", (int)(end - at), at);
        bool is_bus =
            strchr(part, ':') && strlen(part) <= 14 && !part[strspn(part, "0123456789abcdefABCDEF:")];
        char *hidden = (is_device ? redact_devices : is_bus ? keep : redact_label)(redactor, part);
        append(&out, "%s%s", hidden, *end ? "." : "");
        release(part);
        release(hidden);
    }
    return out;
}

/* ---- Texts ---- */

static char *redact_function(const struct redactor *redactor, const char *text) {
    char *name = demangle(text), *hidden = redact_symbol(redactor, name);
release(name);
return hidden;
}

static char *redact_build_id(const struct redactor *redactor, const char *text) {
    return (text[strspn(text, "0123456789abcdef")] ? redact_whole : keep)(redactor, text);
}

static text_redaction *for_name(unsigned kind) {
    switch (kind) {
    case KIND_VARIABLE:
        return keep;
    case KIND_HOST_FACT:
        return redact_fact_name;
    case KIND_INTERFACE:
        return redact_devices;
    case KIND_LOOKUP:
    case KIND_LOOKED_UP:
        return redact_host;
    case KIND_CHILD_STATUS:
    case KIND_DESCENDANT:
    case KIND_THREAD:
    case KIND_CHILD:
    case KIND_FOREIGN_CALL:
    case KIND_GROUP_NAME:
    case KIND_GROUP_PAIR:
        return redact_symbol;
    default:
        return redact_whole;
    }
}

static text_redaction *for_text(const struct record *record, const char *name, size_t length) {
    static const struct {
        const char *names;
        text_redaction *redaction;
    } rows[] = {{" address host peer_address ", redact_host},
                {" cgroup file path program ring ", redact_path},
                {" call operation thread_name type ", redact_symbol},
                {" key prefix purpose uuid ", redact_label},
                {" bus pair release route text version ", redact_message},
                {" build_id ", redact_build_id}};
    const char *first = record_text(record, 0);
    for (size_t i = 0; i < COUNT(rows); i++)
        if (is_listed(rows[i].names, name, length))
            return rows[i].redaction;
    if (is_listed(" function ", name, length))
        return is_public_code(first) ? keep : redact_function;
    if (is_listed(" name ", name, length))
        return for_name(record->kind);
    if (record->kind == KIND_VARIABLE && value_is_withheld(record_text(record, 1)))
        return redact_withheld;
    return record->kind == KIND_VARIABLE    ? for_variable(first)
           : record->kind == KIND_HOST_FACT ? for_host_fact(first)
                                            : redact_whole;
}

/* Pseudonyms are longer than most words, so a text may have to be cut. The later ones keep some room. */
static uint16_t redact_texts(struct record_redactor *redactor, const struct record *record) {
    const char *names = kind_info(record->kind)->text_names;
    size_t used = 0, read = 0, length;
    for (unsigned i = 0; i < MOST_TEXTS && read < record->text_bytes && (length = next_name(&names)); i++) {
        if (MAX_RECORD_TEXT - used < MOST_TEXTS)
            break;
        const char *plain = record_text(record, i);
        char *hidden = for_text(record, names, length)(&redactor->texts, plain);
        size_t size = min64((int64_t)strlen(hidden), (int64_t)(MAX_RECORD_TEXT - used) * 3 / 4 - 1);
        memcpy(redactor->text + used, hidden, size);
        redactor->text[used + size] = 0;
        used += size + 1;
        read += strlen(plain) + 1;
        names += length;
        release(hidden);
    }
    return used;
}

/* ---- Fields ---- */

static void learn_fields(struct record_redactor *redactor, unsigned kind) {
    const char *names = kind_info(kind)->field_names;
    unsigned *count = &redactor->fields_of[kind].count;
    for (size_t length; *count < MOST_NAMED_FIELDS && (length = next_name(&names)); names += length, ++*count)
        redactor->fields_of[kind].hidden |= (uint64_t)!is_listed(public_fields, names, length) << *count;
    if (kind == KIND_SITE) /* its frames have no names */
        *count = MAX_RECORD_FIELDS;
    if (kind_info(kind)->traits & OPERATION) /* a carried one ends with a digest of sizes and types */
        ++*count;
}

/* A hash of a name or an address gives it away. Equal values stay equal, and 0 still means none. */
static uint16_t redact_fields(struct record_redactor *redactor, const struct record *record) {
    if (!redactor->fields_of[record->kind].count)
        learn_fields(redactor, record->kind);
    unsigned count = min64(record->field_count, redactor->fields_of[record->kind].count);
    uint64_t hidden = redactor->fields_of[record->kind].hidden;
    for (unsigned i = 0; i < count; i++, hidden >>= 1) {
        int64_t tagged[] = {0, record->fields[i]}; /* no text starts with a NUL */
        redactor->fields[i] = hidden & 1 && tagged[1]
                                  ? (int64_t)key_hash(&redactor->texts.key, tagged, sizeof tagged)
                                  : tagged[1];
    }
    return count;
}

/* Some hashes are worked out again by the reader, from the texts. */
static void renew_hashes(struct record_redactor *redactor, const struct record *plain,
                         struct record *hidden) {
    if (plain->kind == KIND_VARIABLE) {
        redactor->fields[0] = plain->fields[0];
    } else if (plain->kind == KIND_HOST_FACT) {
        redactor->fields[0] = (int64_t)hash_text(0, record_text(hidden, 0));
    } else if (plain->kind == KIND_FRAME) {
        uint64_t before = frame_place_hash(plain);
        hmput(redactor->places, before, frame_place_hash(hidden));
    } else if (plain->kind == KIND_SOURCE && hmgeti(redactor->places, (uint64_t)plain->fields[0]) >= 0) {
        redactor->fields[0] = (int64_t)hmget(redactor->places, (uint64_t)plain->fields[0]);
    }
}

/* Even an empty record ends the calls at its depth. */
struct record redact_record(struct record_redactor *redactor, const struct record *record) {
    struct record hidden = {
        record->kind,     record->depth, .thread = record->thread, .time_ns = record->time_ns,
        redactor->fields, redactor->text};
    if (!kind_info(record->kind)->name)
        return hidden;
    hidden.field_count = redact_fields(redactor, record);
    hidden.text_bytes = redact_texts(redactor, record);
    renew_hashes(redactor, record, &hidden);
    return hidden;
}

struct record_redactor *record_redactor_new(struct redactor texts) {
    struct record_redactor *redactor = allocate(1, sizeof *redactor);
    redactor->texts = texts;
    return redactor;
}

void record_redactor_free(struct record_redactor *redactor) {
    arrfree(redactor->texts.own_names);
    hmfree(redactor->places);
    release(redactor);
}
