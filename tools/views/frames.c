/* The view of video frames: their phases, their rate, and the work done once around them. */
#include "tools/views/frames.h"

#include "storage/json.h"
#include "tools/views/devices.h"
#include "tools/views/tables.h"

struct listing {
    struct frames frames;
    struct row row;
    struct sheet sheet;
    struct buffer texts[VIDEO_FIELDS];
};

static const struct series no_series;

static struct cell cell_of_json(struct text value, struct buffer *scratch)
{
    if (value.at && value.bytes && (value.at[0] == '"' || value.at[0] == 'n'))
        return cell_text(json_as_text(value, scratch));
    return cell_json(value.bytes ? value : NO_TEXT);
}

/* With the first `fields` of its video. */
static void begin_row(struct listing *listing, const struct series *series, size_t fields)
{
    const struct view *view = listing->frames.view;

    listing->row.count = 0;
    row_add(&listing->row, "run_id", cell_text(view->trace->runs.at[series->run].name));
    row_add(&listing->row, "stage", view_symbol_cell(view, series->stage));
    row_add_group(&listing->row, view, series->group);
    for (size_t i = 0; i < fields; i++)
        row_add(
            &listing->row, video_fields[i],
            cell_of_json(dictionary_text(&listing->frames.videos.values, series->video.values[i]),
                         &listing->texts[i]));
}

static void begin_sheet(struct listing *listing, const struct sheet_style *style)
{
    sheet_begin(&listing->sheet, listing->frames.view->output, style, listing->row.names,
                listing->row.count);
}

/* With no phase, it is the total. */
static void add_phase(struct listing *listing, const struct phase *phase)
{
    const struct view *view = listing->frames.view;

    row_add(&listing->row, "phase",
            phase ? view_symbol_cell(view, phase->name) : cell_text(TEXT("total")));
    if (listing->frames.has_devices)
        row_add(&listing->row, "device", view_symbol_cell(view, phase ? phase->device : 0));
}

static void fill_phase(struct listing *listing, const struct series *series,
                       const struct phase *phase, struct distribution *samples)
{
    struct summary summary =
        distribution_summarize(samples, listing->frames.view->options->percentile);
    bool is_brief = tables_show_all(listing->frames.view) && listing->frames.series.count == 1;

    begin_row(listing, series, is_brief ? 0 : VIDEO_SOURCE_FPS);
    add_phase(listing, phase);
    row_add(&listing->row, "count", cell_count(samples->count));
    row_add(&listing->row, "total_ms", cell_duration(summary.total));
    row_add(&listing->row, "min_ms", cell_duration(summary.least));
    row_add(&listing->row, "avg_ms", cell_duration(summary.mean));
    row_add(&listing->row, "std_ms", cell_duration(summary.deviation));
    row_add_percentiles(&listing->row, &summary);
}

static int list_phases(struct listing *listing, const struct sheet_style *style, bool one_offs)
{
    struct frames *frames = &listing->frames;

    fill_phase(listing, &no_series, NULL, &(struct distribution){0});
    begin_sheet(listing, style);
    for (uint32_t i = 0; i < frames->series.count; i++) {
        struct series *series = &frames->series.at[i];

        for (struct phase *phase = frames->phases.at;
             phase < frames->phases.at + frames->phases.count; phase++) {
            if (phase->series != i || phase->is_one_off != one_offs)
                continue;
            fill_phase(listing, series, phase, &phase->samples);
            sheet_add(&listing->sheet, listing->row.cells);
        }
        if (!one_offs && series->totals.count) {
            fill_phase(listing, series, NULL, &series->totals);
            sheet_add(&listing->sheet, listing->row.cells);
        }
    }
    return sheet_end(&listing->sheet);
}

static int render_phases(void *listing, const struct sheet_style *style)
{
    return list_phases(listing, style, false);
}

static int render_one_offs(void *listing, const struct sheet_style *style)
{
    return list_phases(listing, style, true);
}

static void fill_summary(struct listing *listing, const struct series *series)
{
    double total_ns = distribution_total(&series->totals);

    begin_row(listing, series, VIDEO_FIELDS);
    row_add(&listing->row, "frames", cell_count(series->totals.count));
    row_add(&listing->row, "fps", cell_rounded(1e9 * (double)series->totals.count / total_ns, 3));
    row_add(&listing->row, "detections",
            cell_rounded(series->detections / (double)series->counted, 3));
    row_add(&listing->row, "gpu_peak_memory_mb", cell_rounded(series->peak_mb, 1));
    row_add(&listing->row, "gpu_allocated_mb", cell_rounded(series->allocated_mb, 1));
    row_add(&listing->row, "warmup", cell_integer(series->warmup));
    row_add(&listing->row, "failed", cell_integer(series->failed));
    row_add(&listing->row, "unfinished", cell_integer(series->unfinished));
}

static int render_summary(void *gathered, const struct sheet_style *style)
{
    struct listing *listing = gathered;

    fill_summary(listing, &no_series);
    begin_sheet(listing, style);
    for (size_t i = 0; i < listing->frames.series.count; i++) {
        fill_summary(listing, &listing->frames.series.at[i]);
        sheet_add(&listing->sheet, listing->row.cells);
    }
    return sheet_end(&listing->sheet);
}

static void fill_frame(struct listing *listing, const struct measured_frame *frame,
                       const struct phase *phase, int64_t duration_ns)
{
    begin_row(listing, frame->series, VIDEO_SOURCE_FPS);
    row_add(&listing->row, "frame", cell_of_json(frame->index, &listing->row.scratch[1]));
    row_add(&listing->row, "start_ns", cell_time(frame->span->start_ns));
    row_add(&listing->row, "detections", cell_integer(frame->span->items));
    add_phase(listing, phase);
    row_add(&listing->row, "duration_ms", cell_duration((double)duration_ns));
}

static void list_frame(struct frames *frames, const struct measured_frame *frame, void *context)
{
    struct listing *listing = context;

    for (size_t i = 0; i < frames->in_frame.count; i++) {
        const struct phase *phase = &frames->phases.at[frames->in_frame.at[i]];

        fill_frame(listing, frame, phase, phase->in_frame_ns);
        sheet_add(&listing->sheet, listing->row.cells);
    }
    fill_frame(listing, frame, NULL, frame->span->duration_ns);
    sheet_add(&listing->sheet, listing->row.cells);
}

/* This one gathers as it goes, since it is as long as the video. */
static int render_frames(void *gathered, const struct sheet_style *style)
{
    struct listing *listing = gathered;
    int error;

    fill_frame(listing, &(struct measured_frame){&no_series, &(struct span){0}, NO_TEXT}, NULL, 0);
    begin_sheet(listing, style);
    listing->frames.on_frame = list_frame;
    listing->frames.context = listing;
    error = frames_gather(&listing->frames);
    return sheet_end(&listing->sheet) ? listing->frames.view->output->error : error;
}

int view_frames(struct view *view)
{
    static const struct table tables[] = {
        {"phases", "Phases of a frame", NULL, render_phases},
        {"summary", "Summary", NULL, render_summary},
        {"once", "Outside frames", NULL, render_one_offs},
        {"frames", NULL, NULL, render_frames},
    };
    struct listing listing = {
        .frames = {.view = view, .has_devices = trace_has_devices(view->trace)}};
    int error = tables_check(view, tables, COUNT_OF(tables));

    if (!error && !tables_show(view, "frames"))
        error = frames_gather(&listing.frames);
    if (!error)
        error = tables_render(view, tables, COUNT_OF(tables), &listing);
    if (!error && !listing.frames.series.count && view->stage != UINT32_MAX &&
        view->run != UINT32_MAX)
        view_warn(
            view,
            "there is no span named 'frame' here; put each frame in `with hoptrace.frame(index)`");
    frames_free(&listing.frames);
    row_free(&listing.row);
    for (size_t i = 0; i < VIDEO_FIELDS; i++)
        buffer_free(&listing.texts[i]);
    return error;
}
