#include "decoder/report/record_text.h"

#include "decoder/trace/read/process_files.h"

const char *record_kind_name(unsigned kind) {
    static char unknown[24];
    if (kind == KIND_GAP)
        return "gap";
    snprintf(unknown, sizeof unknown, "kind-%u", kind);
    return kind_info(kind)->name ?: unknown;
}

/* Takes the next name off a list that is separated by ", ". */
static bool next_name(const char **names, char name[static 32]) {
    size_t length = *names ? strcspn(*names, ",") : 0;
    if (!length)
        return false;
    snprintf(name, 32, "%.*s", (int)length, *names);
    *names += length + strspn(*names + length, ", ");
    return true;
}

json_t *record_values(const struct record *record) {
    const struct kind_info *info = kind_info(record->kind);
    json_t *values = json_object(), *more = json_array();
    const char *names = info->field_names;
    char name[32];
    for (unsigned i = 0; i < record->field_count; i++)
        if (next_name(&names, name))
            json_object_set_new(values, name, json_integer(record->fields[i]));
        else
            json_array_append_new(more, json_integer(record->fields[i]));
    names = info->text_names;
    for (unsigned i = 0, at = 0; at < record->text_bytes; at += strlen(record_text(record, i++)) + 1)
        if (next_name(&names, name))
            json_object_set_new(values, name, json_text(record_text(record, i)));
        else
            json_array_append_new(more, json_text(record_text(record, i)));
    if (json_array_size(more))
        json_object_set(values, "more", more);
    json_decref(more);
    return values;
}
