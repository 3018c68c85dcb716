/* Lays out a line for each event or span, with its bar scaled to what the labels leave. */
#include "tools/render/waterfall.h"

#include "storage/dictionary.h"
#include "tools/render/cell.h"

enum {
    STAGE_MAX_WIDTH = 16,
    LABEL_MAX_WIDTH = 56,
    LABEL_MIN_WIDTH = 20,
    TRACK_MIN_WIDTH = 14,
    DEPTH_MAX = 8,
};

/* The body and the last cell of a bar, in ASCII and in Unicode. */
static const char *const glyphs[][2][2] = {
    [BAR_MARK] = {{"*", "*"}, {"•", "•"}},       [BAR_INTERVAL] = {{"=", "="}, {"━", "━"}},
    [BAR_HOP] = {{"-", ">"}, {"┄", "▸"}},        [BAR_SPAN] = {{"#", "#"}, {"█", "█"}},
    [BAR_UNFINISHED] = {{".", "?"}, {"░", "?"}},
};

struct layout {
    struct output *output;
    int64_t total_ns;
    size_t time_width, stage_width, pid_width, label_width, track_width;
    struct dictionary stages; /* in order of appearance, for their colours */
    struct buffer label;
    struct buffer scratch;
};

static struct text label_of(struct layout *layout, const struct bar *bar)
{
    struct buffer *label = &layout->label;

    label->count = 0;
    buffer_add_repeated(label, TEXT("  "), bar->depth < DEPTH_MAX ? bar->depth : DEPTH_MAX);
    if (bar->peer.at)
        buffer_add(label, bar->is_send ? TEXT("sent to ") : TEXT("received from "));
    buffer_add(label, bar->peer.at ? bar->peer : bar->name);
    if (bar->chunk_id != HT_NO_VALUE)
        buffer_printf(label, " #%lld", (long long)bar->chunk_id);
    if (bar->device.bytes)
        buffer_printf(label, " [%.*s]", (int)bar->device.bytes, bar->device.at);
    return buffer_text(label);
}

static void widen(struct layout *layout, size_t *width, struct cell cell, size_t max_width)
{
    size_t needed;

    layout->scratch.count = 0;
    needed = cell_add_for_table(&layout->scratch, cell, max_width);
    *width = needed > *width ? needed : *width;
}

static void measure(struct layout *layout, const struct bar *bars, size_t count)
{
    size_t width = layout->output->width;
    size_t fixed;

    widen(layout, &layout->time_width, cell_duration((double)layout->total_ns), 0);
    for (size_t i = 0; i < count; i++) {
        widen(layout, &layout->stage_width, cell_text(bars[i].stage), STAGE_MAX_WIDTH);
        widen(layout, &layout->pid_width, cell_integer(bars[i].pid), 0);
        widen(layout, &layout->label_width, cell_text(label_of(layout, &bars[i])), LABEL_MAX_WIDTH);
    }
    fixed = 2 * layout->time_width + layout->stage_width + layout->pid_width + 5 * 2 + 1;
    while (layout->label_width > LABEL_MIN_WIDTH &&
           fixed + layout->label_width + TRACK_MIN_WIDTH > width)
        layout->label_width--;
    fixed += layout->label_width;
    layout->track_width = width > fixed + TRACK_MIN_WIDTH ? width - fixed : TRACK_MIN_WIDTH;
}

static void add_field(struct layout *layout, struct cell cell, size_t width, bool to_left)
{
    struct buffer *out = &layout->output->pending;
    size_t used;

    layout->scratch.count = 0;
    used = cell_add_for_table(&layout->scratch, cell, width);
    used = used < width ? used : width;
    buffer_add_repeated(out, TEXT(" "), to_left ? 0 : width - used);
    buffer_add(out, buffer_text(&layout->scratch));
    buffer_add_repeated(out, TEXT(" "), 2 + (to_left ? width - used : 0));
}

static size_t column_at(const struct layout *layout, int64_t ns)
{
    double share = layout->total_ns > 0 && ns > 0 ? (double)ns / (double)layout->total_ns : 0;

    return share < 1 ? (size_t)(share * (double)layout->track_width) : layout->track_width - 1;
}

static void add_bar(struct layout *layout, const struct bar *bar)
{
    struct output *output = layout->output;
    struct buffer *out = &output->pending;
    const char *const *glyph = glyphs[bar->style][output->has_unicode];
    bool has_length = bar->style != BAR_MARK && bar->style != BAR_UNFINISHED;
    size_t first = column_at(layout, bar->start_ns);
    size_t last = column_at(layout, bar->style == BAR_UNFINISHED ? layout->total_ns
                                                                 : bar->start_ns + bar->length_ns);

    add_field(layout, cell_duration((double)bar->start_ns), layout->time_width, false);
    add_field(layout, has_length ? cell_duration((double)bar->length_ns) : cell_text(TEXT("")),
              layout->time_width, false);
    add_field(layout, cell_integer(bar->pid), layout->pid_width, false);
    if (output->has_colour)
        buffer_printf(out, "\033[3%um",
                      6 - (dictionary_add(&layout->stages, 0, bar->stage) - 1) % 6);
    add_field(layout, cell_text(bar->stage), layout->stage_width, true);
    add_field(layout, cell_text(label_of(layout, bar)), layout->label_width, true);
    buffer_add_repeated(out, TEXT(" "), first);
    buffer_add_repeated(out, text_of(glyph[0]), last > first ? last - first : 0);
    buffer_printf(out, "%s%s\n", glyph[1], output->has_colour ? "\033[0m" : "");
}

static void add_heading(struct layout *layout, struct text title)
{
    struct output *output = layout->output;
    struct buffer *out = &output->pending;
    char end[40];

    buffer_add(out, output->has_colour ? TEXT("\033[1m") : TEXT(""));
    terminal_add_text(out, title, SIZE_MAX - 3);
    buffer_add(out, output->has_colour ? TEXT("\033[0m\n\033[2m") : TEXT("\n"));
    add_field(layout, cell_text(TEXT("at_ms")), layout->time_width, false);
    add_field(layout, cell_text(TEXT("for_ms")), layout->time_width, false);
    add_field(layout, cell_text(TEXT("pid")), layout->pid_width, false);
    add_field(layout, cell_text(TEXT("stage")), layout->stage_width, true);
    add_field(layout, cell_text(TEXT("event")), layout->label_width, true);
    snprintf(end, sizeof(end), "%.3f ms", (double)layout->total_ns / 1e6);
    buffer_printf(out, "0%*s%s\n", (int)layout->track_width - 1, end,
                  output->has_colour ? "\033[0m" : "");
}

static void add_legend(struct output *output)
{
    static const char *const names[] = {"event", "interval it opens", "hop it sends", "span"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *const *glyph = glyphs[i][output->has_unicode];

        buffer_printf(&output->pending, "%s%s %s%s", i == BAR_MARK ? "" : glyph[0], glyph[1],
                      names[i], i + 1 < COUNT_OF(names) ? "   " : "\n");
    }
}

int waterfall_draw(struct output *output, struct text title, int64_t total_ns,
                   const struct bar *bars, size_t count)
{
    struct layout layout = {.output = output,
                            .total_ns = total_ns,
                            .time_width = 6,
                            .stage_width = 5,
                            .pid_width = 3,
                            .label_width = 5};

    measure(&layout, bars, count);
    add_heading(&layout, title);
    for (size_t i = 0; i < count && !output_pass(output); i++)
        add_bar(&layout, &bars[i]);
    add_legend(output);
    dictionary_free(&layout.stages);
    buffer_free(&layout.label);
    buffer_free(&layout.scratch);
    return output_pass(output);
}
