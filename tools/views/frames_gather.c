/* Sorts spans into frames, their phases and one-off work, and finds what the frames are of. */
#include "storage/json.h"
#include "storage/scan.h"
#include "tools/views/frames.h"
#include "tools/views/frames_gpu.h"

struct gathering {
    struct frames *frames;
    struct dictionary seen; /* frames so far, by process and series: each warms up on its own */
    struct id_set inside;   /* frames, and all that lies within them */

    struct gpu_work gpu;
    struct dictionary earlier_ends; /* when the GPU was done so far, by process and series */

    struct span frame;
    uint32_t series; /* of the frame in hand, plus one; 0 if it does not count */
    struct buffer index;
};

/* Plus one; 0 if there is none and none is to be made. */
static uint32_t find_series(struct frames *frames, uint32_t process, uint32_t stage,
                            int64_t time_ns, bool may_add)
{
    const struct view *view = frames->view;
    const struct video *video =
        videos_find(&frames->videos, view->trace, process, trace_text(view->trace, stage), time_ns);
    const uint32_t key[] = {trace_recording(view->trace, &view->trace->processes.at[process])->run,
                            stage,
                            view_process_group(view, process),
                            video->values[VIDEO_MODEL],
                            video->values[VIDEO_MODE],
                            video->values[VIDEO_RESOLUTION]};
    struct text text = {(const char *)key, sizeof(key)};
    uint32_t number = may_add ? dictionary_add(&frames->series_numbers, 0, text)
                              : dictionary_find(&frames->series_numbers, 0, text);

    if (number > frames->series.count)
        *array_push(&frames->series) = (struct series){.run = key[0],
                                                       .stage = key[1],
                                                       .group = key[2],
                                                       .video = *video,
                                                       .peak_mb = NAN,
                                                       .allocated_mb = NAN};
    return number;
}

static uint32_t series_of(struct frames *frames, const struct span *span, bool may_add)
{
    const struct trace *trace = frames->view->trace;

    if (!view_wants(frames->view, span->shape, span->start_ns) ||
        !view_wants_process(frames->view, trace_process(trace, span->thread)))
        return 0;
    return find_series(frames, trace->catalog.threads.at[span->thread].process,
                       trace_shape(trace, span->shape)->stage, span->start_ns, may_add);
}

static uint32_t find_phase(struct frames *frames, uint32_t series, const struct span *span,
                           bool is_one_off)
{
    const struct shape *shape = trace_shape(frames->view->trace, span->shape);
    const uint32_t key[] = {shape->name, shape->device, is_one_off};
    uint32_t number = dictionary_add(&frames->phase_numbers, series,
                                     (struct text){(const char *)key, sizeof(key)});

    if (number > frames->phases.count)
        *array_push(&frames->phases) =
            (struct phase){series, shape->name, shape->device, is_one_off, {0}, HT_NO_VALUE};
    return number - 1;
}

/* A frame lasts until its GPU work is done, less the time that went to the frames before it. So the
 * rate is right whether or not the host runs ahead. */
static int64_t length_of(struct gathering *gathering, const struct span *frame, uint64_t source)
{
    int64_t end_ns = gathering->gpu.end_ns;
    int64_t *earlier_ns;
    int64_t own_ns;

    if (end_ns == HT_NO_VALUE || frame->duration_ns == HT_NO_VALUE || end_ns == INT64_MAX)
        return end_ns == HT_NO_VALUE ? frame->duration_ns : HT_NO_VALUE;
    earlier_ns = dictionary_slot(&gathering->earlier_ends, source, TEXT(""));
    own_ns = end_ns - (*earlier_ns > frame->start_ns ? *earlier_ns : frame->start_ns);
    *earlier_ns = end_ns > *earlier_ns ? end_ns : *earlier_ns;
    return own_ns > frame->duration_ns ? own_ns : frame->duration_ns;
}

static void end_frame(struct gathering *gathering)
{
    struct frames *frames = gathering->frames;

    if (gathering->series && frames->on_frame)
        frames->on_frame(frames,
                         &(struct measured_frame){
                             &frames->series.at[gathering->series - 1], &gathering->frame,
                             gathering->index.count ? buffer_text(&gathering->index) : NO_TEXT},
                         frames->context);
    while (frames->in_frame.count) {
        struct phase *phase = &frames->phases.at[frames->in_frame.at[--frames->in_frame.count]];

        distribution_add(&phase->samples, (double)phase->in_frame_ns);
        phase->in_frame_ns = HT_NO_VALUE;
    }
    gathering->series = 0;
}

static void begin_frame(struct gathering *gathering, const struct span *span, struct text metadata)
{
    struct frames *frames = gathering->frames;
    uint32_t process = frames->view->trace->catalog.threads.at[span->thread].process;
    uint32_t number = series_of(frames, span, true);
    struct series *series = number ? &frames->series.at[number - 1] : NULL;
    uint64_t source = (uint64_t)process << 32 | number;
    int64_t length_ns = length_of(gathering, span, source);

    if (!series)
        return;
    if ((size_t)(*dictionary_slot(&gathering->seen, source, TEXT("")))++ <
        frames->view->options->warmup) {
        series->warmup++;
    } else if (length_ns == HT_NO_VALUE) {
        series->unfinished++;
    } else if (json_member(metadata, TEXT("exception")).at) {
        series->failed++;
    } else {
        gathering->series = number;
        gathering->frame = *span;
        gathering->frame.duration_ns = length_ns;
        gathering->index.count = 0;
        buffer_add(&gathering->index, json_member(metadata, TEXT("index")));
        distribution_add(&series->totals, (double)length_ns);
        series->counted += span->items != HT_NO_VALUE;
        series->detections += span->items != HT_NO_VALUE ? (double)span->items : 0;
    }
}

static void take_member(const struct span *span, bool is_child, struct text metadata, void *context)
{
    struct gathering *gathering = context;
    struct frames *frames = gathering->frames;
    struct phase *phase;
    uint32_t number;

    id_set_add(&gathering->inside, span->id);
    if (!is_child) {
        end_frame(gathering);
        gpu_work_turn_to(&gathering->gpu, span);
        begin_frame(gathering, span, metadata);
    }
    if (!is_child || !gathering->series || span->duration_ns == HT_NO_VALUE)
        return;
    span = gpu_work_stand_in(&gathering->gpu, span);
    number = find_phase(frames, gathering->series - 1, span, false);
    phase = &frames->phases.at[number];
    if (phase->in_frame_ns == HT_NO_VALUE) {
        *array_push(&frames->in_frame) = number;
        phase->in_frame_ns = 0;
    }
    if (__builtin_add_overflow(phase->in_frame_ns, span->duration_ns, &phase->in_frame_ns))
        phase->in_frame_ns = INT64_MAX;
}

/* Spans come by id, so on one thread a parent comes before its children. */
static int take_other_span(const struct span *span, int64_t self_ns, void *context)
{
    struct gathering *gathering = context;
    struct frames *frames = gathering->frames;
    uint32_t series;

    (void)self_ns;
    if (id_set_has(&gathering->inside, span->parent))
        id_set_add(&gathering->inside, span->id);
    if (id_set_has(&gathering->inside, span->id) || span->duration_ns == HT_NO_VALUE ||
        !(series = series_of(frames, span, false)))
        return 0;
    series = find_phase(frames, series - 1, span, true);
    distribution_add(&frames->phases.at[series].samples, (double)span->duration_ns);
    return 0;
}

static int take_entry(struct entry *entry, void *context)
{
    struct frames *frames = context;
    uint32_t stage = dictionary_find(&frames->view->trace->catalog.symbols, 0, entry->stage);
    uint32_t number = find_series(frames, entry->process, stage, entry->time_ns, false);
    struct series *series = number ? &frames->series.at[number - 1] : NULL;

    if (!series || entry->kind != ENTRY_GAUGE || !view_wants_time(frames->view, entry->time_ns))
        return 0;
    if (text_equals(entry->name, TEXT("gpu_peak_memory_mb")))
        series->peak_mb = fmax(series->peak_mb, entry->value);
    if (text_equals(entry->name, TEXT("gpu_allocated_mb")))
        series->allocated_mb = entry->value;
    return 0;
}

int frames_gather(struct frames *frames)
{
    const struct view_options *options = frames->view->options;
    struct trace *trace = frames->view->trace;
    struct gathering gathering = {.frames = frames};
    int error = videos_read(&frames->videos, trace);

    if (!error && frames->has_devices)
        error = gpu_work_gather(&gathering.gpu, frames->view);
    if (!error)
        error = scan_span_families(trace, TEXT("frame"), options->filter.request, take_member,
                                   &gathering);
    end_frame(&gathering);
    if (!error && frames->series.count)
        error = scan_spans(trace,
                           &(struct scan){options->filter.request, .progress = options->progress},
                           take_other_span, &gathering);
    if (!error && frames->series.count)
        error = scan_named_entries(trace, TEXT("[\"gpu_peak_memory_mb\",\"gpu_allocated_mb\"]"),
                                   take_entry, frames);
    dictionary_free(&gathering.seen);
    id_set_free(&gathering.inside);
    gpu_work_free(&gathering.gpu);
    dictionary_free(&gathering.earlier_ends);
    buffer_free(&gathering.index);
    return error;
}

void frames_free(struct frames *frames)
{
    videos_free(&frames->videos);
    for (size_t i = 0; i < frames->series.count; i++)
        distribution_free(&frames->series.at[i].totals);
    for (size_t i = 0; i < frames->phases.count; i++)
        distribution_free(&frames->phases.at[i].samples);
    dictionary_free(&frames->series_numbers);
    dictionary_free(&frames->phase_numbers);
    array_free(&frames->series);
    array_free(&frames->phases);
    array_free(&frames->in_frame);
}
