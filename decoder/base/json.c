#include "decoder/base/json.h"

#include "common/records.h"
#include "decoder/base/text.h"

static void *allocate_value(size_t bytes) {
    return reallocate(NULL, bytes);
}

void json_use_arenas(bool uses) {
    json_set_alloc_funcs(uses ? allocate_value : malloc, uses ? release : free);
}

__attribute__((constructor)) static void start_with_arenas(void) {
    json_use_arenas(true);
}

json_t *json_text(const char *text) {
    if (!text)
        return json_null();
    char *shown = printable(text);
    json_t *string = json_string(shown);
    release(shown);
    return string;
}

json_t *json_texts(const char *const *texts) {
    json_t *array = json_array();
    FOR_EACH_PTR (text, texts)
        json_array_append_new(array, json_text(*text));
    return array;
}

json_t *json_known(int64_t number) {
    return number == UNKNOWN ? json_null() : json_integer(number);
}

json_t *json_seconds(int64_t ns) {
    int64_t microseconds = ns / 1000;
    return json_real((double)microseconds / 1e6);
}

void json_print(FILE *out, json_t *value, size_t flags) {
    json_dumpf(value, out, flags);
    fputc('\n', out);
    json_decref(value);
}
