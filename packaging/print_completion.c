/* Prints the bash completion: what the decoder's tables hold, and then the script on the standard input. */
#include "decoder/cli/command.h"
#include "decoder/diagnosis/verdict.h"

#include <stdio.h>

static void print_options(const struct command *command) {
    printf("    %s) options='", command->name);
    for (const struct command_option *option = command->options; option && option->usage; option++)
        printf("--%s ", option_names(option).name);
    printf("--help' values=(");
    for (const struct command_option *option = command->options; option && option->usage; option++) {
        struct option_names names = option_names(option);
        if (*names.value)
            printf(" [--%s]=%s", names.name, shell_word(names.value));
        if (*names.value && *names.letter)
            printf(" [-%s]=%s", names.letter, shell_word(names.value));
    }
    printf(" ) operands=%s ;;\n", shell_word(command->takes_program ? "COMMAND" : command->operands));
}

int main(void) {

    printf("# Completion for ranktrace " RANKTRACE_VERSION ".\n\n_ranktrace_describe() {\n    commands='");
    for (size_t i = 0; commands[i]; i++)
        printf(" %s", commands[i]->name);
    printf("'\n    codes='");
    for (enum code code = 0; code < CODE_COUNT; code++)
        printf(" %s", codes[code].name);
    printf("'\n    case $1 in\n");
    for (size_t i = 0; commands[i]; i++)
        print_options(commands[i]);
    printf("    esac\n}\n\n");
    for (int byte; (byte = getchar()) != EOF;)
        putchar(byte);
    return fflush(stdout) || ferror(stdout);
}
