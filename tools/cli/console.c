/* The only code that prints anything but results. */
#include "tools/cli/console.h"

#include <pthread.h>
#include <stdarg.h>
#include <unistd.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "tools/render/output.h"

/* Short work shows no progress at all. */
#define PROGRESS_DELAY_NS (300 * HT_MS)
#define PROGRESS_STEP_NS (100 * HT_MS)

static struct {
    pthread_mutex_t mutex;
    int64_t next_draw_ns;
    bool is_shown;
    bool has_ended;
} line = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void clear(void)
{
    if (line.is_shown)
        fputs("\r\033[K", stderr);
    line.is_shown = false;
}

static void draw(const char *task, uint64_t done, uint64_t total)
{
    int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC);

    pthread_mutex_lock(&line.mutex);
    if (!line.next_draw_ns)
        line.next_draw_ns = isatty(STDERR_FILENO) ? now_ns + PROGRESS_DELAY_NS : INT64_MAX;
    if (now_ns >= line.next_draw_ns && !line.has_ended) {
        line.next_draw_ns = now_ns + PROGRESS_STEP_NS;
        line.is_shown = true;
        if (total && done <= total)
            fprintf(stderr, "\rhoptrace: %s: %.0f%%\033[K", task,
                    100.0 * (double)done / (double)total);
        else
            fprintf(stderr, "\rhoptrace: %s...\033[K", task);
    }
    pthread_mutex_unlock(&line.mutex);
}

const struct progress console_progress = {draw};

void console_end_progress(void)
{
    pthread_mutex_lock(&line.mutex);
    clear();
    line.has_ended = true;
    pthread_mutex_unlock(&line.mutex);
}

void console_say(const char *format, ...)
{
    CLEANUP(buffer_free) struct buffer safe = {0};
    char message[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    terminal_add_text(&safe, text_of(message), SIZE_MAX - 3);
    pthread_mutex_lock(&line.mutex);
    clear();
    fprintf(stderr, "hoptrace: %s\n", buffer_string(&safe));
    pthread_mutex_unlock(&line.mutex);
}

void console_warn(const char *message)
{
    console_say("warning: %s", message);
}

void console_notice(const char *message)
{
    console_say("%s", message);
}

int console_outcome(int error)
{
    if (error)
        console_say("%s", failure_message());
    console_end_progress();
    return error ? EXIT_FAILED : 0;
}
