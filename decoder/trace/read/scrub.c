#include "decoder/trace/read/scrub.h"

#include "common/hash.h"
#include "common/host/variables.h"
#include "common/secrets.h"
#include "decoder/base/text.h"
#include "decoder/base/user_key.h"

static bool must_be_withheld(const char *name, const char *value) {
    return variable_use(name, value) == VARIABLE_WITHHELD && !value_is_withheld(value);
}

/* Returns the length, which is at most `room`. */
static size_t put_text(char *to, size_t room, unsigned kind, unsigned index, const char *first,
                       const char *text) {
    char withheld[WITHHELD_BYTES];
    if (kind == KIND_VARIABLE && index == 1 && must_be_withheld(first, text)) {
        variable_withhold(withheld, user_key(), first, text);
        text = withheld;
    }
    return secrets_mask(to, room, text, text_role(kind, index, first));
}

const char *scrub_value(const char *name, const char *value) {
    char text[MAX_RECORD_TEXT];
    return format("%.*s", (int)put_text(text, sizeof text, KIND_VARIABLE, 1, name, value), text);
}

static bool holds_secret(const struct record *record) {
    const char *first = record->text, *end = first + record->text_bytes, *text_end;
    unsigned index = 0;
    for (const char *text = first; (text_end = memchr(text, 0, end - text)); text = text_end + 1, index++)
        if (secrets_are_in(text, text_role(record->kind, index, first)) ||
            (record->kind == KIND_VARIABLE && index == 1 && must_be_withheld(first, text)))
            return true;
    return false;
}

/* These are hashes of the first text. */
static void renew_hash(struct scrubbed *space) {
    unsigned kind = space->record.kind;
    if (kind == KIND_LOOKUP || kind == KIND_LOOKED_UP)
        space->fields[0] = (int64_t)hash_text(KIND_LOOKUP, space->text);
    else if (kind == KIND_STORE_SET)
        space->fields[0] = (int64_t)hash_text(0, space->text);
    else if (kind == KIND_LIBRARY || kind == KIND_GLOO_PREFIX)
        space->fields[1] = (int64_t)hash_text(0, space->text);
}

const struct record *scrub_record(struct scrubbed *space, const struct record *record) {
    if (!record->text_bytes || !holds_secret(record))
        return record;
    const char *first = record->text, *end = first + record->text_bytes, *text_end;
    size_t used = 0;
    unsigned index = 0;
    for (const char *text = first; used < sizeof space->text && (text_end = memchr(text, 0, end - text));
         text = text_end + 1) {
        used +=
            put_text(space->text + used, sizeof space->text - used - 1, record->kind, index++, first, text);
        space->text[used++] = 0;
    }
    memset(space->fields, 0, sizeof space->fields);
    if (record->field_count)
        memcpy(space->fields, record->fields, record->field_count * sizeof *record->fields);
    space->record = *record;
    space->record.fields = space->fields;
    space->record.text = space->text;
    space->record.text_bytes = used;
    renew_hash(space);
    return &space->record;
}
