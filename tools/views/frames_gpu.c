/* Climbs from each GPU span to its frame, and sorts them as the frames will be read. */
#include "tools/views/frames_gpu.h"

#include "storage/scan.h"

struct framed_span {
    int64_t frame_start_ns, frame; /* the keys */
    int64_t start_ns, duration_ns;
    int64_t stands_for; /* the host span around it that has its name, or 0 */
    uint32_t shape;
};

/* Spans come by id, so those in the set have lower ids than their children, and the climb ends. */
static int take_span(const struct span *span, int64_t self_ns, void *context)
{
    struct gpu_work *work = context;
    const struct shape *shape = trace_shape(work->trace, span->shape);
    const struct shape *outer;
    struct span above;

    (void)self_ns;
    if (shape->name != work->frame_name && !id_set_has(&work->inside, span->parent))
        return 0;
    id_set_add(&work->inside, span->id);
    if (shape->name == work->frame_name || !shape->device ||
        !scan_find_span(work->trace, span->parent, &above))
        return 0;
    outer = trace_shape(work->trace, above.shape);
    while (trace_shape(work->trace, above.shape)->name != work->frame_name) {
        if (!scan_find_span(work->trace, above.parent, &above))
            return 0;
    }
    *(struct framed_span *)sorting_add(&work->spans, sizeof(struct framed_span)) =
        (struct framed_span){.frame_start_ns = above.start_ns,
                             .frame = above.id,
                             .start_ns = span->start_ns,
                             .duration_ns = span->duration_ns,
                             .stands_for =
                                 !outer->device && outer->name == shape->name ? span->parent : 0,
                             .shape = span->shape};
    return 0;
}

int gpu_work_gather(struct gpu_work *work, struct view *view)
{
    struct scan scan = {view->options->filter.request, .progress = view->options->progress};
    int error;

    *work = (struct gpu_work){
        .trace = view->trace, .frame_name = view_find_name(view, TEXT("frame")), .spans.keys = 2};
    error = work->frame_name ? scan_spans(view->trace, &scan, take_span, work) : 0;
    id_set_free(&work->inside);
    work->next = sorting_next(&work->spans);
    return error;
}

static void note(struct gpu_work *work, const struct framed_span *span)
{
    int64_t end_ns =
        span->duration_ns == HT_NO_VALUE ? INT64_MAX : span->start_ns + span->duration_ns;
    struct span *sum;
    uint32_t number;

    work->end_ns = work->end_ns == HT_NO_VALUE || end_ns > work->end_ns ? end_ns : work->end_ns;
    if (!span->stands_for || span->duration_ns == HT_NO_VALUE)
        return;
    number = dictionary_add(&work->stand_in_numbers, (uint64_t)span->stands_for, TEXT(""));
    array_extend(&work->stand_ins, number);
    sum = &work->stand_ins.at[number - 1];
    sum->shape = span->shape;
    if (__builtin_add_overflow(sum->duration_ns, span->duration_ns, &sum->duration_ns))
        sum->duration_ns = INT64_MAX;
}

void gpu_work_turn_to(struct gpu_work *work, const struct span *frame)
{
    work->end_ns = HT_NO_VALUE;
    work->stand_ins.count = 0;
    dictionary_free(&work->stand_in_numbers);
    for (; work->next && work->next->frame == frame->id; work->next = sorting_next(&work->spans))
        note(work, work->next);
}

const struct span *gpu_work_stand_in(const struct gpu_work *work, const struct span *span)
{
    uint32_t number = dictionary_find(&work->stand_in_numbers, (uint64_t)span->id, TEXT(""));

    return number ? &work->stand_ins.at[number - 1] : span;
}

void gpu_work_free(struct gpu_work *work)
{
    sorting_free(&work->spans);
    dictionary_free(&work->stand_in_numbers);
    array_free(&work->stand_ins);
}
