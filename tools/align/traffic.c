/* Gathers the hops whose pairing does not depend on any host's clock. */
#include "tools/align/traffic.h"

#include "storage/hop_events.h"
#include "storage/order.h"
#include "storage/pairing.h"

enum {
    SAMPLE_MAX = 2048,
    PERIOD_HOPS = 256,
};

/* Of one event, the stamps that came before it; HT_NO_VALUE for none. */
struct forerunners {
    int64_t arrival_ns;
    int64_t previous_ns;
    bool is_send;
};

struct process_state {
    uint32_t host;      /* plus one; 0 if it has no name */
    int64_t request;    /* that it was last seen in */
    int64_t arrival_ns; /* of that request */
    size_t key;         /* the last of which it had a receive */
};

struct gathering {
    struct traffic *traffic;
    const struct trace *trace;
    struct pairing *pairing;
    uint32_t admission; /* a symbol */
    struct dictionary link_numbers;
    struct process_state *processes;
    int64_t *previous_ns; /* by thread */
    size_t keys;
    ARRAY(struct forerunners) forerunners;
};

static void number_hosts(struct traffic *traffic, const struct trace *trace,
                         struct dictionary *numbers)
{
    for (size_t i = 1; i < trace->recordings.count; i++) {
        const struct recording *recording = &trace->recordings.at[i];

        if (recording->host.at &&
            dictionary_add(numbers, recording->run, recording->host) > traffic->hosts.count)
            *array_push(&traffic->hosts) = (struct host){
                .clock = {.run = recording->run,
                          .host = recording->host,
                          .status = HOST_IS_UNALIGNED,
                          .correction.at_ns =
                              recording->started_ns == HT_NO_VALUE ? 0 : recording->started_ns,
                          .error_ns = HT_NO_VALUE,
                          .tight_error_ns = HT_NO_VALUE,
                          .min_offset_ns = HT_NO_VALUE,
                          .max_offset_ns = HT_NO_VALUE},
                .first_ns = INT64_MAX,
                .last_ns = INT64_MIN};
    }
}

void traffic_find_hosts(struct traffic *traffic, const struct trace *trace)
{
    CLEANUP(dictionary_free) struct dictionary numbers = {0};

    number_hosts(traffic, trace, &numbers);
}

bool traffic_shares_a_run(const struct traffic *traffic)
{
    CLEANUP(dictionary_free) struct dictionary runs = {0};

    for (size_t i = 0; i < traffic->hosts.count; i++)
        dictionary_add(&runs, traffic->hosts.at[i].clock.run, TEXT(""));
    return runs.entries.count < traffic->hosts.count;
}

static struct process_state *process_of(const struct gathering *gathering,
                                        const struct event *event)
{
    return &gathering->processes[gathering->trace->catalog.threads.at[event->thread].process];
}

static void note_event(struct gathering *gathering, const struct request *request, size_t position)
{
    const struct event *event = &request->events[position];
    struct forerunners *before = &gathering->forerunners.at[position];
    struct process_state *process = process_of(gathering, event);
    int64_t *previous_ns = &gathering->previous_ns[event->thread];
    struct host *host;

    if (!process->host)
        return;
    host = &gathering->traffic->hosts.at[process->host - 1];
    host->first_ns = event->time_ns < host->first_ns ? event->time_ns : host->first_ns;
    host->last_ns = event->time_ns > host->last_ns ? event->time_ns : host->last_ns;
    host->admissions += trace_shape(gathering->trace, event->shape)->name == gathering->admission;
    if (process->request != request->id) {
        process->request = request->id;
        process->arrival_ns = before->is_send ? HT_NO_VALUE : event->time_ns;
    }
    if (!before->is_send)
        *previous_ns = event->time_ns;
    /* An event of a request that was read earlier serves too, if it came earlier. */
    before->previous_ns = *previous_ns <= event->time_ns ? *previous_ns : HT_NO_VALUE;
    before->arrival_ns =
        process->arrival_ns == HT_NO_VALUE ? before->previous_ns : process->arrival_ns;
}

static struct link *find_link(struct gathering *gathering, uint32_t sender, uint32_t receiver)
{
    struct traffic *traffic = gathering->traffic;
    uint32_t number =
        dictionary_add(&gathering->link_numbers, (uint64_t)sender << 32 | receiver, TEXT(""));

    if (number > traffic->links.count) {
        *array_push(&traffic->links) =
            (struct link){.sender = sender, .receiver = receiver, .sample_stride = 1};
        *array_push(&traffic->hosts.at[sender].links) = number - 1;
        *array_push(&traffic->hosts.at[receiver].links) = number - 1;
    }
    return &traffic->links.at[number - 1];
}

static void add_to_sample(struct link *link, struct crossing crossing)
{
    if (link->hops++ % link->sample_stride)
        return;
    if (link->sample.count == SAMPLE_MAX) {
        link->sample.count /= 2;
        link->sample_stride *= 2;
        for (size_t i = 0; i < link->sample.count; i++)
            link->sample.at[i] = link->sample.at[2 * i];
    }
    *array_push(&link->sample) = crossing;
}

static void add_hop(struct gathering *gathering, const struct request *request,
                    const struct event *send, const struct event *receive)
{
    const struct forerunners *before = &gathering->forerunners.at[send - request->events];
    const int64_t sent_ns[] = {[EVIDENCE_ARRIVAL] = before->arrival_ns,
                               [EVIDENCE_PREVIOUS] = before->previous_ns,
                               [EVIDENCE_STAMPS] = send->time_ns};
    uint32_t sender = process_of(gathering, send)->host;
    uint32_t receiver = process_of(gathering, receive)->host;
    struct link *link;

    if (!sender || !receiver || sender == receiver)
        return;
    link = find_link(gathering, sender - 1, receiver - 1);
    for (size_t i = 0; i < COUNT_OF(sent_ns); i++) {
        if (sent_ns[i] != HT_NO_VALUE)
            hull_add(&link->hulls[i], (struct crossing){sent_ns[i], receive->time_ns});
    }
    add_to_sample(link, (struct crossing){send->time_ns, receive->time_ns});
    gathering->traffic->hosts.at[sender - 1].clock.hops++;
    gathering->traffic->hosts.at[receiver - 1].clock.hops++;
}

/* The k-th receive follows the k-th send, if none is missing and one clock orders each side. */
static bool is_in_sure_order(const struct gathering *gathering, const struct pair *pairs,
                             size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!pairs[i].first || !pairs[i].second ||
            process_of(gathering, pairs[i].first)->host !=
                process_of(gathering, pairs->first)->host ||
            process_of(gathering, pairs[i].second)->host !=
                process_of(gathering, pairs->second)->host)
            return false;
    }
    return true;
}

/* The one send, if every receive is another process's, as when all ranks of a stage get it. */
static const struct event *find_broadcast(struct gathering *gathering, const struct pair *pairs,
                                          size_t count)
{
    const struct event *send = NULL;

    gathering->keys++;
    for (size_t i = 0; i < count; i++) {
        struct process_state *receiver =
            pairs[i].second ? process_of(gathering, pairs[i].second) : NULL;

        if ((send && pairs[i].first) || (receiver && receiver->key == gathering->keys))
            return NULL;
        if (receiver)
            receiver->key = gathering->keys;
        send = send ? send : pairs[i].first;
    }
    return send;
}

static void take_key(struct gathering *gathering, const struct request *request,
                     const struct pair *pairs, size_t count)
{
    bool is_sure = is_in_sure_order(gathering, pairs, count);
    const struct event *broadcast = is_sure ? NULL : find_broadcast(gathering, pairs, count);

    for (size_t i = 0; (is_sure || broadcast) && i < count; i++) {
        if (pairs[i].second)
            add_hop(gathering, request, is_sure ? pairs[i].first : broadcast, pairs[i].second);
    }
}

static bool share_a_key(const struct gathering *gathering, const struct pair *a,
                        const struct pair *b)
{
    return a->kind == b->kind && ((a->first ? a->first : a->second)->chunk_id ==
                                      (b->first ? b->first : b->second)->chunk_id ||
                                  strcmp(pairing_route(gathering->pairing, a->kind)->kind,
                                         hop_event_for(true, true)->kind) != 0);
}

static int take_request(const struct request *request, void *context)
{
    struct gathering *gathering = context;
    const struct pair_list *hops = pairing_hops(gathering->pairing, request);

    gathering->forerunners.count = 0;
    array_extend(&gathering->forerunners, request->event_count);
    for (size_t i = 0; i < hops->count; i++) {
        if (hops->at[i].first)
            gathering->forerunners.at[hops->at[i].first - request->events].is_send = true;
    }
    for (size_t i = 0; i < request->event_count; i++)
        note_event(gathering, request, i);
    /* A key's pairs lie together. Where rows have expired, counts that agree prove nothing. */
    for (size_t first = 0, end = 0; !request->is_cut && first < hops->count; first = end) {
        while (end < hops->count && share_a_key(gathering, &hops->at[first], &hops->at[end]))
            end++;
        take_key(gathering, request, hops->at + first, end - first);
    }
    return 0;
}

static int compare_sends(const void *first, const void *second)
{
    return COMPARE(((const struct crossing *)first)->sent_ns,
                   ((const struct crossing *)second)->sent_ns);
}

static int compare_links(const void *first, const void *second, void *context)
{
    const struct traffic *traffic = context;
    const struct link *a = &traffic->links.at[*(const uint32_t *)first];
    const struct link *b = &traffic->links.at[*(const uint32_t *)second];
    const struct host *hosts = traffic->hosts.at;
    int order = text_compare(hosts[a->sender].clock.host, hosts[b->sender].clock.host);

    return order ? order
                 : text_compare(hosts[a->receiver].clock.host, hosts[b->receiver].clock.host);
}

/* Links go by name, so that the order of the sources does not show in the estimates. */
static void sort_traffic(struct traffic *traffic)
{
    for (size_t i = 0; i < traffic->links.count; i++)
        array_sort(&traffic->links.at[i].sample, compare_sends);
    for (size_t i = 0; i < traffic->hosts.count; i++) {
        struct host *host = &traffic->hosts.at[i];

        if (host->links.count)
            qsort_r(host->links.at, host->links.count, sizeof(*host->links.at), compare_links,
                    traffic);
    }
}

int traffic_gather(struct traffic *traffic, struct trace *trace, const struct progress *progress)
{
    CLEANUP(dictionary_free) struct dictionary numbers = {0};
    struct gathering gathering = {
        .traffic = traffic,
        .trace = trace,
        .pairing = pairing_new(&trace->catalog, NULL, 0),
        .admission = dictionary_find(&trace->catalog.symbols, 0, TEXT(ADMISSION_EVENT)),
        .processes = allocate_zeroed(trace->processes.count * sizeof(*gathering.processes)),
        .previous_ns = allocate_zeroed(trace->catalog.threads.count * sizeof(int64_t))};
    int error;

    number_hosts(traffic, trace, &numbers);
    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct recording *recording = trace_recording(trace, &trace->processes.at[i]);

        if (recording->host.at)
            gathering.processes[i].host =
                dictionary_find(&numbers, recording->run, recording->host);
    }
    for (size_t i = 0; i < trace->catalog.threads.count; i++)
        gathering.previous_ns[i] = HT_NO_VALUE;
    error = requests_visit(trace->database, &trace->catalog,
                           &(struct request_query){.progress = progress}, take_request, &gathering);
    sort_traffic(traffic);
    pairing_free(gathering.pairing);
    dictionary_free(&gathering.link_numbers);
    array_free(&gathering.forerunners);
    free(gathering.processes);
    free(gathering.previous_ns);
    return error;
}

int64_t link_latency_ns(const struct traffic *traffic, const struct link *link, struct crossing hop)
{
    return correction_apply(&traffic->hosts.at[link->receiver].clock.correction, hop.received_ns) -
           correction_apply(&traffic->hosts.at[link->sender].clock.correction, hop.sent_ns);
}

/* Each period loses the same share, so that drift does not decide which hops go. */
void link_trim(const struct traffic *traffic, struct link *link, enum evidence evidence)
{
    CLEANUP(order_free) struct order order = {0};
    size_t count = link->sample.count;
    size_t periods = 1 + count / PERIOD_HOPS;

    link->hulls[EVIDENCE_TRIMMED].count = 0;
    for (size_t period = 0; period < periods; period++) {
        order.count = 0;
        for (size_t i = count * period / periods; i < count * (period + 1) / periods; i++)
            order_add(&order, link_latency_ns(traffic, link, link->sample.at[i]), (int64_t)i);
        order_sort(&order);
        for (size_t i = order.count >> (EVIDENCE_LAST + 1 - evidence); i < order.count; i++)
            hull_add(&link->hulls[EVIDENCE_TRIMMED], link->sample.at[order.at[i].row]);
    }
}

const struct crossings *link_hull(const struct link *link, enum evidence evidence)
{
    if (evidence >= EVIDENCE_TRIMMED)
        return &link->hulls[EVIDENCE_TRIMMED];
    return &link->hulls[link->hulls[evidence].count ? evidence : EVIDENCE_STAMPS];
}

void traffic_free(struct traffic *traffic)
{
    for (size_t i = 0; i < traffic->hosts.count; i++)
        array_free(&traffic->hosts.at[i].links);
    for (size_t i = 0; i < traffic->links.count; i++) {
        struct link *link = &traffic->links.at[i];

        array_free(&link->sample);
        for (size_t j = 0; j < COUNT_OF(link->hulls); j++)
            array_free(&link->hulls[j]);
    }
    array_free(&traffic->hosts);
    array_free(&traffic->links);
}
