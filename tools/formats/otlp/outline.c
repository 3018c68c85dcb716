/* Splits a request into turns, each in the trace that its traceparent names, or else the derived.
 */
#include "tools/formats/otlp/outline.h"

#include "storage/json.h"
#include "tools/metrics/fields.h"

enum {
    TRACESTATE_MAX_BYTES = 8192
};

static bool mentions_traceparent(struct text json)
{
    static const char key[] = "\"traceparent\"";

    return json.bytes >= sizeof(key) && memmem(json.at, json.bytes, key, sizeof(key) - 1);
}

static const struct meaning *learn(struct outline *outline, const struct trace *trace, uint32_t id)
{
    const struct shape *shape = trace_shape(trace, id);
    struct text name = trace_text(trace, shape->name);
    struct meaning *meaning = &outline->meanings.at[id];

    if (!meaning->is_known)
        *meaning = (struct meaning){.hop = shape->peer ? hop_event_named(name) : NULL,
                                    .is_known = true,
                                    .is_admission = text_equals(name, TEXT(ADMISSION_EVENT)),
                                    .is_response = text_equals(name, TEXT(RESPONSE_EVENT)),
                                    .tells_outcome = text_equals(name, TEXT(RESPONSE_EVENT)) ||
                                                     text_equals(name, TEXT(WORKLOAD_EVENT)),
                                    .has_traceparent =
                                        mentions_traceparent(trace_text(trace, shape->head)) ||
                                        mentions_traceparent(trace_text(trace, shape->tail))};
    return meaning;
}

static void take_traceparent(struct outline *outline, struct encoder *encoder, struct turn *turn,
                             struct text metadata)
{
    struct buffer *scratch = &encoder->scratch[1];
    struct text text = json_as_text(json_member(metadata, TEXT("traceparent")), scratch);
    struct traceparent given;

    if (!text.bytes)
        return;
    if (!traceparent_parse(text, &given)) {
        outline->bad_traceparents++;
        return;
    }
    turn->caller = given.parent;
    turn->context.trace = given.trace;
    turn->context.flags = given.flags;
    text = json_as_text(json_member(metadata, TEXT("tracestate")), scratch);
    if (text.bytes <= TRACESTATE_MAX_BYTES)
        turn->context.state = buffer_keep(&encoder->states, text);
}

static void read_turn(struct outline *outline, struct encoder *encoder,
                      const struct request *request, struct turn *turn)
{
    for (size_t i = turn->first_event; i < turn->end_event; i++) {
        const struct event *event = &request->events[i];
        const struct meaning *meaning = learn(outline, encoder->view->trace, event->shape);

        turn->admission = meaning->is_admission ? event : turn->admission;
        turn->response = meaning->is_response && !turn->response ? event : turn->response;
        if (!turn->caller && (meaning->has_traceparent || mentions_traceparent(buffer_slice(
                                                              request->metadata, event->metadata))))
            take_traceparent(outline, encoder, turn, encoder_metadata(encoder, request, event, 0));
    }
    for (size_t i = turn->first_span; i < turn->end_span && !turn->caller; i++) {
        struct text metadata = buffer_slice(request->metadata, request->spans[i].metadata);

        /* A batch's cannot be that of all its members. */
        if (!request->spans[i].is_batch && mentions_traceparent(metadata))
            take_traceparent(outline, encoder, turn, metadata);
    }
}

void outline_draw(struct outline *outline, struct encoder *encoder, const struct request *request)
{
    const struct trace *trace = encoder->view->trace;
    const struct occurrence_list *occurrences =
        pairing_occurrences(encoder->view->pairing, request);
    size_t events = 0;
    size_t spans = 0;

    outline->ids = ids_of_request(trace->runs.at[request->run].name, request->name);
    outline->turns.count = 0;
    outline->bad_traceparents = 0;
    array_extend(&outline->meanings, trace->catalog.shapes.count);
    for (size_t i = 0; i < occurrences->count; i++) {
        struct turn *turn = array_push(&outline->turns);

        *turn = (struct turn){.occurrence = occurrences->at[i],
                              .first_event = events,
                              .first_span = spans,
                              .context = {outline->ids.trace, FLAG_SAMPLED, {0}, request->name}};
        turn->end_event = events += turn->occurrence.events;
        turn->end_span = spans += turn->occurrence.spans;
        read_turn(outline, encoder, request, turn);
    }
}

static bool says_no(struct text word)
{
    return text_equals(word, TEXT("false")) || text_equals(word, TEXT("0"));
}

struct text outline_failure(const struct outline *outline, struct encoder *encoder,
                            const struct request *request, const struct turn *turn)
{
    struct text failure = NO_TEXT;

    for (size_t i = turn->first_event; i < turn->end_event; i++) {
        struct buffer *scratch = &encoder->scratch[1];
        struct text metadata;
        struct text reason;

        if (!outline_meaning(outline, &request->events[i])->tells_outcome)
            continue;
        metadata = encoder_metadata(encoder, request, &request->events[i], 0);
        reason = json_as_text(json_member(metadata, TEXT("failure_reason")), scratch);
        if (reason.bytes && !says_no(reason))
            return reason;
        if (says_no(json_as_text(json_member(metadata, TEXT("success")), scratch)))
            failure = TEXT("unknown");
    }
    return failure;
}

void outline_free(struct outline *outline)
{
    array_free(&outline->turns);
    array_free(&outline->meanings);
}
