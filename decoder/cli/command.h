/* Commands and their options. A command is one file that ends with REGISTER(commands, its_struct). */
#pragma once

#include "decoder/cli/messages.h"
#include "decoder/job/model.h"

struct command_option {
    const char *name;  /* without the dashes */
    char letter;       /* or 0 */
    const char *value; /* its name in the help, or NULL for a flag */
    const char *help;
    const char **given; /* set to the value, or to "" for a flag */
};

struct command {
    const char *name, *operands, *summary;
    const char *details;                    /* what it does; then examples, indented by two spaces */
    const struct command_option *options;   /* ends with {0}; may be NULL */
    int (*run)(int count, char **operands); /* operands[count] is NULL */
    int order;                              /* in the list of commands */
    bool takes_program;                     /* options end at the first operand */
};

int command_main(int count, char **words);

/* stb_ds arrays, in the order in which they are listed. */
const struct command **all_commands(void);
const struct code **all_codes(void);

/* "ranktrace NAME [OPTION...] OPERANDS" */
char *command_synopsis(const struct command *command);

/* "-o, --output FILE" */
char *option_synopsis(const struct command_option *option);

/* Complains, points to the running command's help, and returns STATUS_USAGE. */
int usage_error(const char *message);

/* Parses an option's value in seconds. Complains if it is none. */
bool seconds_option(const char *name, const char *value, int64_t *ns);

/* Catalogues PATH operands; with none, the default folder. Complains about what is unusable, and is false
 * if a path does not exist or there is no trace. */
bool open_traces(struct catalog *catalog, int count, char **paths);

/* The run with this id, or the newest if `id` is NULL. NULL after a complaint. */
const struct run *choose_run(const struct model *model, const char *id);

/* The path of libranktrace.so, or NULL after a complaint. */
const char *library_path(void);
