/* Carries the cause of a failure up to the command line, which alone prints it. */
#pragma once

/* Sets the calling thread's message, and returns -code. The arguments may include the old one. */
int fail(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same, with errno as the code and its text after the message. */
int fail_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));

const char *failure_message(void);
