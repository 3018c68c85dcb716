/* Decides when a request is ready, since a span that has been sent cannot be amended. */
#include "tools/formats/otlp/sweep.h"

#include "proto/clock.h"

/* How long a request must be quiet: after its response, without one, and while it is expected. */
#define ANSWERED_NS HT_SECOND
#define QUIET_NS (5 * HT_SECOND)
#define EXPECTED_NS (600 * HT_SECOND)
/* The longest that a finished span waits for the rest of its request. */
#define HOLD_NS (60 * HT_SECOND)

enum {
    BATCH_REQUESTS = 2048,
    LOADER_LAG_BYTES = 64 << 10,
    LOOK_NS_PER_ROW = 50000,
    PAUSE = 1,
};

struct round {
    struct sweep *sweep;
    const struct sweep_step *step;
    struct backlog backlog;
    struct encoder encoder;
    struct loose_spans loose;
    struct part part;
    int64_t now_ns;
    int64_t kept_ns; /* how long retention leaves a row; INT64_MAX if for good */
    int64_t hold_ns;
    int64_t half_ns; /* the longest that one end of a pair waits for the other */
    int64_t last_request;
    ARRAY(struct held_request) still_held;
};

static bool has_enough(const struct round *round)
{
    return round->step->bundle->bytes.count >= round->step->enough_bytes;
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static struct held_request *find_held(const struct sweep *sweep, int64_t id)
{
    _Static_assert(offsetof(struct held_request, id) == 0, "backlog_compare_ids reads it");
    return sweep->held.count ? bsearch(&id, sweep->held.at, sweep->held.count,
                                       sizeof(*sweep->held.at), backlog_compare_ids)
                             : NULL;
}

/* One that opened before the response, if there is one, has been abandoned. */
static bool has_open_interval(const struct round *round, const struct event *response)
{
    const struct request *request = round->part.request;
    struct pairing *pairing = round->step->view->pairing;
    const struct pair_list *intervals;

    if (response && response + 1 == request->events + request->event_count)
        return false;
    intervals = pairing_intervals(pairing, request);
    for (size_t i = 0; i < intervals->count; i++) {
        const struct pair *pair = &intervals->at[i];

        if (!pair->second && (!response || pair->first > response) &&
            pairing_lane(pairing, pair->kind)->is_start_end &&
            backlog_is_running(&round->backlog, pair->first->thread))
            return true;
    }
    return false;
}

/* How long the request must be quiet to count as over. */
static int64_t patience_ns(const struct round *round, const struct turn *last)
{
    const struct part *part = &round->part;

    /* Stamps that a program has put in the future say nothing of when it was last heard from. */
    if (round->step->is_final || !round->backlog.is_live ||
        part->latest_ns > round->now_ns + HOLD_NS)
        return 0;
    if (part->has_running_span)
        return EXPECTED_NS;
    if (last->response)
        return has_open_interval(round, last->response) ? EXPECTED_NS : ANSWERED_NS;
    if (last->admission && backlog_is_running(&round->backlog, last->admission->thread))
        return EXPECTED_NS;
    return has_open_interval(round, NULL) ? EXPECTED_NS : QUIET_NS;
}

/* One that may end at any time is read less often the older and longer it is. */
static int64_t next_look_ns(const struct round *round, const struct turn *last, int64_t patience)
{
    const struct request *request = round->part.request;
    int64_t rows = (int64_t)(request->event_count + request->span_count);
    int64_t look_ns = round->now_ns + least(rows * LOOK_NS_PER_ROW, round->hold_ns / 4);
    int64_t over_ns =
        least(round->part.latest_ns, round->now_ns) + least(patience, round->hold_ns / 2);

    if (patience == EXPECTED_NS)
        return look_ns + least(round->now_ns / 8 - last->occurrence.start_ns / 8, HT_SECOND);
    return over_ns > look_ns ? over_ns : look_ns;
}

/* Retention spares open spans, but a request without one must go while it has rows. */
static bool is_over(const struct round *round, int64_t patience)
{
    const struct part *part = &round->part;

    if (!part->has_running_span)
        patience = least(patience, round->kept_ns / 4 * 3);
    return !part->is_growing && (!patience || round->now_ns - patience >= part->latest_ns);
}

/* Returns whether all that was new has now gone, or is in the debt. */
static bool write_if_due(struct round *round, int64_t patience)
{
    struct part *part = &round->part;
    int64_t overdue_ns = round->now_ns - round->half_ns;
    /* Halves that are nearly due go too, or each would make a part of its own. */
    int64_t given_up_ns = overdue_ns + least(round->hold_ns, round->half_ns / 2);
    bool has_news = part->oldest_new_ns != INT64_MAX;

    if (!has_news && !debt_is_open(part->debt))
        return true;
    if (is_over(round, patience))
        part_write_rest(part);
    else if (part->oldest_new_ns <= round->now_ns - round->hold_ns ||
             part->oldest_half_ns <= overdue_ns)
        part_write_ahead(part, given_up_ns);
    else
        return !has_news;
    return true;
}

static int take_request(const struct request *request, void *context)
{
    struct round *round = context;
    struct sweep *sweep = round->sweep;
    struct part *part = &round->part;
    struct held_request *known = find_held(sweep, request->id);
    struct held_request held =
        known ? *known : (struct held_request){request->id, .from = sweep->from};
    const struct turn *last;
    int64_t patience;
    bool is_written;

    if (known)
        known->debt = (struct debt){0}; /* `held` owns its list now */
    part_begin(part, request, &held.from, &sweep->to, &held.debt);
    last = &part->outline.turns.at[part->outline.turns.count - 1];
    patience = patience_ns(round, last);
    is_written = write_if_due(round, patience);
    if (is_written)
        held.from = sweep->to;
    if (!is_written || debt_is_open(&held.debt)) {
        held.look_ns = next_look_ns(round, last, patience);
        *array_push(&round->still_held) = held;
    } else {
        array_free(&held.debt.halves);
    }
    round->last_request = request->id;
    return has_enough(round) && !round->step->view->options->filter.request.at ? PAUSE : 0;
}

static bool is_worth_a_look(const struct round *round, const struct held_request *held)
{
    return !round->backlog.is_live || held->look_ns <= round->now_ns;
}

/* Lists the next requests as JSON, and returns the id up to which that list is complete. */
static int64_t choose_requests(struct round *round, struct buffer *json)
{
    const struct sweep *sweep = round->sweep;
    struct id_list ids = {0};
    int64_t reach = INT64_MAX;
    size_t kept = 0;

    backlog_find_requests(&round->backlog,
                          (struct backlog_range){&sweep->from, &sweep->to, sweep->after},
                          BATCH_REQUESTS, &ids);
    if (ids.count == BATCH_REQUESTS)
        reach = ids.at[ids.count - 1];
    for (size_t i = 0; i < ids.count; i++) {
        if (!find_held(sweep, ids.at[i]))
            ids.at[kept++] = ids.at[i];
    }
    ids.count = kept;
    for (size_t i = 0; i < sweep->held.count; i++) {
        const struct held_request *held = &sweep->held.at[i];

        if (held->id > sweep->after && held->id <= reach && is_worth_a_look(round, held))
            *array_push(&ids) = held->id;
    }
    array_sort(&ids, backlog_compare_ids);
    buffer_add_byte(json, '[');
    for (size_t i = 0; i < ids.count; i++) {
        buffer_add(json, i ? TEXT(",") : TEXT(""));
        buffer_add_integer(json, ids.at[i]);
    }
    buffer_add_byte(json, ']');
    array_free(&ids);
    return reach;
}

/* These three return true when their phase is over. */
static bool sweep_requests(struct round *round)
{
    CLEANUP(buffer_free) struct buffer ids = {0};
    struct sweep *sweep = round->sweep;
    struct request_query query = view_query(round->step->view);
    int64_t reach = query.name.at ? INT64_MAX : choose_requests(round, &ids);

    query.ids = query.name.at ? NO_TEXT : buffer_text(&ids);
    query.progress = NULL;
    query.with_spans = query.with_metadata = true;
    round->still_held.count = 0;
    if (view_visit(round->step->view, &query, take_request, round) == PAUSE)
        reach = round->last_request;
    for (size_t i = 0; i < sweep->held.count; i++) {
        struct held_request *held = &sweep->held.at[i];

        if (held->id <= sweep->after || held->id > reach || !is_worth_a_look(round, held))
            *array_push(&round->still_held) = *held;
        else
            array_free(&held->debt.halves);
    }
    array_sort(&round->still_held, backlog_compare_ids);
    sweep->held.count = 0;
    for (size_t i = 0; i < round->still_held.count; i++)
        *array_push(&sweep->held) = round->still_held.at[i];
    sweep->after = reach;
    return reach == INT64_MAX;
}

static bool take_loose_span(const struct span *span, struct text metadata, void *context)
{
    struct round *round = context;
    const struct view *view = round->step->view;
    bool is_new = span->duration_ns != HT_NO_VALUE || round->step->is_final ||
                  (backlog_span_is_after(&round->backlog, span, &round->sweep->from) &&
                   !backlog_span_is_after(&round->backlog, span, &round->sweep->to));

    if (is_new && encoder_wants(&round->encoder, span) &&
        view_wants_process(view, trace_process(view->trace, span->thread)))
        loose_add(&round->loose, span, metadata);
    return has_enough(round);
}

static bool sweep_loose_spans(struct round *round)
{
    struct sweep *sweep = round->sweep;
    struct backlog_range range = {&sweep->from, &sweep->to, sweep->after};
    bool has_paused =
        !round->step->view->options->filter.request.at &&
        (sweep->phase == SWEEP_OPEN_SPANS ? backlog_open_spans : backlog_finished_spans)(
            &round->backlog, &range, take_loose_span, round);

    sweep->after = range.after;
    return !has_paused;
}

/* Returns how many there were. */
static int64_t drop_expired(struct id_list *halves, int64_t last_expired)
{
    size_t count = halves->count;

    halves->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (halves->at[i] > last_expired)
            halves->at[halves->count++] = halves->at[i];
    }
    return (int64_t)(count - halves->count);
}

static void note_expiry(struct sweep *sweep, const struct backlog *backlog)
{
    struct position taken = sweep->from.rows;
    struct position expired = backlog->expired;

    for (size_t i = 0; i < sweep->held.count; i++) {
        struct held_request *held = &sweep->held.at[i];

        sweep->expired_events += drop_expired(&held->debt.halves, expired.event);
        taken.event = least(taken.event, held->from.rows.event);
        taken.finish = least(taken.finish, held->from.rows.finish);
    }
    /* What had gone before the first step was never this sweep's to take. */
    if (sweep->to.rows.chunk) {
        taken.event = taken.event > sweep->expired.event ? taken.event : sweep->expired.event;
        sweep->expired_events += expired.event > taken.event ? expired.event - taken.event : 0;
        sweep->has_expired_spans |=
            expired.finish > taken.finish && expired.finish > sweep->expired.finish;
    }
    sweep->expired = expired;
}

static void read_clock(struct round *round)
{
    const struct trace *trace = round->step->view->trace;
    int64_t wall_ns = ht_clock_ns(CLOCK_REALTIME);

    /* While the loader is behind, a request only seems quiet. */
    round->now_ns = trace->waiting_bytes > LOADER_LAG_BYTES || wall_ns < round->backlog.collected_ns
                        ? round->backlog.collected_ns
                        : wall_ns;
    round->kept_ns = INT64_MAX;
    round->half_ns = EXPECTED_NS;
    if (trace->expired_until_ns != HT_NO_VALUE && trace->expired_until_ns < round->now_ns)
        round->kept_ns = round->now_ns - trace->expired_until_ns;
    for (size_t i = 1; i < trace->recordings.count; i++) {
        const struct recording *recording = &trace->recordings.at[i];

        if (!recording->finished && recording->retention.age_ns)
            round->kept_ns = least(round->kept_ns, recording->retention.age_ns);
        /* How long a size lasts is unknown until it has been reached. */
        if (!recording->finished && recording->retention.max_bytes &&
            trace->expired_until_ns == HT_NO_VALUE)
            round->half_ns = HOLD_NS;
    }
    round->half_ns = least(round->half_ns, round->kept_ns / 4);
    round->hold_ns = least(HOLD_NS, round->kept_ns / 4);
}

static void run_round(struct round *round)
{
    struct sweep *sweep = round->sweep;
    const struct database *database = round->step->view->trace->database;

    note_expiry(sweep, &round->backlog);
    read_clock(round);
    if (sweep->phase == SWEEP_AT_REST) {
        sweep->to = round->backlog.end;
        sweep->phase = SWEEP_REQUESTS;
    }
    while (sweep->phase != SWEEP_AT_REST && !has_enough(round) && !database->error) {
        if (sweep->phase == SWEEP_REQUESTS ? sweep_requests(round) : sweep_loose_spans(round)) {
            sweep->phase = sweep->phase == SWEEP_OPEN_SPANS ? SWEEP_AT_REST : sweep->phase + 1;
            sweep->after = 0;
        }
    }
    if (sweep->phase == SWEEP_AT_REST)
        sweep->from = sweep->to;
    sweep->bad_traceparents += round->encoder.bad_traceparents;
    sweep->is_live = round->backlog.is_live;
    sweep->has_caught_up = sweep->phase == SWEEP_AT_REST &&
                           memcmp(&sweep->from, &round->backlog.end, sizeof(sweep->from)) == 0;
}

int sweep_advance(struct sweep *sweep, const struct sweep_step *step)
{
    struct round round = {.sweep = sweep, .step = step};

    round.encoder = (struct encoder){step->view, &round.backlog, step->bundle, step->given,
                                     .is_final = step->is_final};
    round.loose.encoder = round.part.encoder = &round.encoder;
    round.part.loose = &round.loose;
    bundle_empty(step->bundle);
    backlog_open(&round.backlog, step->view->trace, &sweep->floors);
    run_round(&round);
    array_free(&round.still_held);
    part_free(&round.part);
    loose_free(&round.loose);
    encoder_free(&round.encoder);
    backlog_close(&round.backlog);
    return step->view->trace->database->error;
}

void sweep_show_progress(const struct sweep *sweep, const struct progress *progress)
{
    if (sweep->phase == SWEEP_REQUESTS)
        progress_update(progress, "converting requests", (uint64_t)sweep->after,
                        (uint64_t)sweep->to.rows.request);
    else if (sweep->phase == SWEEP_FINISHED_SPANS)
        progress_update(progress, "converting spans", (uint64_t)sweep->after,
                        (uint64_t)sweep->to.rows.finish);
}

void sweep_warn_of_traceparents(struct sweep *sweep, const struct view_options *options)
{
    CLEANUP(buffer_free) struct buffer message = {0};
    int64_t count = sweep->bad_traceparents;

    buffer_printf(&message,
                  "%s %s a traceparent that is not VERSION-TRACE-PARENT-FLAGS in lowercase hex, "
                  "and so the trace id of the run and request",
                  grouped(count).text, plural(count, "request has", "requests have"));
    if (count)
        options->warn(buffer_string(&message));
    sweep->bad_traceparents = 0;
}

void sweep_tell_omissions(const struct view *view, void (*hear)(const char *message))
{
    CLEANUP(buffer_free) struct buffer message = {0};
    const struct trace *trace = view->trace;
    int64_t events = trace_events_without_request(view->trace, view->run);
    int64_t gauges = 0;

    for (size_t i = 1; i < trace->processes.count; i++) {
        if (view_wants_process(view, &trace->processes.at[i]))
            gauges += trace->processes.at[i].gauges;
    }
    buffer_printf(&message, "OTLP traces have no place for %s gauge %s and %s %s without a request",
                  grouped(gauges).text, plural(gauges, "value", "values"), grouped(events).text,
                  plural(events, "mark", "marks"));
    if ((events || gauges) && !view->options->filter.request.at)
        hear(buffer_string(&message));
}

void sweep_free(struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->held.count; i++)
        array_free(&sweep->held.at[i].debt.halves);
    array_free(&sweep->held);
    dictionary_free(&sweep->floors);
    *sweep = (struct sweep){0};
}
