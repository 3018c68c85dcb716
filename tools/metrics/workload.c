/* Sorts an occurrence's marks and intervals by stage, and says how the request ended. */
#include "tools/metrics/workload.h"

#include <math.h>

#include "proto/clock.h"
#include "storage/json.h"

static const char *const failure_reasons[] = {"client_abort", "client_disconnect", "stage_error"};

struct outcome {
    struct observation where; /* of the response, or else of the first failure */
    int64_t admitted_ns;
    int64_t answered_ns;
    uint32_t finish_reason;
    uint32_t failure_reason;
    bool has_failed;
};

#define NO_OUTCOME ((struct outcome){.admitted_ns = HT_NO_VALUE, .answered_ns = HT_NO_VALUE})

void episodes_visit(struct pairing *pairing, const struct request *request, episode_visitor *visit,
                    void *context)
{
    const struct occurrence_list *list = pairing_occurrences(pairing, request);
    struct episode episode = {.request = *request};

    for (size_t i = 0; i < list->count; i++) {
        episode.occurrence = &list->at[i];
        episode.request.event_count = list->at[i].events;
        episode.number = (uint32_t)i + 1;
        episode.is_last = i + 1 == list->count;
        visit(&episode, context);
        episode.request.events += list->at[i].events;
    }
}

static bool says_no(const struct fields *fields, const struct observer *observer,
                    enum word_field field)
{
    return fields_say(fields, observer, field, "false") || fields_say(fields, observer, field, "0");
}

static struct text name_of(const struct observer *observer, const struct event *event)
{
    return trace_text(observer->trace, trace_shape(observer->trace, event->shape)->name);
}

static void learn_replicas(struct workload *workload, const struct request *request)
{
    struct observer *observer = workload->observer;

    for (const struct event *event = request->events;
         event < request->events + request->event_count; event++) {
        if (text_equals(name_of(observer, event), TEXT(WORKLOAD_EVENT)))
            works_name_replica(
                &workload->works,
                observer_symbol(observer, trace_shape(observer->trace, event->shape)->stage),
                observer_json(observer, json_member(observer_metadata(observer, request, event),
                                                    TEXT("replica_id"))));
    }
}

static void note_ending(struct outcome *outcome, const struct observer *observer,
                        const struct observation *where, const struct fields *fields)
{
    if (fields->words[FIELD_FINISH_REASON])
        outcome->finish_reason = fields->words[FIELD_FINISH_REASON];
    if (!outcome->failure_reason && !says_no(fields, observer, FIELD_FAILURE_REASON))
        outcome->failure_reason = fields->words[FIELD_FAILURE_REASON];
    if (outcome->has_failed ||
        !(outcome->failure_reason || says_no(fields, observer, FIELD_SUCCESS)))
        return;
    outcome->has_failed = true;
    outcome->where = *where;
}

static void take_mark(struct workload *workload, struct outcome *outcome, struct observation where,
                      struct text metadata)
{
    struct fields fields;
    struct work *work;

    fields_clear(&fields);
    fields_read(&fields, workload->observer, metadata);
    if (fields.words[FIELD_REPLICA])
        where.facet.traits[TRAIT_REPLICA] = fields.words[FIELD_REPLICA];
    works_fill_replicas(&workload->works, &where);
    work = works_at(&workload->works, &where);
    work->where.time_ns = where.time_ns;
    work->where.row = where.row;
    fields_update(&work->fields, &fields);
    note_ending(outcome, workload->observer, &where, &fields);
}

static void take_events(struct workload *workload, struct outcome *outcome,
                        const struct request *request)
{
    struct observer *observer = workload->observer;

    for (const struct event *event = request->events;
         event < request->events + request->event_count; event++) {
        struct text name = name_of(observer, event);
        struct observation where;
        struct fields fields;

        if (text_equals(name, TEXT(WORKLOAD_EVENT))) {
            where = observer_at_event(observer, event);
            take_mark(workload, outcome, where, observer_metadata(observer, request, event));
        } else if (text_equals(name, TEXT(ADMISSION_EVENT))) {
            outcome->admitted_ns = event->time_ns;
        } else if (text_equals(name, TEXT(RESPONSE_EVENT))) {
            where = observer_at_event(observer, event);
            fields_clear(&fields);
            fields_read(&fields, observer, observer_metadata(observer, request, event));
            note_ending(outcome, observer, &where, &fields);
            outcome->answered_ns = event->time_ns;
            outcome->where = outcome->has_failed ? outcome->where : where;
        }
    }
}

static bool lane_is(const struct lane *lane, const char *open, const char *close)
{
    return strcmp(lane->open, open) == 0 && strcmp(lane->close, close) == 0;
}

static void take_intervals(struct workload *workload, const struct request *request)
{
    struct observer *observer = workload->observer;
    const struct pair_list *intervals = pairing_intervals(observer->pairing, request);

    for (const struct pair *pair = intervals->at; pair < intervals->at + intervals->count; pair++) {
        const struct lane *lane = pairing_lane(observer->pairing, pair->kind);
        bool is_generation = lane_is(lane, "stage_input_received", "stage_complete");
        struct observation where;
        struct work *work;
        double *total_ms;

        if (!pair->first || !pair->second ||
            !(is_generation || lane_is(lane, "scheduler_queue_enter", "scheduler_prefill_start")))
            continue;
        where = observer_at_event(observer, pair->first);
        works_fill_replicas(&workload->works, &where);
        work = works_at(&workload->works, &where);
        total_ms = is_generation ? &work->generation_ms : &work->in_queue_ms;
        *total_ms =
            fmax(*total_ms, 0) + (double)(pair->second->time_ns - pair->first->time_ns) / HT_MS;
    }
}

/* Later stages take in what earlier ones put out, so only the first one's input counts. */
static void observe_works(struct workload *workload, bool is_whole)
{
    const struct works *works = &workload->works;
    struct observation where = {0};
    double tokens_in = NAN;
    double tokens_out = NAN;

    for (const struct work *work = works->list.at; work < works->list.at + works->list.count;
         work++) {
        const double *numbers = work->fields.numbers;

        work_observe(work, workload->observer, is_whole);
        if (isnan(numbers[FIELD_TOKENS_IN]) && isnan(numbers[FIELD_TOKENS_OUT]))
            continue;
        if (isnan(tokens_out))
            tokens_in = fmax(numbers[FIELD_TOKENS_IN], 0);
        tokens_out = fmax(tokens_out, 0) + fmax(numbers[FIELD_TOKENS_OUT], 0);
        where = work->where;
    }
    where.facet.traits[TRAIT_STAGE] = where.facet.traits[TRAIT_REPLICA] = 0;
    observer_add(workload->observer, &where, METRIC_PROMPT_TOKENS, tokens_in);
    observer_add(workload->observer, &where, METRIC_TOTAL_TOKENS, tokens_in + tokens_out);
}

static struct text normal_reason(struct text reason)
{
    for (size_t i = 0; i < COUNT_OF(failure_reasons); i++) {
        if (text_equals(reason, text_of(failure_reasons[i])))
            return text_of(failure_reasons[i]);
    }
    return TEXT("unknown");
}

static void observe_outcome(struct observer *observer, const struct outcome *outcome)
{
    struct observation where = outcome->where;
    uint32_t *detail = &where.facet.traits[TRAIT_DETAIL];

    where.facet.traits[TRAIT_STAGE] = where.facet.traits[TRAIT_REPLICA] = 0;
    if (outcome->has_failed) {
        *detail = observer_word(observer,
                                normal_reason(observer_text(observer, outcome->failure_reason)));
        observer_add(observer, &where, METRIC_FAILED, 1);
        *detail = observer_word(observer, TEXT("abort"));
        observer_add(observer, &where, METRIC_FINISHED, 1);
    } else if (outcome->answered_ns != HT_NO_VALUE) {
        if (outcome->admitted_ns != HT_NO_VALUE)
            observer_add(observer, &where, METRIC_END_TO_END,
                         (double)(outcome->answered_ns - outcome->admitted_ns) / HT_MS);
        *detail =
            outcome->finish_reason ? outcome->finish_reason : observer_word(observer, TEXT("stop"));
        observer_add(observer, &where, METRIC_FINISHED, 1);
    }
}

bool workload_observe(struct workload *workload, const struct episode *episode)
{
    const struct occurrence *occurrence = episode->occurrence;
    struct observer *observer = workload->observer;
    struct outcome outcome = NO_OUTCOME;
    size_t first = observer->list.count;
    bool was_admitted =
        occurrence->admitted ||
        (occurrence->lacks_rows && observer->trace->runs.at[episode->request.run].has_admissions);

    works_clear(&workload->works);
    learn_replicas(workload, &episode->request);
    take_events(workload, &outcome, &episode->request);
    take_intervals(workload, &episode->request);
    streams_observe(&workload->streams, observer, &workload->works, &episode->request,
                    occurrence->admitted     ? outcome.admitted_ns
                    : occurrence->lacks_rows ? HT_NO_VALUE
                                             : occurrence->start_ns);
    observe_works(workload, !occurrence->lacks_rows);
    observe_outcome(observer, &outcome);
    if (occurrence->lacks_rows && (occurrence->answered || outcome.has_failed))
        observer_add(observer, &(struct observation){.process = outcome.where.process},
                     METRIC_PARTIAL, 1);
    for (size_t i = first; i < observer->list.count; i++)
        observer->list.at[i].occurrence = episode->number;
    return !was_admitted || occurrence->answered || outcome.has_failed || !episode->is_last;
}

bool workload_needs_start(struct workload *workload, const struct request *request,
                          int64_t first_new_event)
{
    struct observer *observer = workload->observer;
    const struct occurrence_list *list = pairing_occurrences(observer->pairing, request);
    bool waits_for_end = observer->trace->runs.at[request->run].has_admissions &&
                         list->count == 1 && !list->at->answered;

    /* The next admission ends it too. */
    for (size_t i = 0; list->at->lacks_rows && i < list->at->events + (list->count > 1); i++) {
        const struct event *event = &request->events[i];
        struct text name = name_of(observer, event);
        struct outcome outcome = NO_OUTCOME;
        struct fields fields;

        if (event->id < first_new_event)
            continue;
        if (text_equals(name, TEXT(RESPONSE_EVENT)) ||
            (text_equals(name, TEXT(ADMISSION_EVENT)) && !list->at->answered))
            return true;
        if (!text_equals(name, TEXT(WORKLOAD_EVENT)))
            continue;
        fields_clear(&fields);
        fields_read(&fields, observer, observer_metadata(observer, request, event));
        note_ending(&outcome, observer, &outcome.where, &fields);
        if (!waits_for_end || outcome.has_failed)
            return true;
    }
    return false;
}

void workload_observe_entry(struct workload *workload, const struct entry *entry)
{
    struct outcome outcome = NO_OUTCOME;

    works_clear(&workload->works);
    take_mark(workload, &outcome, observer_at_entry(workload->observer, entry), entry->metadata);
    observe_works(workload, true);
    observe_outcome(workload->observer, &outcome);
}

void workload_free(struct workload *workload)
{
    works_free(&workload->works);
    array_free(&workload->streams);
}
