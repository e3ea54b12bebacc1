/* Prints the manual page, from the decoder's tables and from docs/reference.md on the standard input. */
#include "decoder/cli/command.h"
#include "decoder/diagnosis/verdict.h"

#include <stdio.h>

static const char opening[] =
    ".TH RANKTRACE 1 \"\" \"ranktrace " RANKTRACE_VERSION "\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\nranktrace \\- say why a job on many GPUs hung or died\n"
    ".SH SYNOPSIS\n.B ranktrace\n.I COMMAND\n.RI [ OPTION ...]\\ ...\n.br\n"
    ".B ranktrace\n.RI [ COMMAND ]\n.B \\-\\-help\n.br\n.B ranktrace \\-\\-version\n"
    ".SH DESCRIPTION\n"
    "A preloaded library records each process's NCCL, CUDA and socket calls.\n"
    "ranktrace aligns the ranks, and says what each is stuck in, who is at fault, why, and what to try.\n"
    ".PP\nTracing starts only at launch, with\n.BR \"ranktrace run\" ,\n"
    "which goes inside srun, mpirun or the container.\nFor a job that hangs now and was not traced, use\n"
    ".BR \"ranktrace attach\" .\n";

static const char closing[] =
    ".SH SEE ALSO\nThe whole manual is in\n.IR share/doc/ranktrace ,\nbeside the folder of the program.\n";

/* One line. Outside an example, `this` is set in bold and a Markdown link gives its text. */
static void print_line(const char *text, bool is_example) {
    bool is_bold = false;
    fputs("\\&", stdout);
    for (const char *at = text; *at; at++) {
        const char *link_end = is_example ? NULL : strstr(at, "](");
        if (*at == '`' && !is_example)
            fputs((is_bold = !is_bold) ? "\\fB" : "\\fR", stdout);
        else if (*at == '\\' || *at == '-' || *at == '\'')
            fputs(*at == '\\' ? "\\e" : *at == '-' ? "\\-" : "\\(aq", stdout);
        else if (at == link_end && strchr(at, ')'))
            at = strchr(at, ')');
        else if (*at != '[' || !link_end || strchr(at, ']') != link_end)
            putchar(*at);
    }
    puts(is_bold ? "\\fR" : "");
}

static void print_entry(const char *term, const char *meaning) {
    puts(".TP");
    print_line(term, false);
    print_line(meaning, false);
}

static void print_details(const char *details) {
    bool in_example = false;
    char *rest = format("%s", details);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (starts_with(line, "  ") != in_example)
            puts((in_example = !in_example) ? ".EX" : ".EE");
        if (*line)
            print_line(line, in_example);
        else
            puts(".PP");
    }
    if (in_example)
        puts(".EE");
}

static void print_commands(void) {
    puts(".SH COMMANDS");
    for (size_t i = 0; commands[i]; i++) {
        const struct command *command = commands[i];
        puts(".SS");
        print_line(command_synopsis(command), true);
        print_details(command->details);
        for (const struct command_option *option = command->options; option && option->usage; option++)
            print_entry(format("`%s`", option->usage), option->help);
    }
}

/* The rows of the table under a heading of the reference. A third column is a default. */
static bool print_table(const char *title, const char *reference, const char *heading) {
    const char *section = strstr(reference, format("\n## %s\n", heading));
    const char *rule = section ? strstr(section, "---|\n|") : NULL;
    if (!rule) {
        complain("the reference has no table under '%s'", heading);
        return false;
    }
    printf(".SH %s\n", title);
    char *rest = format("%s", strchr(rule, '\n') + 1);
    for (char *row; (row = strsep(&rest, "\n")) && *row++ == '|';) {
        char *cells[3] = {0};
        for (size_t i = 0; i < COUNT(cells) && row && strchr(row, '|'); i++) {
            const char *cell = strsep(&row, "|");
            cells[i] = format("%.*s", (int)max64((int64_t)strlen(cell) - 2, 0), cell + (*cell == ' '));
        }
        print_entry(cells[0] ?: "", cells[2] ? format("%s (default: %s)", cells[1], cells[2]) : cells[1] ?: "");
    }
    return true;
}

static void print_codes(void) {

    puts(".SH FINDING CODES");
    for (enum code code = 0; code < CODE_COUNT; code++)
        print_entry(format("`%s`", codes[code].name), code_meaning(code));
}

int main(void) {
    char *reference = NULL;
    size_t room = 0;
    fputs(opening, stdout);
    print_commands();
    print_codes();
    bool whole = getdelim(&reference, &room, '\0', stdin) > 0 &&
                 print_table("EXIT STATUS", reference, "Exit codes") &&
                 print_table("ENVIRONMENT", reference, "Variables");
    fputs(closing, stdout);
    free(reference);
    return !whole || fflush(stdout) || ferror(stdout);
}
