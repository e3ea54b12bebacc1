#include "decoder/trace/redact/records.h"

#include "common/hash.h"
#include "common/host/variables.h"
#include "decoder/base/text.h"
#include "decoder/symbols/demangle.h"
#include "decoder/trace/redact/vocabulary.h"

enum { LEAST_ROOM = 8 };

static char *keep(const struct redactor *redactor __attribute__((unused)), const char *text) {
    return format("%s", text);
}

static text_redaction *for_variable(const char *name) {
    const char *last_word = strrchr(name, '_') ? strrchr(name, '_') + 1 : name;
    if (equal(name, "MASTER_ADDR") || equal(name, "NCCL_HOSTID"))
        return redact_host;
    if (equal(last_word, "IFNAME") || equal(name, "NCCL_IB_HCA"))
        return redact_devices;
    if (listed_prefix("[settings]", name, strlen(name)) && !strstr(name, "JOB"))
        return redact_message;
    return is_listed("[counts]", last_word, strlen(last_word)) ? redact_message : redact_whole;
}

/* Hashes the hash of a withheld value again, so that packs with different keys cannot be linked by it. */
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
    if (is_listed("[hardware]", last, strlen(last)))
        return keep;
    return equal(last, "path") ? redact_path : redact_message;
}

/* A name such as "net.eth0.mtu": fixed words, between which there may be a device or a PCI address. */
static char *redact_fact_name(const struct redactor *redactor, const char *name) {
    if (starts_with(name, "env."))
        return keep(redactor, name);
    char *out = format("%s", "");
    for (const char *at = name, *end; *at; at = end + (*end == '.')) {
        bool is_net = starts_with(name, "net."), is_second = (size_t)(at - name) == strcspn(name, ".") + 1;
        bool is_device = is_second && strchr(at, '.') && (is_net || starts_with(name, "ib."));
        end = is_device && is_net ? strrchr(at, '.') : strchrnul(at, '.');
        char *part = format("%.*s", (int)(end - at), at);
        bool is_bus =
            strchr(part, ':') && strlen(part) <= 14 && !part[strspn(part, "0123456789abcdefABCDEF:")];
        text_redaction *otherwise = is_bus ? keep : redact_label;
        char *hidden = (is_device ? redact_devices : otherwise)(redactor, part);
        append(&out, "%s%s", hidden, *end ? "." : "");
        release(part);
        release(hidden);
    }
    return out;
}

static char *redact_function(const struct redactor *redactor, const char *text) {
    char *name = demangle(text), *hidden = redact_symbol(redactor, name);
    release(name);
    return hidden;
}

static char *redact_build_id(const struct redactor *redactor, const char *text) {
    return (text[strspn(text, "0123456789abcdef")] ? redact_whole : keep)(redactor, text);
}

static text_redaction *for_text(const struct record *record, enum text_type type) {
    static text_redaction *const by_type[UINT8_MAX] = {[TEXT_IS_PUBLIC] = keep,
                                                       [TEXT_IS_HOST] = redact_host,
                                                       [TEXT_IS_PATH] = redact_path,
                                                       [TEXT_IS_DEVICES] = redact_devices,
                                                       [TEXT_IS_MESSAGE] = redact_message,
                                                       [TEXT_IS_LABEL] = redact_label,
                                                       [TEXT_IS_SYMBOL] = redact_symbol,
                                                       [TEXT_IS_BUILD_ID] = redact_build_id,
                                                       [TEXT_IS_FACT_NAME] = redact_fact_name};
    const char *first = record_text(record, 0);
    if (type == TEXT_IS_FUNCTION)
        return public_part(first) ? keep : redact_function;
    if (type == TEXT_IS_VARIABLE)
        return value_is_withheld(record_text(record, 1)) ? redact_withheld : for_variable(first);
    if (type == TEXT_IS_FACT)
        return for_host_fact(first);
    return by_type[type] ?: redact_whole;
}

/* Pseudonyms are longer than most words, so a text may have to be cut. The later ones keep some room. */
static uint16_t redact_texts(struct record_redactor *redactor, const struct record *record) {
    const uint8_t *types = kind_info(record->kind)->text_types;
    size_t used = 0, read = 0;
    for (unsigned i = 0; types[i] && read < record->text_bytes && MAX_RECORD_TEXT - used >= LEAST_ROOM; i++) {
        const char *plain = record_text(record, i);
        char *hidden = for_text(record, types[i])(&redactor->texts, plain);
        size_t size = min64((int64_t)strlen(hidden), (int64_t)(MAX_RECORD_TEXT - used) * 3 / 4 - 1);
        memcpy(redactor->text + used, hidden, size);
        redactor->text[used + size] = 0;
        used += size + 1;
        read += strlen(plain) + 1;
        release(hidden);
    }
    return used;
}

/* A hash of a name or an address gives it away. Equal values stay equal, and 0 still means none. */
static uint16_t redact_fields(struct record_redactor *redactor, const struct record *record) {
    const struct kind_info *info = kind_info(record->kind);
    unsigned typed = strlen((const char *)info->field_types);
    /* Plain fields without names follow a site (its frames) and a checkpointed operation (its digest). */
    unsigned most = record->kind == KIND_SITE ? MAX_RECORD_FIELDS : typed + !!(info->traits & OPERATION);
    unsigned count = min64(record->field_count, most);
    for (unsigned i = 0; i < count; i++) {
        int64_t value = record->fields[i], tagged[] = {0, value}; /* the tag sets it apart from any text */
        bool is_kept = !value || i >= typed || info->field_types[i] == FIELD_IS_PLAIN ||
                       info->field_types[i] == FIELD_IS_SITE;
        redactor->fields[i] =
            is_kept ? value : (int64_t)key_hash(&redactor->texts.key, tagged, sizeof tagged);
    }
    return count;
}

/* Some hashes are worked out again by the reader, from the texts. */
static void renew_hashes(struct record_redactor *redactor, const struct record *plain,
                         struct record *hidden) {
    if (plain->kind == KIND_VARIABLE)
        redactor->fields[0] = plain->fields[0];
    else if (plain->kind == KIND_HOST_FACT)
        redactor->fields[0] = (int64_t)hash_text(0, record_text(hidden, 0));
    else if (plain->kind == KIND_FRAME)
        table_set(&redactor->places, frame_place_hash(plain), frame_place_hash(hidden));
    else if (plain->kind == KIND_SOURCE)
        redactor->fields[0] =
            (int64_t)table_number(&redactor->places, plain->fields[0]) ?: redactor->fields[0];
}

/* A record of an unknown kind is emptied and not left out, since it ends the calls at its depth. */
struct record redact_record(struct record_redactor *redactor, const struct record *record) {
    struct record hidden = *record;
    bool is_known = kind_info(record->kind)->name;
    hidden.fields = redactor->fields;
    hidden.text = redactor->text;
    hidden.field_count = is_known ? redact_fields(redactor, record) : 0;
    hidden.text_bytes = is_known ? redact_texts(redactor, record) : 0;
    renew_hashes(redactor, record, &hidden);
    return hidden;
}
