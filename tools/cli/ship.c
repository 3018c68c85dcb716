/* The ship command. */
#include "tools/cli/command.h"

int command_ship(struct arguments *arguments)
{
    return usage_error(arguments->command, "this is not built yet");
}
