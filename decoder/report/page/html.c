#include "decoder/report/page/html.h"

char *html(const char *text) {
    static const char *const entities[] = {
        ['<'] = "&lt;", ['>'] = "&gt;", ['&'] = "&amp;", ['"'] = "&quot;", ['\''] = "&#39;"};
    const unsigned char *shown = (const unsigned char *)printable(text);
    char *escaped = allocate(strlen((const char *)shown) + 1, strlen("&quot;")), *end = escaped;
    for (; *shown; shown++)
        if (*shown < COUNT(entities) && entities[*shown])
            end = stpcpy(end, entities[*shown]);
        else
            *end++ = (char)*shown;
    return escaped;
}

const char *row_class(const struct page *page, size_t row) {
    static const char *const groups[] = {"group0", "group1", "group2", "group3", "group4"};
    if (page->rows[row].has_suspect)
        return "suspect";
    size_t before = 0;
    while (before < row && before < COUNT(groups) && !page->rows[row - before - 1].has_suspect)
        before++;
    return before < COUNT(groups) ? groups[before] : "rest";
}
