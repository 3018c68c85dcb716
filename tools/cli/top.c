/* The top command: reads the trace at intervals, and obeys keys in between. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "tools/cli/command.h"
#include "tools/cli/console.h"
#include "tools/top/layout.h"
#include "tools/top/screen.h"

#define DEFAULT_INTERVAL_NS HT_SECOND
#define INTERVAL_MIN_NS (10 * HT_MS)
#define WINDOW_MIN_NS (100 * HT_MS)
#define WINDOW_MAX_NS (HT_SECOND * 7 * 86400)

enum {
    FILTER_MAX_BYTES = 200
};

/* The first is the default, and a key steps through them. */
static const int64_t windows_ns[] = {10 * HT_SECOND, 60 * HT_SECOND, 300 * HT_SECOND};

struct top {
    struct monitor monitor;
    struct outlook outlook;
    struct frame frame;
    const char *by;
    int64_t next_reading_ns;
};

static void edit_filter(struct outlook *outlook, int key)
{
    struct buffer *filter = &outlook->filter;

    if (key == SCREEN_BACKSPACE) {
        while (filter->count && (filter->at[filter->count - 1] & 0xc0) == 0x80)
            filter->count--;
        filter->count -= filter->count > 0;
    } else if (key >= ' ' && key <= 0xff && filter->count < FILTER_MAX_BYTES) {
        buffer_add_byte(filter, (char)key);
    } else if (key == SCREEN_ESCAPE) {
        filter->count = 0;
    }
    outlook->is_typing = key != '\n' && key != SCREEN_ESCAPE;
}

static void scroll(struct top *top, int key)
{
    size_t *scroll = &top->outlook.scroll;
    size_t step = key == SCREEN_UP || key == SCREEN_DOWN    ? 1
                  : key == SCREEN_HOME || key == SCREEN_END ? SIZE_MAX / 2
                                                            : (top->frame.height + 1) / 2;

    if (key == SCREEN_DOWN || key == SCREEN_PAGE_DOWN || key == SCREEN_END)
        *scroll += step;
    else
        *scroll -= step < *scroll ? step : *scroll;
}

static int64_t next_window_ns(int64_t window_ns)
{
    for (size_t i = 0; i < COUNT_OF(windows_ns); i++) {
        if (windows_ns[i] > window_ns)
            return windows_ns[i];
    }
    return windows_ns[0];
}

/* The figures so far were gathered under other options. */
static void start_over(struct top *top)
{
    monitor_free(&top->monitor);
    top->outlook.is_paused = false;
    top->next_reading_ns = 0;
}

static void zoom(struct outlook *outlook, int panel)
{
    outlook->panel = outlook->panel == (enum panel)panel ? PANELS : (enum panel)panel;
    outlook->scroll = 0;
}

static void obey(struct top *top, int key)
{
    struct outlook *outlook = &top->outlook;

    if (outlook->is_typing || (key == SCREEN_ESCAPE && outlook->filter.count)) {
        edit_filter(outlook, key);
    } else if (key >= '1' && key < '1' + PANELS) {
        zoom(outlook, key - '1');
    } else if (key == '0' || key == SCREEN_ESCAPE) {
        zoom(outlook, PANELS);
    } else if (key == '\t') {
        zoom(outlook, (int)(outlook->panel + 1) % (PANELS + 1));
    } else if (key >= SCREEN_UP && key <= SCREEN_END) {
        scroll(top, key);
    } else if (key == '/') {
        outlook->is_typing = true;
    } else if (key == 's') {
        outlook->sorting = (outlook->sorting + 1) % SORTINGS;
    } else if (key == ' ') {
        outlook->is_paused = !outlook->is_paused;
        top->next_reading_ns = 0;
    } else if (key == 'p') {
        top->monitor.options.by = top->monitor.options.by ? NULL : top->by;
        start_over(top);
    } else if (key == 'w') {
        top->monitor.window_ns = next_window_ns(top->monitor.window_ns);
        start_over(top);
    }
}

static void draw(struct top *top)
{
    screen_measure(&top->frame);
    layout_draw(&top->monitor, &top->outlook, &top->frame);
    screen_show(&top->frame);
}

/* A reading that fails says why on the screen, and is tried again. It rests at least as long as it
 * has worked, so that it never takes a whole core from what it watches. */
static void read_if_due(struct top *top, int64_t interval_ns)
{
    int64_t start_ns = ht_clock_ns(CLOCK_MONOTONIC);
    int64_t spent_ns;

    if (top->outlook.is_paused || start_ns < top->next_reading_ns)
        return;
    monitor_update(&top->monitor);
    spent_ns = ht_clock_ns(CLOCK_MONOTONIC) - start_ns;
    top->next_reading_ns = start_ns + (interval_ns > 2 * spent_ns ? interval_ns : 2 * spent_ns);
}

static int watch(struct top *top, int64_t interval_ns, bool has_colour)
{
    int error = screen_open(has_colour);

    if (error)
        return error;
    draw(top);
    for (int key = SCREEN_NO_KEY; key != SCREEN_CLOSED && (key != 'q' || top->outlook.is_typing);) {
        obey(top, key);
        read_if_due(top, interval_ns);
        draw(top);
        key = screen_await_key(top->outlook.is_paused
                                   ? interval_ns
                                   : top->next_reading_ns - ht_clock_ns(CLOCK_MONOTONIC));
    }
    screen_close();
    return 0;
}

static int print_once(struct top *top, struct output *output)
{
    int error = monitor_update(&top->monitor);

    if (error)
        return error;
    top->frame.width = output->width;
    top->frame.height = SIZE_MAX;
    layout_draw(&top->monitor, &top->outlook, &top->frame);
    frame_add_as_plain(&output->pending, &top->frame);
    return 0;
}

/* One that is missing or empty may be about to be written. */
static int check_path(const char *path, bool can_wait)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return can_wait && errno == ENOENT ? 0 : fail_errno("%s", path);
    if (access(path, R_OK) < 0)
        return fail_errno("%s", path);
    if (is_database_file(path) || (can_wait && S_ISREG(status.st_mode) && !status.st_size))
        return 0;
    return fail(EINVAL, "%s: not a trace; `hoptrace import` makes one of JSON Lines", path);
}

static bool can_watch(const struct output *output)
{
    const char *terminal = getenv("TERM");

    return output->is_terminal && isatty(STDIN_FILENO) && terminal && *terminal &&
           strcmp(terminal, "dumb") != 0;
}

int command_top(struct arguments *arguments)
{
    int64_t interval_ns = arguments->interval_ns ? arguments->interval_ns : DEFAULT_INTERVAL_NS;
    int64_t window_ns = arguments->window_ns ? arguments->window_ns : windows_ns[0];
    struct top top = {.monitor = {.path = arguments->operands[0],
                                  .options = arguments->view,
                                  .window_ns = window_ns},
                      .outlook.panel = PANELS,
                      .by = arguments->view.by ? arguments->view.by : "pid"};
    struct output output;
    bool is_watching;
    int error, close_error;

    if (arguments->operand_count != 1)
        return usage_error(arguments->command, "give one trace");
    if (interval_ns < INTERVAL_MIN_NS)
        return usage_error(arguments->command, "--interval must be at least 10ms");
    if (window_ns < WINDOW_MIN_NS || window_ns > WINDOW_MAX_NS)
        return usage_error(arguments->command, "--window must be from 100ms to 7d");
    output_open(&output, NULL, FORMAT_TABLE);
    top.frame.has_unicode = output.has_unicode;
    is_watching = !arguments->is_once && can_watch(&output);
    error = check_path(top.monitor.path, is_watching);
    if (!error)
        error =
            is_watching ? watch(&top, interval_ns, output.has_colour) : print_once(&top, &output);
    close_error = output_close(&output, !error);
    monitor_free(&top.monitor);
    buffer_free(&top.outlook.filter);
    buffer_free(&top.frame.text);
    return console_outcome(error ? error : close_error);
}
