/* Manual pages and shell completions, from the commands' tables. */
#pragma once

#include "base/writer.h"
#include "cli/command.h"

/* perfglass(1) for NULL. */
void manual_write(struct writer *out, const struct command *command);
void completion_write_bash(struct writer *out);
void completion_write_zsh(struct writer *out);
