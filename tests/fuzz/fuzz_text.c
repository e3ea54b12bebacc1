/* The input is any text that is parsed: RAS's answer, a line of NCCL's log, a doctor's snapshot, or a name.
 */
#include "common/host/route.h"
#include "decoder/cli/diff/comparison.h"
#include "decoder/import/attach/ras.h"
#include "decoder/trace/redact/text.h"
#include "tests/fuzz/whole_decoder.h"

static void compare_snapshot(const char *text) {
    json_t *snapshot = json_loads(text, 0, NULL);
    struct profile profile = {0}, empty = {"empty"};
    if (snapshot && profile_from_json(&profile, snapshot)) {
        struct comparison comparison = {{"good"}, {"bad"}};
        arrput(comparison.good.hosts, comparable(&profile));
        arrput(comparison.bad.hosts, comparable(&empty));
        show_comparison(&comparison);
    }
    json_decref(snapshot);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static text_redaction *const redactions[] = {redact_host, redact_message, redact_label, redact_path,
                                                 redact_devices};
    const struct redactor redactor = {{{1, 2}}};
    struct arena *arena = arena_open();
    const char *text = format("%.*s", (int)size, size ? (const char *)data : "");
    route_parse(text, &(struct route){0});
    compare_snapshot(text);
    for (size_t i = 0; i < COUNT(redactions); i++)
        redactions[i](&redactor, format("%.*s", 256, text));
    ras_parse(format("%s", text));
    arena_close(arena);
    return 0;
}
