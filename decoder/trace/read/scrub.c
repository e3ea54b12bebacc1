#include "decoder/trace/read/scrub.h"

#include "common/hash.h"
#include "common/host/variables.h"
#include "common/secrets.h"
#include "decoder/base/text.h"
#include "decoder/base/user_key.h"

static bool must_be_withheld(unsigned kind, unsigned index, const char *name, const char *value) {
    return kind == KIND_VARIABLE && index == 1 && variable_use(name, value) == VARIABLE_WITHHELD &&
           !value_is_withheld(value);
}

/* Returns the length, which is at most `room`. */
static size_t put_text(char *to, size_t room, unsigned kind, unsigned index, const char *first,
                       const char *text) {
    char withheld[WITHHELD_BYTES];
    if (must_be_withheld(kind, index, first, text)) {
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
    const char *first = record->text, *text = first, *end = first + record->text_bytes;
    for (unsigned index = 0; memchr(text, 0, end - text); index++, text += strlen(text) + 1)
        if (secrets_are_in(text, text_role(record->kind, index, first)) ||
            must_be_withheld(record->kind, index, first, text))
            return true;
    return false;
}

const struct record *scrub_record(struct scrubbed *space, const struct record *record) {
    if (!record->text_bytes || !holds_secret(record))
        return record;
    const char *first = record->text, *text = first, *end = first + record->text_bytes;
    size_t used = 0;
    for (unsigned index = 0; used < sizeof space->text && memchr(text, 0, end - text); index++) {
        used += put_text(space->text + used, sizeof space->text - used - 1, record->kind, index, first, text);
        space->text[used++] = 0;
        text += strlen(text) + 1;
    }
    memset(space->fields, 0, sizeof space->fields);
    if (record->field_count)
        memcpy(space->fields, record->fields, record->field_count * sizeof *record->fields);
    /* A hash of the old text would give the secret away. */
    const uint8_t *types = kind_info(record->kind)->field_types;
    unsigned seed = kind_info(record->kind)->shape == SHAPE_socket ? KIND_LOOKUP : 0;
    for (unsigned i = 0; types && types[i]; i++)
        if (types[i] == FIELD_IS_TEXT_HASH)
            space->fields[i] = (int64_t)hash_text(seed, space->text);
    space->record = *record;
    space->record.fields = space->fields;
    space->record.text = space->text;
    space->record.text_bytes = used;
    return &space->record;
}
