/* The remote_view command. */
#include "tools/cli/command.h"

int command_remote_view(struct arguments *arguments)
{
    return usage_error(arguments->command, "this is not built yet");
}
