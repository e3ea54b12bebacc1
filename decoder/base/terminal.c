#include "decoder/base/terminal.h"

#include "decoder/base/text.h"

#include <sys/ioctl.h>
#include <unistd.h>

bool terminal_is_smart(FILE *out) {
    return isatty(fileno(out)) && !equal(getenv("TERM"), "dumb");
}

struct terminal_size terminal_size(FILE *out) {
    struct winsize size = {0};
    ioctl(fileno(out), TIOCGWINSZ, &size);
    return (struct terminal_size){.rows = size.ws_row ?: 24, .columns = size.ws_col ?: 80};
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
