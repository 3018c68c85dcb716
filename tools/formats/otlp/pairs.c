/* A pair is as new as its newer end. A lone send has an id that its receiver can derive too. */
#include "tools/formats/otlp/pairs.h"

static struct route route_of(const struct part *part, const struct event *event)
{
    const struct hop_event *hop = outline_meaning(&part->outline, event)->hop;
    const struct shape *shape = trace_shape(part->encoder->view->trace, event->shape);

    return hop->is_send ? (struct route){shape->stage, shape->peer, hop->kind}
                        : (struct route){shape->peer, shape->stage, hop->kind};
}

/* The k-th send of a route and chunk on one host goes with the k-th receive on another. */
static void number_half_hops(struct part *part)
{
    const struct trace *trace = part->encoder->view->trace;

    dictionary_clear(&part->hop_counts);
    for (size_t i = 0; i < part->request->event_count; i++) {
        const struct event *event = &part->request->events[i];
        const struct hop_event *hop = outline_meaning(&part->outline, event)->hop;
        struct route route;
        uint64_t key;
        int64_t earlier;

        if (!hop)
            continue;
        route = route_of(part, event);
        key = id_with_text(part->outline.ids.seed, trace_text(trace, route.src));
        key = id_with(id_with_text(key, trace_text(trace, route.dst)), hop->is_chunk);
        key = id_with(key, hop->is_chunk ? (uint64_t)event->chunk_id : 0);
        earlier = (*dictionary_slot(&part->hop_counts, key + hop->is_send, TEXT("")))++;
        if (!part->events.at[i].is_paired_hop)
            part->events.at[i].send_id = id_with(key, (uint64_t)earlier);
    }
}

const struct pair_list *pairs_find_hops(struct part *part)
{
    const struct pair_list *hops = pairing_hops(part->encoder->view->pairing, part->request);

    for (const struct pair *hop = hops->at; hop && hop < hops->at + hops->count; hop++) {
        if (hop->first && hop->second)
            part_note_of(part, hop->first)->is_paired_hop =
                part_note_of(part, hop->second)->is_paired_hop = true;
        else if (hop->second)
            part_note_of(part, hop->second)->lacks_send = true;
    }
    for (size_t i = 0; i < part->request->event_count; i++) {
        if (outline_meaning(&part->outline, &part->request->events[i])->hop &&
            !part->events.at[i].is_paired_hop) {
            number_half_hops(part);
            break;
        }
    }
    return hops;
}

const struct event *pairs_arrival(const struct part *part, const struct turn *turn)
{
    const struct trace *trace = part->encoder->view->trace;
    const struct event *first = part->request->events + turn->first_event;
    const struct event *end = part->request->events + turn->end_event;
    const struct event *event = first;

    while (event < end && !outline_meaning(&part->outline, event)->hop)
        event++;
    if (event == end || outline_meaning(&part->outline, event)->hop->is_send ||
        part_note_of(part, event)->is_paired_hop)
        return NULL;
    /* If the sending stage has been at work here, it merely did not record the send. */
    for (; first < event; first++) {
        if (trace_shape(trace, first->shape)->stage == route_of(part, event).src)
            return NULL;
    }
    return event;
}

static enum age age_of_end(const struct part *part, const struct event *end, bool is_hop)
{
    return part_belongs_to(part, end, is_hop) ? part_note_of(part, end)->age
                                              : part_age_of(part, end);
}

static bool is_new(struct part *part, const struct event *first, const struct event *second,
                   bool is_hop)
{
    enum age one = age_of_end(part, first, is_hop);
    enum age other = age_of_end(part, second, is_hop);

    part_note_of(part, first)->is_in_a_span = part_note_of(part, second)->is_in_a_span = true;
    return (one > other ? one : other) == AGE_NEW;
}

/* A child of the top of the first event's turn, in the place of the second. */
static struct span_head head_between(struct part *part, const struct event *first,
                                     const struct event *second)
{
    uint32_t turn = part_note_of(part, first)->turn;
    uint64_t id =
        id_with(part->outline.ids.seed, encoder_process_seed(part->encoder, second->thread));

    part->tops.at[turn].is_wanted = true;
    id = id_with(id_with(id, (uint64_t)first->id), (uint64_t)second->id);
    return (struct span_head){.context = &part->outline.turns.at[turn].context,
                              .id = id_with(id, (uint64_t)second->time_ns),
                              .parent = part->tops.at[turn].id,
                              .name = buffer_text(&part->name),
                              .kind = KIND_INTERNAL,
                              .start_ns = first->time_ns,
                              .end_ns = second->time_ns,
                              .shape = second->shape,
                              .thread = second->thread};
}

static void name_as(struct part *part, struct text first, struct text second)
{
    part->name.count = 0;
    buffer_add(&part->name, first);
    buffer_add(&part->name, TEXT("->"));
    buffer_add(&part->name, second);
}

static void add_metadata(struct part *part, const struct event *first, const struct event *second)
{
    struct encoder *encoder = part->encoder;

    encoder_add_metadata(
        encoder, first == second ? NO_TEXT : encoder_metadata(encoder, part->request, first, 0),
        encoder_metadata(encoder, part->request, second, 1));
}

static bool wants_hop(const struct view *view, struct route route, const struct event *event)
{
    return (view_wants_stage(view, route.src) || view_wants_stage(view, route.dst)) &&
           view_wants_time(view, event->time_ns);
}

static void add_route(struct encoder *encoder, struct route route)
{
    const struct trace *trace = encoder->view->trace;
    struct buffer *out = encoder_out(encoder);

    attribute_add_text(out, SPAN_ATTRIBUTES, TEXT("hoptrace.hop.src"),
                       trace_text(trace, route.src));
    attribute_add_text(out, SPAN_ATTRIBUTES, TEXT("hoptrace.hop.dst"),
                       trace_text(trace, route.dst));
    attribute_add_text(out, SPAN_ATTRIBUTES, TEXT("hoptrace.hop.kind"), text_of(route.kind));
}

static void write_hop(struct part *part, const struct event *send, const struct event *receive)
{
    struct encoder *encoder = part->encoder;
    const struct trace *trace = encoder->view->trace;
    struct route route = route_of(part, send);
    int64_t early_ns = send->time_ns - receive->time_ns;
    struct span_head head;

    if (!is_new(part, send, receive, true) || !wants_hop(encoder->view, route, send))
        return;
    name_as(part, trace_text(trace, route.src), trace_text(trace, route.dst));
    head = head_between(part, send, receive);
    head.role = TEXT("hop");
    head.kind = KIND_CONSUMER;
    /* A span cannot end before it starts. */
    if (early_ns > 0)
        head.start_ns = head.end_ns;
    encoder_begin(encoder, &head);
    add_route(encoder, route);
    if (early_ns > 0)
        attribute_add_integer(encoder_out(encoder), SPAN_ATTRIBUTES, TEXT("hoptrace.hop.early_ns"),
                              early_ns);
    add_metadata(part, send, receive);
    encoder_end(encoder);
}

static void write_half_hop(struct part *part, const struct event *event)
{
    struct encoder *encoder = part->encoder;
    const struct trace *trace = encoder->view->trace;
    const struct event_note *note = part_note_of(part, event);
    bool is_send = outline_meaning(&part->outline, event)->hop->is_send;
    struct route route = route_of(part, event);
    struct span_head head;

    /* A coordinator here that submits without recording a send leaves nothing to link to. */
    if (!is_send && !note->lacks_send && part->tops.at[note->turn].is_root)
        return;
    part->tops.at[note->turn].has_half_hops = true;
    if (!is_new(part, event, event, true) || !wants_hop(encoder->view, route, event))
        return;
    name_as(part, trace_text(trace, route.src), trace_text(trace, route.dst));
    head = head_between(part, event, event);
    head.id = is_send ? note->send_id : head.id;
    head.role = is_send ? TEXT("send") : TEXT("receive");
    head.kind = is_send ? KIND_PRODUCER : KIND_CONSUMER;
    encoder_begin(encoder, &head);
    add_route(encoder, route);
    add_metadata(part, event, event);
    if (!is_send)
        encoder_add_link(encoder, head.context->trace, note->send_id, TEXT("send"));
    encoder_end(encoder);
}

void pairs_write_hops(struct part *part, const struct pair_list *hops)
{
    for (size_t i = 0; i < hops->count; i++) {
        if (hops->at[i].first && hops->at[i].second)
            write_hop(part, hops->at[i].first, hops->at[i].second);
    }
    for (size_t i = 0; i < part->request->event_count; i++) {
        if (part->events.at[i].send_id)
            write_half_hop(part, &part->request->events[i]);
    }
}

static void write_interval(struct part *part, const struct pair *pair)
{
    struct encoder *encoder = part->encoder;
    const struct lane *lane = pairing_lane(encoder->view->pairing, pair->kind);
    struct span_head head;

    if (!is_new(part, pair->first, pair->second, false) ||
        !view_wants(encoder->view, pair->first->shape, pair->first->time_ns))
        return;
    name_as(part, text_of(lane->open), text_of(lane->close));
    head = head_between(part, pair->first, pair->second);
    head.id = id_with_text(head.id, head.name);
    head.role = TEXT("interval");
    head.shape = pair->first->shape;
    head.thread = pair->first->thread;
    if (lane->is_start_end && strlen(lane->open) > strlen("_start"))
        head.name.bytes = strlen(lane->open) - strlen("_start");
    encoder_begin(encoder, &head);
    attribute_add_text(encoder_out(encoder), SPAN_ATTRIBUTES, TEXT("hoptrace.interval"),
                       buffer_text(&part->name));
    add_metadata(part, pair->first, pair->second);
    encoder_end(encoder);
}

void pairs_write_intervals(struct part *part, const struct pair_list *intervals)
{
    for (size_t i = 0; i < intervals->count; i++) {
        if (intervals->at[i].first && intervals->at[i].second)
            write_interval(part, &intervals->at[i]);
    }
}
