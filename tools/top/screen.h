/* The terminal, taken over through ncurses. There is only one. */
#pragma once

#include "tools/top/frame.h"

/* Besides bytes. */
enum screen_key {
    SCREEN_NO_KEY = -1,
    SCREEN_ESCAPE = 27,
    SCREEN_UP = 256,
    SCREEN_DOWN,
    SCREEN_PAGE_UP,
    SCREEN_PAGE_DOWN,
    SCREEN_HOME,
    SCREEN_END,
    SCREEN_BACKSPACE,
    SCREEN_OTHER,  /* such as a change of size */
    SCREEN_CLOSED, /* by a signal, or the terminal is gone */
};

int screen_open(bool has_colour);
void screen_close(void);

/* Sets the frame's width and height. */
void screen_measure(struct frame *frame);
void screen_show(const struct frame *frame);

/* It may give up sooner. */
int screen_await_key(int64_t patience_ns);
