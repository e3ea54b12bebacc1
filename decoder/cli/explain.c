#include "decoder/cli/command.h"
#include "decoder/rules/verdict.h"

#include <stdio.h>

static int explain_code(int count, char **operands) {
    if (count > 1)
        return usage_error("give one code");
    const struct code **all = all_codes();
    FOR_EACH (code, all)
        if (!count)
            printf("%-22s%s\n", code->name, code->meaning);
        else if (equal(operands[0], code->name) || equal(operands[0], format("[%s]", code->name)))
            return printf("%s: %s\n\n%s\n", code->name, code->meaning, code->page), STATUS_FINE;
    if (count)
        complain("there is no code '%s'; `ranktrace explain` lists them", operands[0]);
    return count ? STATUS_USAGE : STATUS_FINE;
}

const struct command explain_command = {.name = "explain",
                                        .operands = "[CODE]",
                                        .summary = "Say what a finding's code means, and its usual causes",
                                        .details = "Explains a code from a verdict, or lists them all.\n\n"
                                                   "  ranktrace explain rank-absent",
                                        .run = explain_code};
