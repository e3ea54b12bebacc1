/* Prints the bash completion: what the decoder's tables hold, and then the script on the standard input. */
#include "decoder/cli/command.h"
#include "decoder/rules/verdict.h"

#include <stdio.h>

static void print_options(const struct command *command) {
    printf("    %s) options='", command->name);
    for (const struct command_option *option = command->options; option && option->name; option++)
        printf("--%s ", option->name);
    printf("--help' values=(");
    for (const struct command_option *option = command->options; option && option->name; option++) {
        if (option->value)
            printf(" [--%s]=%s", option->name, shell_word(option->value));
        if (option->value && option->letter)
            printf(" [-%c]=%s", option->letter, shell_word(option->value));
    }
    printf(" ) operands=%s ;;\n", shell_word(command->takes_program ? "COMMAND" : command->operands));
}

int main(void) {
    const struct command **commands = all_commands();
    const struct code **codes = all_codes();
    printf("# Completion for ranktrace " RANKTRACE_VERSION ".\n\n_ranktrace_describe() {\n    commands='");
    FOR_EACH (command, commands)
        printf(" %s", command->name);
    printf("'\n    codes='");
    FOR_EACH (code, codes)
        printf(" %s", code->name);
    printf("'\n    case $1 in\n");
    FOR_EACH (command, commands)
        print_options(command);
    printf("    esac\n}\n\n");
    for (int byte; (byte = getchar()) != EOF;)
        putchar(byte);
    return fflush(stdout) || ferror(stdout);
}
