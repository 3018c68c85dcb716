/* Keeps each thread's last failure message. */
#include "storage/failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[2048];

int fail(int code, const char *format, ...)
{
    char text[sizeof(message)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    memcpy(message, text, sizeof(message));
    return -code;
}

int fail_errno(const char *format, ...)
{
    int code = errno ? errno : EIO;
    char text[sizeof(message)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return fail(code, "%s: %s", text, strerror(code));
}

const char *failure_message(void)
{
    return message;
}
