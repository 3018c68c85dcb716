/* The pairing rules. What a shape can do is worked out once, so no event compares any text. */
#include "storage/pairing.h"

#include "storage/hop_events.h"
#include "storage/order.h"

/* What an event does in one lane. */
struct action {
    uint32_t lane;
    bool opens;
};

struct role {
    uint32_t first_action;
    uint32_t action_count;
    uint32_t route; /* plus one */
    bool known;
    bool is_send;
    bool is_chunk;
    bool needs_send; /* a receive that counts as unmatched without one */
    bool is_admission;
    bool is_response;
};

/* Lists are linked by position plus one, so that 0 ends them. */
struct opener {
    const struct event *event; /* NULL once it is closed */
    uint32_t lane;
    uint32_t next_in_lane;
    uint32_t next_in_process;
};

struct queue {
    uint32_t head;
    uint32_t tail;
};

struct process_queue {
    struct queue queue;
    uint32_t process;
    uint32_t next;
};

/* A lane's pending openers, in one queue for all and in one for each process. */
struct pending {
    struct queue all;
    uint32_t processes;
};

struct pairing {
    const struct catalog *catalog;
    const struct pair_rule *rules;
    size_t rule_count;

    ARRAY(struct role) roles; /* by shape */
    ARRAY(struct action) actions;
    ARRAY(struct lane) lanes;
    ARRAY(struct route) routes;
    struct dictionary lane_numbers;
    struct dictionary route_numbers;
    struct buffer scratch;

    ARRAY(struct pending) pending; /* by lane */
    ARRAY(struct opener) openers;
    ARRAY(struct process_queue) process_queues;
    struct order hop_order;

    struct pair_list intervals;
    struct pair_list hops;
    struct occurrence_list occurrences;
};

static uint32_t find_lane(struct pairing *pairing, uint32_t stage, struct pair_rule rule)
{
    CLEANUP(buffer_free) struct buffer key = {0};
    uint32_t number;

    buffer_add(&key, rule.open);
    buffer_add_byte(&key, '\0');
    buffer_add(&key, rule.close);
    number = dictionary_add(&pairing->lane_numbers, stage, buffer_text(&key));
    if (number > pairing->lanes.count) {
        *array_push(&pairing->lanes) = (struct lane){
            stage, text_copy(rule.open), text_copy(rule.close), pairing_is_start_end(rule)};
        array_extend(&pairing->pending, pairing->lanes.count);
    }
    return number - 1;
}

static void add_action(struct pairing *pairing, struct role *role, struct action action)
{
    for (size_t i = role->first_action; i < pairing->actions.count; i++) {
        if (pairing->actions.at[i].lane == action.lane &&
            pairing->actions.at[i].opens == action.opens)
            return;
    }
    *array_push(&pairing->actions) = action;
    role->action_count++;
}

/* Closing comes first, so that a pair of one name measures the gaps between its events. */
static void apply_rule(struct pairing *pairing, struct role *role, const struct shape *shape,
                       struct pair_rule rule)
{
    struct text name = catalog_text(pairing->catalog, shape->name);

    if (text_equals(name, rule.close))
        add_action(pairing, role, (struct action){find_lane(pairing, shape->stage, rule), false});
    if (text_equals(name, rule.open))
        add_action(pairing, role, (struct action){find_lane(pairing, shape->stage, rule), true});
}

static void learn_lanes(struct pairing *pairing, struct role *role, const struct shape *shape)
{
    struct text name = catalog_text(pairing->catalog, shape->name);
    struct buffer *partner = &pairing->scratch;
    struct pair_rule rule;
    struct text stem;
    bool is_start = strip_suffix(name, TEXT("_start"), &stem);

    role->first_action = (uint32_t)pairing->actions.count;
    if (is_start || strip_suffix(name, TEXT("_end"), &stem)) {
        partner->count = 0;
        buffer_add(partner, stem);
        buffer_add(partner, is_start ? TEXT("_end") : TEXT("_start"));
        apply_rule(pairing, role, shape,
                   is_start ? (struct pair_rule){name, buffer_text(partner)}
                            : (struct pair_rule){buffer_text(partner), name});
    }
    for (size_t i = 0; pairing_built_in(i, &rule); i++)
        apply_rule(pairing, role, shape, rule);
    for (size_t i = 0; i < pairing->rule_count; i++)
        apply_rule(pairing, role, shape, pairing->rules[i]);
}

static void learn_route(struct pairing *pairing, struct role *role, const struct shape *shape)
{
    const struct hop_event *hop = hop_event_named(catalog_text(pairing->catalog, shape->name));
    struct route route;

    if (!hop || !shape->peer)
        return;
    route = hop->is_send ? (struct route){shape->stage, shape->peer, hop->kind}
                         : (struct route){shape->peer, shape->stage, hop->kind};
    role->route = dictionary_add(&pairing->route_numbers, (uint64_t)route.src << 32 | route.dst,
                                 text_of(route.kind));
    if (role->route > pairing->routes.count)
        *array_push(&pairing->routes) = route;
    role->is_send = hop->is_send;
    role->is_chunk = hop->is_chunk;
    /* Coordinators commonly submit a request without recording a send. */
    role->needs_send = hop->is_chunk ||
                       !text_equals(catalog_text(pairing->catalog, route.src), TEXT("coordinator"));
}

static void learn_role(struct pairing *pairing, uint32_t shape_id)
{
    const struct shape *shape = &pairing->catalog->shapes.at[shape_id];
    struct text name = catalog_text(pairing->catalog, shape->name);
    struct role role = {.known = true,
                        .is_admission = text_equals(name, TEXT(ADMISSION_EVENT)),
                        .is_response = text_equals(name, TEXT(RESPONSE_EVENT))};

    learn_lanes(pairing, &role, shape);
    learn_route(pairing, &role, shape);
    array_extend(&pairing->roles, (size_t)shape_id + 1);
    pairing->roles.at[shape_id] = role;
}

static inline const struct role *role_of(struct pairing *pairing, const struct event *event)
{
    if (event->shape >= pairing->roles.count || !pairing->roles.at[event->shape].known)
        learn_role(pairing, event->shape);
    return &pairing->roles.at[event->shape];
}

static void add_pair(struct pair_list *list, uint32_t kind, const struct event *first,
                     const struct event *second)
{
    *array_push(list) = (struct pair){first, second, kind};
}

static struct queue *queue_of_process(struct pairing *pairing, struct pending *pending,
                                      const struct event *event)
{
    uint32_t process = pairing->catalog->threads.at[event->thread].process;

    for (uint32_t at = pending->processes; at; at = pairing->process_queues.at[at - 1].next) {
        if (pairing->process_queues.at[at - 1].process == process)
            return &pairing->process_queues.at[at - 1].queue;
    }
    *array_push(&pairing->process_queues) =
        (struct process_queue){.process = process, .next = pending->processes};
    pending->processes = (uint32_t)pairing->process_queues.count;
    return &pairing->process_queues.at[pending->processes - 1].queue;
}

static void open_interval(struct pairing *pairing, uint32_t lane, const struct event *event)
{
    struct pending *pending = &pairing->pending.at[lane];
    struct queue *own = queue_of_process(pairing, pending, event);
    uint32_t link = (uint32_t)pairing->openers.count + 1;

    *array_push(&pairing->openers) = (struct opener){.event = event, .lane = lane};
    *(pending->all.head ? &pairing->openers.at[pending->all.tail - 1].next_in_lane
                        : &pending->all.head) = link;
    *(own->head ? &pairing->openers.at[own->tail - 1].next_in_process : &own->head) = link;
    pending->all.tail = own->tail = link;
}

/* An opener closed through one queue is dropped from the other when it comes to the front. */
static void close_interval(struct pairing *pairing, uint32_t lane, const struct event *event)
{
    struct pending *pending = &pairing->pending.at[lane];
    struct opener *openers = pairing->openers.at;
    struct opener *opener;
    struct queue *own;

    while (pending->all.head && !openers[pending->all.head - 1].event)
        pending->all.head = openers[pending->all.head - 1].next_in_lane;
    if (!pending->all.head) {
        add_pair(&pairing->intervals, lane, NULL, event);
        return;
    }
    own = queue_of_process(pairing, pending, event);
    while (own->head && !openers[own->head - 1].event)
        own->head = openers[own->head - 1].next_in_process;
    opener = &openers[(own->head ? own->head : pending->all.head) - 1];
    add_pair(&pairing->intervals, lane, opener->event, event);
    opener->event = NULL;
}

const struct pair_list *pairing_intervals(struct pairing *pairing, const struct request *request)
{
    pairing->intervals.count = pairing->openers.count = pairing->process_queues.count = 0;
    for (size_t i = 0; i < request->event_count; i++) {
        const struct role *role = role_of(pairing, &request->events[i]);

        for (uint32_t j = 0; j < role->action_count; j++) {
            struct action action = pairing->actions.at[role->first_action + j];

            (action.opens ? open_interval : close_interval)(pairing, action.lane,
                                                            &request->events[i]);
        }
    }
    for (size_t i = 0; i < pairing->openers.count; i++) {
        const struct opener *opener = &pairing->openers.at[i];

        pairing->pending.at[opener->lane] = (struct pending){0};
        if (opener->event)
            add_pair(&pairing->intervals, opener->lane, opener->event, NULL);
    }
    return &pairing->intervals;
}

/* The sends and receives of one route and chunk id, in time order. */
struct hop_key {
    const struct order_item *items;
    size_t count;
    const struct event *events;
    const struct role *roles;
};

static const struct event *event_at(const struct hop_key *key, size_t position)
{
    return &key->events[key->items[position].row];
}

static size_t next_send(const struct hop_key *key, size_t position)
{
    while (position < key->count && !key->roles[event_at(key, position)->shape].is_send)
        position++;
    return position;
}

static void pair_hops(struct pairing *pairing, const struct hop_key *key, uint32_t route)
{
    size_t send = next_send(key, 0);
    size_t sends = 0;

    for (size_t i = send; i < key->count; i = next_send(key, i + 1))
        sends++;
    for (size_t i = 0; i < key->count; i++) {
        const struct role *role = &key->roles[event_at(key, i)->shape];

        if (role->is_send)
            continue;
        /* With as many sends as receives, a receive that is stamped first still has its send. */
        if (2 * sends == key->count || send < i) {
            add_pair(&pairing->hops, route, event_at(key, send), event_at(key, i));
            send = next_send(key, send + 1);
        } else if (role->needs_send || sends) {
            add_pair(&pairing->hops, route, NULL, event_at(key, i));
        }
    }
    for (; send < key->count; send = next_send(key, send + 1))
        add_pair(&pairing->hops, route, event_at(key, send), NULL);
}

static int64_t chunk_of(const struct pairing *pairing, const struct event *event)
{
    return pairing->roles.at[event->shape].is_chunk ? event->chunk_id : -1;
}

const struct pair_list *pairing_hops(struct pairing *pairing, const struct request *request)
{
    struct order *order = &pairing->hop_order;
    const struct event *events = request->events;

    /* Two stable sorts leave them by route, then chunk id, then time. */
    pairing->hops.count = order->count = 0;
    for (size_t i = 0; i < request->event_count; i++) {
        if (role_of(pairing, &events[i])->route)
            order_add(order, chunk_of(pairing, &events[i]), (int64_t)i);
    }
    order_sort(order);
    for (size_t i = 0; i < order->count; i++)
        order->at[i].key = pairing->roles.at[events[order->at[i].row].shape].route - 1;
    order_sort(order);
    for (size_t first = 0, end = 0; first < order->count; first = end) {
        int64_t chunk = chunk_of(pairing, &events[order->at[first].row]);

        while (end < order->count && order->at[end].key == order->at[first].key &&
               chunk_of(pairing, &events[order->at[end].row]) == chunk)
            end++;
        pair_hops(pairing,
                  &(struct hop_key){order->at + first, end - first, events, pairing->roles.at},
                  (uint32_t)order->at[first].key);
    }
    return &pairing->hops;
}

static void add_spans_to_occurrences(struct occurrence_list *list, const struct request *request)
{
    struct occurrence *occurrence = list->at;

    for (size_t i = 0; i < request->span_count; i++) {
        const struct span *span = &request->spans[i];

        while (occurrence + 1 < list->at + list->count && occurrence[1].start_ns <= span->start_ns)
            occurrence++;
        occurrence->spans++;
        if (span->start_ns < occurrence->start_ns)
            occurrence->start_ns = span->start_ns;
        if (span_end_ns(span) > occurrence->end_ns)
            occurrence->end_ns = span_end_ns(span);
    }
}

const struct occurrence_list *pairing_occurrences(struct pairing *pairing,
                                                  const struct request *request)
{
    struct occurrence_list *list = &pairing->occurrences;
    int64_t start_ns = request->event_count ? request->events->time_ns : request->spans->start_ns;
    struct occurrence *last;

    list->count = 0;
    last = array_push(list);
    *last = (struct occurrence){.start_ns = start_ns, .end_ns = start_ns};
    for (size_t i = 0; i < request->event_count; i++) {
        const struct role *role = role_of(pairing, &request->events[i]);

        /* What is stamped just before the first admission belongs to it, unless it had ended. */
        if (role->is_admission && (last->admitted || last->answered)) {
            last = array_push(list);
            *last = (struct occurrence){.start_ns = request->events[i].time_ns};
        }
        last->end_ns = request->events[i].time_ns;
        last->events++;
        last->admitted |= role->is_admission;
        last->answered |= role->is_response;
        if (role->is_response)
            last->answered_ns = last->end_ns;
    }
    add_spans_to_occurrences(list, request);
    list->at[0].lacks_rows = request->is_cut && !list->at[0].admitted;
    last->lacks_rows |= request->is_long;
    return list;
}

const struct lane *pairing_lane(const struct pairing *pairing, uint32_t kind)
{
    return &pairing->lanes.at[kind];
}

const struct route *pairing_route(const struct pairing *pairing, uint32_t kind)
{
    return &pairing->routes.at[kind];
}

struct pairing *pairing_new(const struct catalog *catalog, const struct pair_rule *rules,
                            size_t rule_count)
{
    struct pairing *pairing = allocate_zeroed(sizeof(*pairing));

    pairing->catalog = catalog;
    pairing->rules = rules;
    pairing->rule_count = rule_count;
    return pairing;
}

void pairing_free(struct pairing *pairing)
{
    if (!pairing)
        return;
    for (size_t i = 0; i < pairing->lanes.count; i++) {
        free(pairing->lanes.at[i].open);
        free(pairing->lanes.at[i].close);
    }
    array_free(&pairing->roles);
    array_free(&pairing->actions);
    array_free(&pairing->lanes);
    array_free(&pairing->routes);
    dictionary_free(&pairing->lane_numbers);
    dictionary_free(&pairing->route_numbers);
    buffer_free(&pairing->scratch);
    array_free(&pairing->pending);
    array_free(&pairing->openers);
    array_free(&pairing->process_queues);
    order_free(&pairing->hop_order);
    array_free(&pairing->intervals);
    array_free(&pairing->hops);
    array_free(&pairing->occurrences);
    free(pairing);
}
