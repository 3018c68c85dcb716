/* The diff command. */
#include "tools/cli/command.h"

int command_diff(struct arguments *arguments)
{
    return usage_error(arguments->command, "this is not built yet");
}
