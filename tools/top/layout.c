/* The lines above and below the panels: the trace's state, what needs a look, and the keys. */
#include "tools/top/layout.h"

#include <time.h>

#include "proto/clock.h"
#include "tools/top/panels.h"

enum {
    ALERTS_MAX = 3
};

static const struct {
    const char *name;
    enum style style;
} statuses[] = {
    [TRACE_UNREAD] = {"waiting", STYLE_WARNING},
    [TRACE_LIVE] = {"live", STYLE_GOOD},
    [TRACE_BEHIND] = {"live, but behind", STYLE_WARNING},
    [TRACE_FINISHED] = {"finished", STYLE_PLAIN},
    [TRACE_ABANDONED] = {"abandoned", STYLE_ALARM},
};

static void add_window(const struct monitor *monitor, struct frame *frame)
{
    time_t seconds = monitor->series.now_ns / HT_SECOND;
    bool is_live = monitor->status == TRACE_LIVE || monitor->status == TRACE_BEHIND;
    char clock[32] = "";
    char text[80];
    struct tm local;
    size_t width;

    if (localtime_r(&seconds, &local))
        strftime(clock, sizeof(clock), is_live ? "%T" : "%F %T", &local);
    width = (size_t)snprintf(text, sizeof(text), "  last %g s  %s",
                             (double)monitor->window_ns / HT_SECOND, clock);
    if (frame->column + width > frame->width)
        return;
    frame_pad(frame, STYLE_PLAIN, frame->width - width);
    frame_add(frame, STYLE_FAINT, text_of(text));
}

static void draw_title(const struct monitor *monitor, const struct outlook *outlook,
                       struct frame *frame)
{
    CLEANUP(buffer_free) struct buffer path = {0};

    terminal_add_name(&path, text_of(monitor->path), frame->width / 3 + 8);
    frame_add(frame, STYLE_BOLD, buffer_text(&path));
    frame_printf(frame, statuses[monitor->status].style, "  %s", statuses[monitor->status].name);
    if (outlook->is_paused)
        frame_add(frame, STYLE_WARNING, TEXT("  paused"));
    if (monitor->options.filter.stage.at)
        frame_printf(frame, STYLE_PLAIN, "  stage %s", monitor->options.filter.stage.at);
    if (monitor->run.count)
        frame_printf(frame, STYLE_FAINT, "  %.*s", (int)monitor->run.count, monitor->run.at);
    if (monitor->status != TRACE_UNREAD)
        add_window(monitor, frame);
    frame_end_line(frame);
}

static void add_total(struct frame *frame, enum style style, const char *count, const char *what)
{
    frame_printf(frame, style, "%s%s", frame->column ? "   " : "", count);
    frame_printf(frame, style == STYLE_BOLD ? STYLE_PLAIN : style, " %s", what);
}

static void draw_totals(const struct monitor *monitor, struct frame *frame)
{
    const struct totals *totals = &monitor->totals;
    const struct workers *workers = &monitor->workers;

    if (monitor->status == TRACE_LIVE || monitor->status == TRACE_BEHIND)
        add_total(frame, STYLE_BOLD, grouped(workers->running).text,
                  plural(workers->running, "process", "processes"));
    if (workers->rate != HT_NO_VALUE)
        add_total(frame, STYLE_BOLD, grouped(workers->rate).text, "records/s");
    add_total(frame, STYLE_BOLD, grouped(totals->events + totals->spans + totals->gauges).text,
              "stored");
    add_total(frame, totals->dropped ? STYLE_WARNING : STYLE_BOLD,
              totals->dropped == HT_NO_VALUE ? "an unknown number" : grouped(totals->dropped).text,
              "dropped");
    if (workers->drop_rate)
        frame_printf(frame, STYLE_ALARM, " (+%s/s)", grouped(workers->drop_rate).text);
    if (totals->expired)
        add_total(frame, STYLE_BOLD, grouped(totals->expired).text, "expired");
    frame_end_line(frame);
}

static void draw_alert(const struct workers *workers, const struct worker *worker,
                       struct frame *frame)
{
    struct text stage = buffer_slice(&workers->texts, worker->stage);

    frame_printf(frame, STYLE_ALARM, "! pid %lld ", (long long)worker->pid);
    if (stage.at)
        frame_printf(frame, STYLE_ALARM, "(%.*s) ", (int)stage.bytes, stage.at);
    if (worker->state == WORKER_STUCK)
        frame_printf(frame, STYLE_ALARM, "stuck for %s ",
                     figure_of_duration((double)worker->age_ns).text);
    else
        frame_add(frame, STYLE_ALARM, TEXT("died "));
    frame_add(frame, STYLE_ALARM, worker->open ? TEXT("in ") : TEXT(""));
    frame_add(frame, STYLE_ALARM, buffer_slice(&workers->texts, worker->where));
    if (worker->state == WORKER_STUCK && worker->usual_ns > 0)
        frame_printf(frame, STYLE_PLAIN, ", usually %s", figure_of_duration(worker->usual_ns).text);
    frame_end_line(frame);
}

static void draw_alerts(const struct monitor *monitor, struct frame *frame)
{
    const struct workers *workers = &monitor->workers;
    size_t most = frame->height / 8 < ALERTS_MAX ? 1 : ALERTS_MAX;
    struct text notes = buffer_text(&monitor->notes);
    size_t news = 0;

    while (news < workers->list.count && workers->list.at[news].is_news) {
        if (news < most)
            draw_alert(workers, &workers->list.at[news], frame);
        news++;
    }
    if (news > most) {
        frame_printf(frame, STYLE_ALARM, "! and %zu more", news - most);
        frame_end_line(frame);
    }
    for (size_t i = 0; notes.bytes && (i < most || frame->height == SIZE_MAX); i++) {
        size_t bytes = (size_t)((const char *)memchr(notes.at, '\n', notes.bytes) - notes.at);

        frame_add(frame, STYLE_WARNING, (struct text){notes.at, bytes});
        frame_end_line(frame);
        notes = (struct text){notes.at + bytes + 1, notes.bytes - bytes - 1};
    }
}

static void add_key(struct frame *frame, const char *key, const char *meaning)
{
    if (frame->column + strlen(key) + strlen(meaning) + 1 > frame->width)
        return;
    frame_add(frame, STYLE_BOLD, text_of(key));
    frame_printf(frame, STYLE_FAINT, " %s", meaning);
    frame_pad(frame, STYLE_PLAIN, frame->column + 2);
}

static void draw_keys(const struct monitor *monitor, struct outlook *outlook, struct frame *frame)
{
    static const char *const sortings[SORTINGS] = {"sort: name", "sort: p95", "sort: rate",
                                                   "sort: busy"};

    if (outlook->is_typing || outlook->filter.count) {
        frame_printf(frame, STYLE_WARNING, "/%s%s  ", buffer_string(&outlook->filter),
                     outlook->is_typing ? "_" : "");
        add_key(frame, "Esc", "clear");
    }
    if (outlook->is_typing) {
        add_key(frame, "Enter", "keep");
        return;
    }
    add_key(frame, "q", "quit");
    if (outlook->panel == PANELS)
        add_key(frame, "1-6", "zoom");
    else
        add_key(frame, "0", "back");
    add_key(frame, "s", sortings[outlook->sorting]);
    add_key(frame, "/", "find");
    add_key(frame, "p", monitor->options.by ? "together" : "by pid");
    add_key(frame, "w", "window");
    add_key(frame, "Space", outlook->is_paused ? "resume" : "pause");
    if (outlook->panel != PANELS)
        add_key(frame, "Up Down", "scroll");
}

void layout_draw(const struct monitor *monitor, struct outlook *outlook, struct frame *frame)
{
    frame_clear(frame);
    draw_title(monitor, outlook, frame);
    if (monitor->status != TRACE_UNREAD)
        draw_totals(monitor, frame);
    draw_alerts(monitor, frame);
    if (monitor->status != TRACE_UNREAD)
        panels_draw(monitor, outlook, frame, frame->height - 1);
    if (frame->height == SIZE_MAX)
        return;
    while (frame->lines + 1 < frame->height)
        frame_end_line(frame);
    draw_keys(monitor, outlook, frame);
}
