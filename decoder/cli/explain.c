/* `ranktrace explain`: what a finding's code means. */
#include "decoder/cli/command.h"
#include "decoder/rules/codes.h"

static int explain_code(int count, char **operands) {
    if (count > 1)
        usage_error("give one code");
    for (enum code code = 0; code < CODE_COUNT; code++) {
        const char *name = codes[code].name;
        if (!count) {
            printf("%-22s%s\n", name, code_meaning(code));
        } else if (equal(operands[0], name) || equal(operands[0], format("[%s]", name))) {
            puts(code_page(code));
            return STATUS_FINE;
        }
    }
    if (count)
        die("there is no code '%s'; `ranktrace explain` lists them", operands[0]);
    return STATUS_FINE;
}

const struct command explain_command = {.name = "explain",
                                        .operands = "[CODE]",
                                        .summary = "Say what a finding's code means, and its usual causes",
                                        .details = "Explains a code from a verdict, or lists them all.\n\n"
                                                   "  ranktrace explain rank-absent",
                                        .run = explain_code};
