/* Standard error: messages, and a progress line when it is a terminal. */
#pragma once

#include "storage/entry.h"

enum {
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

extern const struct progress console_progress;

/* Each prints one line, safe for a terminal, and may be called from any thread. */
void console_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
void console_warn(const char *message);
void console_notice(const char *message);

/* Prints the failure, if error is one, and returns the exit status for it. */
int console_outcome(int error);

/* Clears the progress line, and keeps it away while results go to the same terminal. */
void console_end_progress(void);
