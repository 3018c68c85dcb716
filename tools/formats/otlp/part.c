/* Lays a request out as a tree: a top for each turn, its spans below, and marks as their events. */
#include "tools/formats/otlp/part.h"

#include "tools/formats/otlp/halves.h"
#include "tools/formats/otlp/pairs.h"

enum {
    /* Further marks go into child spans, so that no span outgrows a message. */
    MARKS_MAX = 1000,
    MARKS_MAX_BYTES = 256 << 10,
    ENCLOSING_STEPS_MAX = 64,
};

static enum age age_of_span(const struct part *part, const struct span *span)
{
    struct backlog *backlog = part->encoder->backlog;

    if (!backlog_span_is_after(backlog, span, part->from))
        return AGE_OLD;
    return !part->encoder->is_final && backlog_span_is_after(backlog, span, part->to) ? AGE_LATER
                                                                                      : AGE_NEW;
}

static void note_row(struct part *part, struct top *top, enum age age, uint32_t shape,
                     int64_t time_ns)
{
    top->has_old |= age == AGE_OLD;
    top->has_new |= age == AGE_NEW;
    top->is_wanted |= age == AGE_NEW && view_wants(part->encoder->view, shape, time_ns);
    if (age == AGE_NEW && time_ns < part->oldest_new_ns)
        part->oldest_new_ns = time_ns;
}

static bool is_owed(const struct part *part, const struct event *event)
{
    const struct id_list *halves = &part->debt->halves;

    return halves->count &&
           bsearch(&event->id, halves->at, halves->count, sizeof(*halves->at), backlog_compare_ids);
}

static void note_turn(struct part *part, uint32_t number)
{
    const struct turn *turn = &part->outline.turns.at[number];
    struct top *top = &part->tops.at[number];

    for (size_t i = turn->first_event; i < turn->end_event; i++) {
        const struct event *event = &part->request->events[i];
        enum age age = part_age_of(part, event);

        part->events.at[i] = (struct event_note){.age = age, .turn = number};
        part->is_growing |= age == AGE_LATER;
        note_row(part, top, age, event->shape, event->time_ns);
        if (is_owed(part, event)) {
            part->events.at[i].age = AGE_NEW;
            if (event->time_ns < part->oldest_half_ns)
                part->oldest_half_ns = event->time_ns;
        }
    }
    for (size_t i = turn->first_span; i < turn->end_span; i++) {
        const struct span *span = &part->request->spans[i];
        enum age age = age_of_span(part, span);
        bool is_running = span->duration_ns == HT_NO_VALUE &&
                          backlog_is_running(part->encoder->backlog, span->thread);

        part->spans.at[i] = (struct span_note){.age = age, .turn = number};
        part->has_running_span |= is_running;
        part->latest_ns = span_end_ns(span) > part->latest_ns ? span_end_ns(span) : part->latest_ns;
        part->is_growing |= age == AGE_LATER && !is_running;
        note_row(part, top, age, span->shape, span->start_ns);
    }
}

void part_begin(struct part *part, const struct request *request, const struct watermark *from,
                const struct watermark *to, struct debt *debt)
{
    part->request = request;
    part->from = from;
    part->to = to;
    part->debt = debt;
    part->oldest_new_ns = part->oldest_half_ns = INT64_MAX;
    part->latest_ns =
        request->event_count ? request->events[request->event_count - 1].time_ns : INT64_MIN;
    part->is_growing = part->has_running_span = false;
    outline_draw(&part->outline, part->encoder, request);
    part->events.count = part->spans.count = part->tops.count = 0;
    array_extend(&part->events, request->event_count);
    array_extend(&part->spans, request->span_count);
    array_extend(&part->tops, part->outline.turns.count);
    for (uint32_t i = 0; i < part->outline.turns.count; i++)
        note_turn(part, i);
    part->tops.at[0].has_old |=
        part->outline.turns.at[0].occurrence.lacks_rows && request->id <= from->rows.request;
}

/* With the shape and thread of the turn's admission, or else of its first row. */
static struct span_head origin_of(const struct part *part, const struct turn *turn)
{
    const struct request *request = part->request;
    const struct event *event = turn->admission;

    if (!event && turn->end_event > turn->first_event)
        event = &request->events[turn->first_event];
    if (event)
        return (struct span_head){.shape = event->shape, .thread = event->thread};
    return (struct span_head){.shape = request->spans[turn->first_span].shape,
                              .thread = request->spans[turn->first_span].thread};
}

/* The same throughout a recording, whichever of the request's rows are left. */
static uint64_t host_top_id(struct part *part, uint32_t thread)
{
    const struct trace *trace = part->encoder->view->trace;
    const struct recording *recording = trace_recording(trace, trace_process(trace, thread));
    uint64_t id = id_with_text(part->outline.ids.seed, recording->host);

    id = id_with(id, (uint64_t)recording->started_ns);
    return recording->channel.at ? id : id_with(id, encoder_process_seed(part->encoder, thread));
}

/* Only the host that admits a request, or has its coordinator, writes the root that all can name.
 */
static void place_top(struct part *part, const struct turn *turn, struct top *top)
{
    const struct trace *trace = part->encoder->view->trace;
    const struct event *arrival = turn->admission ? NULL : pairs_arrival(part, turn);
    struct span_head origin = origin_of(part, turn);
    struct text stage = trace_text(trace, trace_shape(trace, origin.shape)->stage);
    uint64_t root = part->outline.ids.root;
    bool is_again = turn > part->outline.turns.at || part->request->is_cut;

    top->is_root =
        turn->admission || (!arrival && text_equals(stage, TEXT("coordinator"))) ||
        (turn->occurrence.lacks_rows && trace->runs.at[part->request->run].has_admissions);
    top->parent = turn->caller;
    if (top->is_root) {
        top->id =
            turn->admission && is_again ? id_with(root, (uint64_t)turn->admission->time_ns) : root;
        return;
    }
    top->id = host_top_id(part, origin.thread);
    if (arrival)
        top->parent =
            part_note_of(part, arrival)->lacks_send ? part_note_of(part, arrival)->send_id : root;
}

static uint32_t *innermost_of(const struct part *part, uint32_t thread)
{
    return &part->innermost.at[part->encoder->view->trace->catalog.threads.at[thread].process];
}

/* The innermost span of the event's thread that is open at its time, or NULL. */
static struct span_note *enclosing(const struct part *part, const struct event *event)
{
    const struct thread *threads = part->encoder->view->trace->catalog.threads.at;
    uint32_t *link = innermost_of(part, event->thread);
    int64_t tid = threads[event->thread].tid;

    for (int steps = 0; *link && steps < ENCLOSING_STEPS_MAX;) {
        const struct span *span = &part->request->spans[*link - 1];
        struct span_note *note = &part->spans.at[*link - 1];

        if (span->duration_ns != HT_NO_VALUE && span_end_ns(span) < event->time_ns) {
            *link = note->outer;
            continue;
        }
        if (!tid || !threads[span->thread].tid || threads[span->thread].tid == tid)
            return note->turn == part_note_of(part, event)->turn ? note : NULL;
        link = &note->outer;
        steps++;
    }
    return NULL;
}

static void place_mark(struct part *part, const struct event *event)
{
    const struct meaning *meaning = outline_meaning(&part->outline, event);
    struct span_note *span =
        meaning->is_admission || meaning->is_response ? NULL : enclosing(part, event);
    struct mark_list *list =
        span ? &span->marks : &part->tops.at[part_note_of(part, event)->turn].marks;
    uint32_t link = (uint32_t)(event - part->request->events) + 1;

    *(list->first ? &part->events.at[list->last - 1].next_mark : &list->first) = link;
    list->last = link;
}

static void place_marks(struct part *part)
{
    const struct request *request = part->request;
    const struct view *view = part->encoder->view;
    uint32_t begun = 0;

    array_extend(&part->innermost, view->trace->processes.count);
    for (size_t i = 0; i < request->event_count; i++) {
        const struct event *event = &request->events[i];

        for (; begun < request->span_count && request->spans[begun].start_ns <= event->time_ns;
             begun++) {
            const struct span *span = &request->spans[begun];

            if (trace_shape(view->trace, span->shape)->device ||
                !encoder_wants(part->encoder, span))
                continue;
            part->spans.at[begun].outer = *innermost_of(part, span->thread);
            *innermost_of(part, span->thread) = begun + 1;
        }
        if (!part->events.at[i].is_in_a_span && part->events.at[i].age == AGE_NEW &&
            view_wants(view, event->shape, event->time_ns))
            place_mark(part, event);
    }
    while (begun)
        *innermost_of(part, request->spans[--begun].thread) = 0;
}

/* Returns the first that is left. */
static uint32_t add_marks(struct part *part, const struct span_head *head, uint32_t mark)
{
    size_t limit = encoder_out(part->encoder)->count + MARKS_MAX_BYTES;

    for (size_t count = 0; mark && count < MARKS_MAX && encoder_out(part->encoder)->count < limit;
         count++, mark = part->events.at[mark - 1].next_mark)
        encoder_add_event(part->encoder, head, part->request, &part->request->events[mark - 1]);
    return mark;
}

/* For those that the span has no room for, or that come when it is not being written. */
static void write_more_marks(struct part *part, struct span_head head, uint32_t mark)
{
    const struct event *events = part->request->events;

    head.parent = head.id;
    head.parent_is_remote = false;
    head.name = head.role = TEXT("marks");
    head.kind = KIND_INTERNAL;
    while (mark) {
        uint32_t last = mark;

        for (size_t i = 1; i < MARKS_MAX && part->events.at[last - 1].next_mark; i++)
            last = part->events.at[last - 1].next_mark;
        head.start_ns = events[mark - 1].time_ns;
        head.end_ns = events[last - 1].time_ns;
        head.id =
            id_with(id_with(head.parent, (uint64_t)events[mark - 1].id), (uint64_t)head.start_ns);
        encoder_begin(part->encoder, &head);
        mark = add_marks(part, &head, mark);
        encoder_end(part->encoder);
    }
}

static int compare_keys(const void *first, const void *second)
{
    return COMPARE(((const struct order_item *)first)->key,
                   ((const struct order_item *)second)->key);
}

/* NULL unless it is one of the request's. */
static const struct span *find_span(const struct part *part, int64_t id)
{
    const struct order_item *found = bsearch(&(struct order_item){.key = id}, part->spans_by_id.at,
                                             part->spans_by_id.count, sizeof(*found), compare_keys);

    return found ? &part->request->spans[found->row] : NULL;
}

/* The id of a span of this request, or of a loose one inside it, if it is in the same turn; or 0.
 */
static uint64_t id_in_turn(struct part *part, const struct span *owner, uint64_t loose_id,
                           uint32_t turn)
{
    if (!owner || part->spans.at[owner - part->request->spans].turn != turn ||
        !encoder_wants(part->encoder, owner))
        return 0;
    return loose_id ? loose_id : encoder_span_id(part->encoder, part->outline.ids.seed, owner);
}

static uint64_t parent_of(struct part *part, const struct span *span, uint32_t turn)
{
    const struct span *parent = find_span(part, span->parent);
    struct lineage lineage = {0};
    uint64_t id;

    if (span->parent && !parent) {
        lineage = loose_lineage(part->loose, span->parent);
        parent = lineage.is_wanted ? find_span(part, lineage.owner_span) : NULL;
    }
    id = parent == span ? 0 : id_in_turn(part, parent, lineage.id, turn);
    return id ? id : part->tops.at[turn].id;
}

/* A batch's copy links to the batch itself, and any other span to a parent that has no request. */
static void add_link(struct part *part, const struct span *span)
{
    struct lineage lineage;

    if (!span->is_batch && (!span->parent || find_span(part, span->parent)))
        return;
    lineage = loose_lineage(part->loose, span->is_batch ? span->id : span->parent);
    if (lineage.is_wanted && !lineage.owner_request)
        encoder_add_link(part->encoder, lineage.context.trace, lineage.id,
                         span->is_batch ? TEXT("batch") : TEXT("parent"));
}

static void write_span(struct part *part, const struct span *span, const struct span_note *note)
{
    struct encoder *encoder = part->encoder;
    struct text metadata = buffer_slice(part->request->metadata, span->metadata);
    struct span_head head = encoder_head_of(encoder, span);
    uint32_t marks = note->marks.first;

    head.context = &part->outline.turns.at[note->turn].context;
    head.id = encoder_span_id(encoder, part->outline.ids.seed, span);
    if (note->age == AGE_NEW) {
        head.parent = parent_of(part, span, note->turn);
        encoder_begin(encoder, &head);
        encoder_add_facts(encoder, span, metadata);
        marks = add_marks(part, &head, marks);
        add_link(part, span);
        encoder_add_outcome(encoder, span, metadata);
        encoder_end(encoder);
    }
    write_more_marks(part, head, marks);
}

static void write_spans(struct part *part)
{
    const struct request *request = part->request;

    part->spans_by_id.count = 0;
    for (size_t i = 0; i < request->span_count; i++)
        order_add(&part->spans_by_id, request->spans[i].id, (int64_t)i);
    order_sort(&part->spans_by_id);
    for (size_t i = 0; i < request->span_count; i++) {
        const struct span_note *note = &part->spans.at[i];

        /* Marks do not wait for an open span, which retention would spare without them. */
        if ((note->age == AGE_NEW || note->marks.first) &&
            encoder_wants(part->encoder, &request->spans[i]))
            write_span(part, &request->spans[i], note);
    }
}

static struct span_head head_of_top(const struct part *part, const struct turn *turn,
                                    const struct top *top)
{
    struct span_head head = origin_of(part, turn);
    bool has_arrived = top->parent != turn->caller;

    head.context = &turn->context;
    head.id = top->id;
    head.parent = top->parent;
    head.parent_is_remote = top->parent;
    head.name = head.role = has_arrived ? TEXT("visit") : TEXT("request");
    head.kind = has_arrived ? KIND_CONSUMER : KIND_SERVER;
    head.start_ns = turn->occurrence.start_ns;
    head.end_ns = occurrence_until_ns(&turn->occurrence);
    return head;
}

/* Returns the first mark that is left. */
static uint32_t write_top(struct part *part, const struct turn *turn, const struct top *top,
                          const struct span_head *head)
{
    struct encoder *encoder = part->encoder;
    const struct request *request = part->request;
    bool has_lifecycle = encoder->view->trace->runs.at[request->run].has_lifecycle;
    struct text failure;
    uint32_t marks_left;

    encoder->bad_traceparents += part->outline.bad_traceparents && !turn->caller;
    encoder_begin(encoder, head);
    if (turn->occurrence.lacks_rows || (has_lifecycle && top->is_root && !turn->response))
        attribute_add_true(encoder_out(encoder), SPAN_ATTRIBUTES, TEXT("hoptrace.incomplete"));
    encoder_add_metadata(
        encoder, turn->admission ? encoder_metadata(encoder, request, turn->admission, 0) : NO_TEXT,
        turn->response ? encoder_metadata(encoder, request, turn->response, 1) : NO_TEXT);
    marks_left = add_marks(part, head, top->marks.first);
    /* A host that was not told the traceparent puts its share there. */
    if (turn->caller && top->has_half_hops && top->is_root)
        encoder_add_link(encoder, part->outline.ids.trace, part->outline.ids.root, TEXT("derived"));
    failure = outline_failure(&part->outline, encoder, request, turn);
    if (failure.at)
        encoder_add_error(encoder, failure);
    encoder_end(encoder);
    return marks_left;
}

/* A turn begins with its admission, even if rows that are stamped later were stored first. */
static bool begins_now(const struct part *part, const struct turn *turn, const struct top *top)
{
    return turn->admission ? part_age_of(part, turn->admission) == AGE_NEW
                           : top->has_new && !top->has_old;
}

static bool write_tops(struct part *part, bool closes)
{
    size_t count = part->tops.count;
    size_t owed = count - 1;
    bool holds_back = false;

    while (owed && part_age_of(part, part->outline.turns.at[owed].admission) != AGE_OLD)
        owed--;
    for (size_t i = 0; i < count; i++) {
        const struct turn *turn = &part->outline.turns.at[i];
        const struct top *top = &part->tops.at[i];
        struct span_head head = head_of_top(part, turn, top);
        bool is_due =
            (part->debt->has_top && i == owed) || (top->is_wanted && begins_now(part, turn, top));
        bool is_over = closes || i + 1 < count ||
                       (turn->response && part_age_of(part, turn->response) != AGE_LATER);
        uint32_t marks = top->marks.first;

        holds_back |= is_due && !is_over;
        if (is_due && is_over)
            marks = write_top(part, turn, top, &head);
        write_more_marks(part, head, marks);
    }
    return holds_back;
}

static void write_part(struct part *part, bool closes, int64_t given_up_ns)
{
    const struct pair_list *hops = pairs_find_hops(part);
    const struct pair_list *intervals =
        pairing_intervals(part->encoder->view->pairing, part->request);

    if (!closes)
        halves_hold(part, hops, intervals, given_up_ns);
    for (size_t i = 0; i < part->tops.count; i++)
        place_top(part, &part->outline.turns.at[i], &part->tops.at[i]);
    pairs_write_hops(part, hops);
    pairs_write_intervals(part, intervals);
    place_marks(part);
    write_spans(part);
    part->debt->has_top = write_tops(part, closes);
}

void part_write_ahead(struct part *part, int64_t given_up_ns)
{
    write_part(part, false, given_up_ns);
}

void part_write_rest(struct part *part)
{
    write_part(part, true, INT64_MAX);
    array_free(&part->debt->halves);
}

void part_free(struct part *part)
{
    outline_free(&part->outline);
    array_free(&part->events);
    array_free(&part->spans);
    array_free(&part->tops);
    array_free(&part->innermost);
    order_free(&part->spans_by_id);
    dictionary_free(&part->hop_counts);
    buffer_free(&part->name);
}
