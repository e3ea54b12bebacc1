#include "decoder/report/figures.h"

#include "decoder/analysis/hosts/run_hosts.h"

char *fine_duration_text(int64_t ns) {
    if (ns < MILLISECOND)
        return ns ? format("%dus", (int)(max64(ns, 0) / 1000)) : format("0");
    if (ns < 10 * MILLISECOND)
        return format("%.1fms", (double)ns / MILLISECOND);
    return ns >= SECOND && ns < 10 * SECOND ? format("%.1fs", (double)ns / SECOND) : duration_text(ns);
}

double in_seconds(int64_t ns) {
    int64_t microseconds = ns / 1000;
    return (double)microseconds / 1e6;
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

struct rank **verdict_suspects(const struct verdict *verdict) {
    return arrlen(verdict->findings) && verdict->findings[0]->severity != SEVERITY_NOTE
               ? verdict->findings[0]->suspects
               : NULL;
}

bool *suspects_by_index(const struct verdict *verdict) {
    bool *is_suspect = allocate(arrlenu(verdict->run->ranks), sizeof *is_suspect);
    struct rank **suspects = verdict_suspects(verdict);
    FOR_EACH (rank, suspects)
        is_suspect[rank->index] = true;
    return is_suspect;
}

static int compare_weights(const void *a, const void *b) {
    const struct merged_row *first = a, *second = b;
    return COMPARE(second->has_suspect, first->has_suspect) ?: COMPARE(arrlen(second->ranks), arrlen(first->ranks)) ?:
           COMPARE(first->ranks[0]->index, second->ranks[0]->index);
}

struct merged_row *rows_by_weight(const struct verdict *verdict) {
    const bool *is_suspect = suspects_by_index(verdict);
    struct merged_row *merged = report_merge_rows(verdict), *rows = NULL;
    FOR_EACH_PTR (row, merged) { /* a suspect may do just what the others do */
        struct merged_row parts[] = {{NULL, row->text, row->place}, {NULL, row->text, row->place, true}};
        FOR_EACH (rank, row->ranks)
            arrput(parts[is_suspect[rank->index]].ranks, rank);
        for (size_t i = 0; i < COUNT(parts); i++)
            if (parts[i].ranks)
                arrput(rows, parts[i]);
    }
    SORT(rows, compare_weights);
    return rows;
}

char **verdict_lines(const struct verdict *verdict) {
    char *text = NULL, **lines = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&text, &size);
    if (!memory)
        return NULL;
    report_text(memory, verdict, NULL);
    fclose(memory);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && rest;)
        arrput(lines, format("%s", line));
    free(text);
    return lines;
}

struct host_contrasts host_contrasts(const struct run *run) {
    struct profile *hosts = run_hosts(run), *first = NULL, *second = NULL;
    if (arrlen(hosts) != 2)
        return (struct host_contrasts){arrlenu(hosts), "most hosts", "the others", odd_hosts(hosts, 0)};
    const char **uncompared = NULL;
    arrput(first, hosts[0]);
    arrput(second, hosts[1]);
    return (struct host_contrasts){2, hosts[0].name, hosts[1].name,
                                   compare_hosts(first, second, 0, &uncompared)};
}
