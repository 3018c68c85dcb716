/* The merge command. */
#include "tools/cli/command.h"

int command_merge(struct arguments *arguments)
{
    return usage_error(arguments->command, "this is not built yet");
}
