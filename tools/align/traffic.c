/* Gathers the hops whose pairing does not depend on any host's clock. */
#include "tools/align/traffic.h"

#include "storage/hop_events.h"
#include "storage/pairing.h"

enum {
    SAMPLE_MAX = 2048
};

/* Of one event, the stamps that came before it; HT_NO_VALUE for none. */
struct forerunners {
    int64_t arrival_ns;
    int64_t previous_ns;
    bool is_send;
    bool is_borrowed; /* from another request, for want of an event of its own */
};

struct process_state {
    uint32_t host;      /* plus one; 0 if it has no name */
    int64_t request;    /* that it was last seen in */
    int64_t arrival_ns; /* of that request */
    size_t key;         /* the last of which it had a receive */
};

struct thread_state {
    int64_t request;     /* of its latest event that is no end of a hop */
    int64_t previous_ns; /* likewise */
    int64_t admitted_ns; /* of its latest admission */
};

struct gathering {
    struct traffic *traffic;
    const struct trace *trace;
    struct pairing *pairing;
    uint32_t admission; /* a symbol, as is the next */
    uint32_t input;
    struct dictionary link_numbers;
    struct process_state *processes;
    struct thread_state *threads;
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

static bool is_admission(const struct gathering *gathering, const struct event *event)
{
    return trace_shape(gathering->trace, event->shape)->name == gathering->admission;
}

static void find_forerunners(struct forerunners *before, const struct thread_state *thread,
                             const struct process_state *process, int64_t time_ns)
{
    before->arrival_ns = process->arrival_ns;
    before->previous_ns =
        thread->request == process->request ? thread->previous_ns : process->arrival_ns;
    before->is_borrowed = before->previous_ns == HT_NO_VALUE;
    if (before->is_borrowed)
        before->previous_ns = thread->previous_ns <= time_ns   ? thread->previous_ns
                              : thread->admitted_ns <= time_ns ? thread->admitted_ns
                                                               : HT_NO_VALUE;
    if (before->arrival_ns == HT_NO_VALUE)
        before->arrival_ns = before->previous_ns;
}

static void note_event(struct gathering *gathering, const struct request *request, size_t position)
{
    const struct event *event = &request->events[position];
    struct forerunners *before = &gathering->forerunners.at[position];
    struct process_state *process = process_of(gathering, event);
    struct thread_state *thread = &gathering->threads[event->thread];
    struct host *host;

    if (!process->host)
        return;
    host = &gathering->traffic->hosts.at[process->host - 1];
    host->first_ns = event->time_ns < host->first_ns ? event->time_ns : host->first_ns;
    host->last_ns = event->time_ns > host->last_ns ? event->time_ns : host->last_ns;
    if (process->request != request->id) {
        process->request = request->id;
        process->arrival_ns = before->is_send ? HT_NO_VALUE : event->time_ns;
    }
    /* A receive may be the answer to a send that is yet to be stamped. */
    if (!before->is_send && !trace_shape(gathering->trace, event->shape)->peer) {
        thread->request = request->id;
        thread->previous_ns = event->time_ns;
    }
    find_forerunners(before, thread, process, event->time_ns);
    if (is_admission(gathering, event)) {
        thread->admitted_ns = event->time_ns;
        host->admissions++;
    }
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
    /* Under asyncio, other requests run between a send and its stamp, so they are a last resort. */
    if (!before->is_borrowed && !link->has_own_forerunners) {
        link->has_own_forerunners = true;
        link->hulls[EVIDENCE_ARRIVAL].count = link->hulls[EVIDENCE_PREVIOUS].count = 0;
    }
    for (size_t i = before->is_borrowed && link->has_own_forerunners ? EVIDENCE_STAMPS : 0;
         i < COUNT_OF(sent_ns); i++) {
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

/* Coordinators commonly submit a request without recording a send. Its admission then stands for
 * that, and is often all that leads from the coordinator's host. */
static const struct event *find_submission(const struct gathering *gathering,
                                           const struct request *request)
{
    const struct event *admission = NULL;

    for (size_t i = 0; i < request->event_count; i++) {
        if (!is_admission(gathering, &request->events[i]))
            continue;
        if (admission)
            return NULL;
        admission = &request->events[i];
    }
    for (size_t i = 0; admission && i < request->event_count; i++) {
        if (gathering->forerunners.at[i].is_send &&
            trace_shape(gathering->trace, request->events[i].shape)->stage ==
                trace_shape(gathering->trace, admission->shape)->stage)
            return NULL;
    }
    return admission;
}

static void take_submission(struct gathering *gathering, const struct request *request,
                            const struct event *admission)
{
    uint32_t stage = trace_shape(gathering->trace, admission->shape)->stage;

    for (size_t i = 0; i < request->event_count; i++) {
        const struct shape *shape = trace_shape(gathering->trace, request->events[i].shape);

        if (shape->peer == stage && shape->name == gathering->input)
            add_hop(gathering, request, admission, &request->events[i]);
    }
}

static int take_request(const struct request *request, void *context)
{
    struct gathering *gathering = context;
    const struct pair_list *hops = pairing_hops(gathering->pairing, request);
    const struct event *submission;

    gathering->forerunners.count = 0;
    array_extend(&gathering->forerunners, request->event_count);
    for (size_t i = 0; i < hops->count; i++) {
        if (hops->at[i].first)
            gathering->forerunners.at[hops->at[i].first - request->events].is_send = true;
    }
    submission = request->is_cut ? NULL : find_submission(gathering, request);
    if (submission)
        gathering->forerunners.at[submission - request->events].is_send = true;
    for (size_t i = 0; i < request->event_count; i++)
        note_event(gathering, request, i);
    if (submission)
        take_submission(gathering, request, submission);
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
        .input =
            dictionary_find(&trace->catalog.symbols, 0, text_of(hop_event_for(false, false)->name)),
        .processes = allocate_zeroed(trace->processes.count * sizeof(*gathering.processes)),
        .threads = allocate_zeroed(trace->catalog.threads.count * sizeof(*gathering.threads))};
    int error;

    number_hosts(traffic, trace, &numbers);
    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct recording *recording = trace_recording(trace, &trace->processes.at[i]);

        if (recording->host.at)
            gathering.processes[i].host =
                dictionary_find(&numbers, recording->run, recording->host);
    }
    for (size_t i = 0; i < trace->catalog.threads.count; i++)
        gathering.threads[i] = (struct thread_state){0, HT_NO_VALUE, HT_NO_VALUE};
    error = requests_visit(trace->database, &trace->catalog,
                           &(struct request_query){.progress = progress}, take_request, &gathering);
    sort_traffic(traffic);
    pairing_free(gathering.pairing);
    dictionary_free(&gathering.link_numbers);
    array_free(&gathering.forerunners);
    free(gathering.processes);
    free(gathering.threads);
    return error;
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
