#include "decoder/base/text.h"

#include "common/clock.h"

#include <signal.h>

static void append_list(char **text, const char *pattern, va_list values) {
    char short_text[256];
    va_list again;
    va_copy(again, values);
    int measured = vsnprintf(short_text, sizeof short_text, pattern, again);
    va_end(again);
    size_t old = *text ? strlen(*text) : 0, added = measured > 0 ? measured : 0;
    *text = reallocate(*text, old + added + 1);
    if (added < sizeof short_text)
        memcpy(*text + old, short_text, added);
    else
        vsnprintf(*text + old, added + 1, pattern, values);
    (*text)[old + added] = 0;
}

char *format_list(const char *pattern, va_list values) {
    char *text = NULL;
    append_list(&text, pattern, values);
    return text;
}

char *format(const char *pattern, ...) {
    va_list values;
    va_start(values, pattern);
    char *text = format_list(pattern, values);
    va_end(values);
    return text;
}

void append(char **text, const char *pattern, ...) {
    va_list values;
    va_start(values, pattern);
    append_list(text, pattern, values);
    va_end(values);
}

char *joined(const char *const *texts, const char *separator) {
    char *all = NULL;
    FOR_EACH_PTR (text, texts)
        append(&all, "%s%s", all ? separator : "", *text);
    return all;
}

/* The length of the character at `at` if it is well formed and harmless, else 0. */
static size_t harmless_length(const unsigned char *at) {
    static const uint32_t smallest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    if (*at < 0x80)
        return *at >= ' ' && *at != 0x7f;
    if (*at < 0xc0 || *at >= 0xf8)
        return 0;
    size_t length = 2 + (*at >= 0xe0) + (*at >= 0xf0);
    uint32_t code = *at & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    bool steers = code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
                  (code >= 0x2066 && code <= 0x2069);
    bool valid = code >= smallest[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    return valid && !steers ? length : 0;
}

char *printable(const char *text) {
    char *shown = allocate(strlen(text) + 1, 4), *out = shown;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = harmless_length(at);
        if (length)
            out = mempcpy(out, at, length);
        else
            out += sprintf(out, "\\x%02x", *at);
        at += length ?: 1;
    }
    return reallocate(shown, out - shown + 1);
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

char *shell_word(const char *text) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@%";
    if (*text && !text[strspn(text, plain)])
        return format("%s", text);
    char *word = format("'");
    for (; *text; text++)
        append(&word, *text == '\'' ? "'\\''" : "%c", *text);
    append(&word, "'");
    return word;
}

char *duration_text(int64_t ns) {
    long long seconds = max64(ns, 0) / SECOND;
    if (seconds < 1)
        return format("%lldms", (long long)(max64(ns, 0) / MILLISECOND));
    if (seconds < 120)
        return format("%llds", seconds);
    return seconds < 3600 ? format("%lldm", seconds / 60)
                          : format("%lldh%02lldm", seconds / 3600, seconds / 60 % 60);
}

char *fine_duration_text(int64_t ns) {
    if (ns < MILLISECOND)
        return ns ? format("%dus", (int)(max64(ns, 0) / 1000)) : format("0");
    if (ns < 10 * MILLISECOND)
        return format("%.1fms", (double)ns / MILLISECOND);
    return ns >= SECOND && ns < 10 * SECOND ? format("%.1fs", (double)ns / SECOND) : duration_text(ns);
}

char *bytes_text(double bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < COUNT(units); unit++)
        bytes /= 1024;
    return format(bytes < 10 && bytes > 0 && bytes != (int)bytes ? "%.1f %s" : "%.0f %s", bytes, units[unit]);
}

char *signal_text(int64_t number) {
#define NAME(signal) [signal] = #signal
    static const char *const names[] = {
        NAME(SIGHUP),  NAME(SIGINT),  NAME(SIGQUIT), NAME(SIGILL),  NAME(SIGTRAP), NAME(SIGABRT),
        NAME(SIGBUS),  NAME(SIGFPE),  NAME(SIGKILL), NAME(SIGUSR1), NAME(SIGSEGV), NAME(SIGUSR2),
        NAME(SIGPIPE), NAME(SIGALRM), NAME(SIGTERM), NAME(SIGCONT), NAME(SIGSTOP), NAME(SIGTSTP),
        NAME(SIGXCPU), NAME(SIGXFSZ), NAME(SIGSYS)};
#undef NAME
    return (uint64_t)number < COUNT(names) && names[number] ? format("%s", names[number])
                                                            : format("signal %lld", (long long)number);
}

static int compare_numbers(const void *a, const void *b) {
    return COMPARE(*(const int *)a, *(const int *)b);
}

void sort_unique(int *numbers) {
    size_t kept = 0;
    SORT(numbers, compare_numbers);
    FOR_EACH (number, numbers)
        if (!kept || numbers[kept - 1] != number)
            numbers[kept++] = number;
    if (numbers)
        stbds_header(numbers)->length = kept;
}

char *ranges_text(int *numbers, size_t most) {
    char *text = format("%s", "");
    sort_unique(numbers);
    for (size_t first = 0, last, ranges = 0; first < arrlenu(numbers); first = last + 1) {
        if (ranges++ == most) {
            append(&text, ",...");
            break;
        }
        for (last = first; last + 1 < arrlenu(numbers) && numbers[last + 1] == numbers[last] + 1;)
            last++;
        append(&text, "%s%d", first ? "," : "", numbers[first]);
        if (last > first)
            append(&text, "-%d", numbers[last]);
    }
    return text;
}

const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}
