/* Spans and activity mostly tell of the same time, so a slice takes the larger of the two. */
#include "tools/page/lanes.h"

#include "tools/views/process_names.h"

enum {
    SLICES = 240,
    LANES_SHOWN = 300,
    COMMAND_MAX_WIDTH = 200,
};

static struct process_lane *lane_of(struct process_lanes *lanes, uint32_t thread)
{
    array_extend(&lanes->list, lanes->view->trace->processes.count);
    return &lanes->list.at[lanes->view->trace->catalog.threads.at[thread].process];
}

static float *shares_of(struct process_lanes *lanes, uint32_t thread)
{
    struct process_lane *lane = lane_of(lanes, thread);

    lane->process = (uint32_t)(lane - lanes->list.at);
    lane->shares = lane->shares ? lane->shares : allocate_zeroed(SLICES * sizeof(float));
    return lane->shares;
}

static void note_stage(struct process_lanes *lanes, uint32_t thread, uint32_t shape)
{
    struct process_lane *lane = lane_of(lanes, thread);

    lane->stage = lane->stage ? lane->stage : trace_shape(lanes->view->trace, shape)->stage;
}

void process_lanes_take_request(struct process_lanes *lanes, const struct request *request)
{
    for (size_t i = 0; i < request->event_count; i++)
        note_stage(lanes, request->events[i].thread, request->events[i].shape);
}

void process_lanes_take_span(struct process_lanes *lanes, const struct span *span)
{
    struct extent extent = lanes->extent;
    double slice_ns = (double)(extent.end_ns - extent.start_ns) / SLICES;
    double start = (double)(span->start_ns - extent.start_ns) / slice_ns;
    double end = fmin((double)(span_end_ns(span) - extent.start_ns) / slice_ns, SLICES);
    float *shares = span->parent ? NULL : shares_of(lanes, span->thread);

    note_stage(lanes, span->thread, span->shape);
    for (size_t i = slice_of(extent, SLICES, span->start_ns); shares && (double)i < end; i++)
        shares[i] += (float)fmax(fmin(end, (double)i + 1) - fmax(start, (double)i), 0);
}

static void take_activity(struct process_lanes *lanes, const struct activity *activity,
                          uint32_t thread)
{
    struct extent extent = lanes->extent;
    float *shares;

    if (!activity_busy_ns(activity, thread, BUSY_OCCUPIED, extent.start_ns, extent.end_ns))
        return;
    shares = shares_of(lanes, thread);
    for (size_t i = 0; i < SLICES; i++) {
        int64_t start_ns = slice_start_ns(extent, SLICES, i);
        int64_t end_ns = slice_start_ns(extent, SLICES, i + 1);

        shares[i] = fmaxf(
            shares[i], (float)activity_busy_ns(activity, thread, BUSY_OCCUPIED, start_ns, end_ns) /
                           fmaxf((float)(end_ns - start_ns), 1));
    }
}

static int compare_totals(const void *first, const void *second)
{
    return COMPARE(((const struct process_lane *)second)->total,
                   ((const struct process_lane *)first)->total);
}

static int compare_processes(const void *first, const void *second)
{
    return COMPARE(((const struct process_lane *)first)->process,
                   ((const struct process_lane *)second)->process);
}

static void add_lane(const struct trace *trace, const struct process_lane *lane, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const struct process *process = &trace->processes.at[lane->process];

    put_object(out);
    put_field(out, "stage", cell_text(trace_text(trace, lane->stage)));
    process_describe(trace, lane->process, &text);
    put_field(out, "process", cell_text(buffer_text(&text)));
    text.count = 0;
    terminal_add_text(&text, process->command, COMMAND_MAX_WIDTH);
    put_field(out, "command", cell_text(buffer_text(&text)));
    put_array(out, "busy");
    for (size_t i = 0; i < SLICES; i++) {
        put_comma(out);
        buffer_add_integer(out, (int64_t)ceilf(100 * fminf(lane->shares[i], 1) - 0.01F));
    }
    buffer_add(out, TEXT("]}"));
}

void process_lanes_add_json(struct process_lanes *lanes, const struct activity *activity,
                            struct buffer *out)
{
    const struct view *view = lanes->view;
    size_t count = 0;

    for (uint32_t thread = 0; thread < activity->threads.count; thread++)
        take_activity(lanes, activity, thread);
    for (size_t i = 0; i < lanes->list.count; i++) {
        struct process_lane lane = lanes->list.at[i];

        for (size_t j = 0; lane.shares && j < SLICES; j++)
            lane.total += fminf(lane.shares[j], 1);
        if (lane.shares)
            lanes->list.at[count++] = lane;
    }
    lanes->list.count = count;
    array_sort(&lanes->list, compare_totals);
    count = count < LANES_SHOWN ? count : LANES_SHOWN;
    if (count)
        qsort(lanes->list.at, count, sizeof(*lanes->list.at), compare_processes);
    put_field(out, "processes", cell_count(lanes->list.count));
    put_array(out, "lanes");
    for (size_t i = 0; i < count; i++)
        add_lane(view->trace, &lanes->list.at[i], out);
    buffer_add_byte(out, ']');
}

void process_lanes_free(struct process_lanes *lanes)
{
    for (size_t i = 0; i < lanes->list.count; i++)
        free(lanes->list.at[i].shares);
    array_free(&lanes->list);
}
