#include "decoder/base/terminal.h"

#include "common/clock.h"
#include "decoder/base/text.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define FIRST_PROGRESS (SECOND / 2)
#define NEXT_PROGRESS (SECOND / 10)

static struct {
    bool enabled, shown;
    int64_t due_ns; /* 0 between two pieces of work */
} meter;

bool terminal_is_smart(FILE *out) {
    return isatty(fileno(out)) && !equal(getenv("TERM"), "dumb");
}

struct terminal_size terminal_size(FILE *out) {
    struct winsize size = {0};
    ioctl(fileno(out), TIOCGWINSZ, &size);
    return (struct terminal_size){size.ws_row ?: 24, size.ws_col ?: 80};
}

const char *styled(FILE *out, enum style style, const char *text) {
    static const char *const codes[] = {[STYLE_STRONG] = "1",
                                        [STYLE_FAINT] = "2",
                                        [STYLE_BAD] = "1;31",
                                        [STYLE_WARNING] = "1;33",
                                        [STYLE_GOOD] = "1;32"};
    const char *refused = getenv("NO_COLOR");
    if (style == STYLE_PLAIN || !*text || (refused && *refused) || !terminal_is_smart(out))
        return text;
    return format("\033[%sm%s\033[0m", codes[style], text);
}

void progress_enable(bool enabled) {
    meter.enabled = enabled && terminal_is_smart(stderr);
}

void progress(const char *what, size_t done, size_t total) {
    if (!meter.enabled)
        return;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    if (done >= total) {
        if (meter.shown)
            fputs("\r\033[K", stderr);
        meter.shown = false;
        meter.due_ns = 0;
    } else if (!meter.due_ns) {
        meter.due_ns = now + FIRST_PROGRESS;
    } else if (now >= meter.due_ns) {
        fprintf(stderr, "\r%s: %zu of %zu\033[K", what, done, total);
        meter.shown = true;
        meter.due_ns = now + NEXT_PROGRESS;
    }
}
