/* collect --shared: a collector that lasts for as long as its channel has members. */
#pragma once

#include <signal.h>

#include "tools/cli/command.h"

/* Returns the exit status: to the caller's process once recording is on, and to the collector's
 * at its end. */
int collect_for_members(const struct arguments *arguments, const sigset_t *signals);
