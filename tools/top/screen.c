/* ncurses is loaded at run time, so that only `top` needs it. */
#include "tools/top/screen.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "tools/dynamic/library.h"

#define LIBRARY "libncursesw.so.6"

enum {
    ESCAPE_DELAY_MS = 50
};

/* clang-format off */
#define SYMBOLS(X) \
    X(newterm) X(endwin) X(stdscr) X(cbreak) X(noecho) X(keypad) X(nodelay) X(curs_set) \
    X(set_escdelay) X(has_colors) X(start_color) X(use_default_colors) X(init_pair) X(getmaxx) \
    X(getmaxy) X(werase) X(wmove) X(wattrset) X(waddnstr) X(wrefresh) X(wgetch) X(clearok)
/* clang-format on */

#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */

static struct {
    SYMBOLS(DECLARE)
} curses;

static const struct {
    attr_t attributes;
    short colour; /* -1 is the terminal's own */
} styles[STYLES] = {
    [STYLE_PLAIN] = {A_NORMAL, -1},
    [STYLE_BOLD] = {A_BOLD, -1},
    [STYLE_FAINT] = {A_DIM, -1},
    [STYLE_HEADING] = {A_REVERSE, COLOR_CYAN},
    [STYLE_GOOD] = {A_NORMAL, COLOR_GREEN},
    [STYLE_WARNING] = {A_BOLD, COLOR_YELLOW},
    [STYLE_ALARM] = {A_BOLD, COLOR_RED},
    [STYLE_TREND] = {A_NORMAL, COLOR_CYAN},
};

static const int keys[][2] = {
    {ERR, SCREEN_NO_KEY},
    {KEY_UP, SCREEN_UP},
    {KEY_DOWN, SCREEN_DOWN},
    {KEY_PPAGE, SCREEN_PAGE_UP},
    {KEY_NPAGE, SCREEN_PAGE_DOWN},
    {KEY_HOME, SCREEN_HOME},
    {KEY_END, SCREEN_END},
    {KEY_BACKSPACE, SCREEN_BACKSPACE},
    {0x7f, SCREEN_BACKSPACE},
    {'\b', SCREEN_BACKSPACE},
    {KEY_ENTER, '\n'},
};

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

static volatile sig_atomic_t is_told_to_end;
static bool is_coloured;

static int load_library(void)
{
#define SYMBOL(name) {#name, &curses.name},
    static const struct library_symbol symbols[] = {SYMBOLS(SYMBOL)};

    if (library_load(LIBRARY, symbols, COUNT_OF(symbols)) == 0)
        return 0;
    return fail(
        ENOENT,
        "top needs ncurses: %s; on Debian or Ubuntu: apt install libncursesw6; or use --once",
        failure_message());
}

static void note_signal(int number)
{
    is_told_to_end = number;
}

int screen_open(bool has_colour)
{
    int error = load_library();

    if (error)
        return error;
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaction(ending_signals[i], &(struct sigaction){.sa_handler = note_signal}, NULL);
    /* Exported by accident, as they often are, these would pin the size. */
    unsetenv("LINES");
    unsetenv("COLUMNS");
    if (!curses.newterm(NULL, stdout, stdin))
        return fail(
            ENOENT,
            "ncurses does not know the terminal '%s'; set TERM=xterm-256color, or use --once",
            getenv("TERM"));
    curses.cbreak();
    curses.noecho();
    curses.curs_set(0);
    curses.set_escdelay(ESCAPE_DELAY_MS);
    curses.keypad(*curses.stdscr, true);
    curses.nodelay(*curses.stdscr, true);
    is_coloured = has_colour && curses.has_colors() && curses.start_color() == OK &&
                  curses.use_default_colors() == OK;
    for (int i = STYLE_PLAIN; is_coloured && i < STYLES; i++)
        curses.init_pair((short)i, styles[i].colour, -1);
    return 0;
}

void screen_close(void)
{
    curses.endwin();
}

void screen_measure(struct frame *frame)
{
    frame->width = (size_t)curses.getmaxx(*curses.stdscr);
    frame->height = (size_t)curses.getmaxy(*curses.stdscr);
}

void screen_show(const struct frame *frame)
{
    WINDOW *window = *curses.stdscr;
    const unsigned char *text = (const unsigned char *)frame->text.at;
    int line = 0;

    curses.werase(window);
    for (size_t at = 0, end; at < frame->text.count; at = end) {
        for (end = at + 1; end < frame->text.count && text[end] >= ' ';)
            end++;
        if (text[at] == '\n') {
            curses.wmove(window, ++line, 0);
            continue;
        }
        curses.wattrset(window, (int)(styles[text[at]].attributes |
                                      NCURSES_BITS(is_coloured ? text[at] : 0, 0)));
        curses.waddnstr(window, frame->text.at + at + 1, (int)(end - at - 1));
    }
    curses.wrefresh(window);
}

static int take_key(void)
{
    int key = curses.wgetch(*curses.stdscr);

    if (key == ('L' & 0x1f))
        curses.clearok(*curses.stdscr, true);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (key == keys[i][0])
            return keys[i][1];
    }
    return key > 0xff ? SCREEN_OTHER : key;
}

/* Signals are held back from the last look for them until the wait, so that none is slept on. */
int screen_await_key(int64_t patience_ns)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    sigset_t held, usual;
    int key;

    sigemptyset(&held);
    sigaddset(&held, SIGWINCH);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaddset(&held, ending_signals[i]);
    sigprocmask(SIG_BLOCK, &held, &usual);
    key = take_key();
    if (key == SCREEN_NO_KEY && !is_told_to_end && patience_ns > 0)
        ppoll(&input, 1, &(struct timespec){patience_ns / HT_SECOND, patience_ns % HT_SECOND},
              &usual);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    if (is_told_to_end || input.revents & (POLLHUP | POLLERR | POLLNVAL))
        return SCREEN_CLOSED;
    return key == SCREEN_NO_KEY ? take_key() : key;
}
