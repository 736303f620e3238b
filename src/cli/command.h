/* A command is a table: its options, its words, and one function. The same table yields the
 * parser, the help, the manual page and the shell completions. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

enum option_kind {
    OPTION_FLAG,         /* bool */
    OPTION_TEXT,         /* const char * */
    OPTION_SELECTION,    /* as OPTION_TEXT; a second would be taken to add to it, so is refused */
    OPTION_PATH,         /* const char *; completes as a file name */
    OPTION_TEXTS,        /* text_list; repeatable */
    OPTION_INTEGER,      /* int64_t, from `minimum` to `maximum` (0 is no maximum) */
    OPTION_BYTES,        /* as OPTION_INTEGER, and may end in K or M */
    OPTION_REAL,         /* double, not negative */
    OPTION_DURATION,     /* int64_t nanoseconds */
    OPTION_MILLISECONDS, /* int64_t nanoseconds, typed as milliseconds or with a unit */
    OPTION_CHOICE,       /* int: the index in `argument`, which reads "one|two|three" */
};

typedef VECTOR(const char *) text_list;

struct option_spec {
    const char *name; /* the long name */
    char letter;      /* or 0 */
    enum option_kind kind;
    size_t offset;        /* of the field, within the group's struct */
    const char *argument; /* "FILE"; NULL for a flag */
    const char *help;     /* NULL hides the option */
    int64_t minimum, maximum;
};

struct option_group {
    const char *title;
    const struct option_spec *options; /* ends with a NULL name */
    size_t offset;                     /* of the group's struct, within the command's settings */
};

struct agent;

struct invocation {
    text_list files;
    char **launch;   /* what follows `--` for a command that collects, ending in NULL; or NULL */
    char **argv;     /* all that was typed, from the command's name on */
    int exit_status; /* used when run() succeeds */
    struct agent *agent; /* set where this runs on behalf of --host */
};

struct command {
    const char *name;
    const char *summary;               /* one line */
    const char *usage;                 /* forms, one a line, each without "perfglass NAME " */
    const char *description;           /* paragraphs, with a newline between them */
    const char *examples;              /* whole commands, one a line */
    const struct option_group *groups; /* ends with a NULL title */
    bool collects;
    const void *defaults; /* the settings before any option applies */
    size_t settings_size;
    struct error *(*run)(void *settings, struct invocation *invocation);
};

/* Ends with NULL. */
extern const struct command *const commands[];

/* Parses `argv`, whose first word is the command's name, and runs it or prints its help. */
MUST_CHECK struct error *command_run(const struct command *command, char **argv, int *exit_status);

/* As command_run(), on behalf of another machine: see cli/agent.h. */
MUST_CHECK struct error *command_run_for(const struct command *command, char **argv,
                                         struct agent *agent, int *exit_status);
/* NULL if there is none. */
const struct command *command_find(const char *name);

/* NULL if the command has no option of that name. */
const struct option_spec *command_option(const struct command *command, const char *name);
/* The field of `settings` that the option sets; NULL likewise. */
void *command_field(const struct command *command, void *settings, const char *name);
/* The index of `word` in "one|two|three", or -1. */
int choice_index(const char *choices, const char *word);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define COMMAND_EACH_OPTION(group, option, command)                                   \
    for (const struct option_group *group = (command)->groups; group->title; group++) \
        for (const struct option_spec *option = group->options; option->name; option++)
// NOLINTEND(bugprone-macro-parentheses)
