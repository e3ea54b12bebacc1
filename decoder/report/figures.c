#include "decoder/report/figures.h"

char *fine_duration_text(int64_t ns) {
    if (ns < MILLISECOND)
        return ns ? format("%dus", (int)(greatest(ns, 0) / 1000)) : format("0");
    if (ns < 10 * MILLISECOND)
        return format("%.1fms", (double)ns / MILLISECOND);
    return ns >= SECOND && ns < 10 * SECOND ? format("%.1fs", (double)ns / SECOND) : duration_text(ns);
}

const char *op_name(const struct op *op) {
    return op->flags & OP_IS_BARRIER ? "barrier" : operation_name(op->operation);
}

char *clipped(const char *text, size_t most) {
    char *shown = printable(text), *cut = shown;
    size_t characters = 0;
    for (char *at = shown; *at; at++) {
        if ((*at & 0xc0) == 0x80)
            continue;
        if (characters + 3 <= most)
            cut = at;
        if (++characters > most)
            return format("%.*s...", (int)(cut - shown), shown);
    }
    return shown;
}
