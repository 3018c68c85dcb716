/* A thread stands in the innermost of its open spans; under asyncio, in the one that is most
 * overdue. */
#include "tools/top/workers.h"

#include "proto/clock.h"
#include "tools/views/totals.h"
#include "tools/views/unfinished.h"

#define STUCK_MIN_NS (2 * HT_SECOND)
#define STUCK_UNKNOWN_NS (5 * HT_SECOND) /* for work of which none has been seen to end */
#define NEWS_NS (60 * HT_SECOND)
/* Rows are committed in steps, which a shorter time would show. */
#define RATE_MIN_NS (900 * HT_MS)

enum {
    STUCK_TIMES_USUAL = 10,
    PATH_SPANS_MAX = 6,
};

static struct open_span *find_open(const struct open_spans *open, int64_t id)
{
    uint32_t number = id ? dictionary_find(&open->ids, (uint64_t)id, TEXT("")) : 0;

    return number ? &open->list.at[number - 1] : NULL;
}

static void free_open(struct open_spans *open)
{
    dictionary_free(&open->ids);
    array_free(&open->list);
    buffer_free(&open->requests);
}

struct succession {
    struct open_spans before, *now;
};

static void take_open(const struct span *span, struct text request, void *context)
{
    struct succession *spans = context;
    const struct open_span *known = find_open(&spans->before, span->id);

    dictionary_add(&spans->now->ids, (uint64_t)span->id, TEXT(""));
    *array_push(&spans->now->list) =
        (struct open_span){.span = *span,
                           .request = buffer_keep(&spans->now->requests, request),
                           .advanced_ns = known ? known->advanced_ns : span->start_ns,
                           .heard_ns = known ? known->heard_ns : span->start_ns};
}

int workers_begin(struct workers *workers, struct trace *trace)
{
    struct succession spans = {workers->open, &workers->open};
    int error;

    workers->open = (struct open_spans){0};
    error = span_gaps_visit_open(&workers->gaps, trace, take_open, &spans);
    free_open(&spans.before);
    workers->heard_ns.count = 0;
    array_extend(&workers->heard_ns, trace->catalog.threads.count);
    for (size_t i = 0; i < workers->open.list.count; i++) {
        const struct open_span *open = &workers->open.list.at[i];
        struct open_span *parent = find_open(&workers->open, open->span.parent);

        if (parent && parent != open && parent->span.thread == open->span.thread)
            parent->has_open_child = true;
        workers_note(workers, open->span.thread, open->heard_ns);
    }
    return error;
}

void workers_note_span(struct workers *workers, const struct span *finished)
{
    struct open_span *parent = find_open(&workers->open, finished->parent);

    workers_note(workers, finished->thread, span_end_ns(finished));
    if (parent && span_end_ns(finished) > parent->advanced_ns)
        parent->advanced_ns = span_end_ns(finished);
}

static struct text key_of(const struct process *process, int64_t key[2])
{
    key[0] = process->serial;
    key[1] = process->pid;
    return (struct text){(const char *)key, 2 * sizeof(*key)};
}

static int64_t per_second(int64_t count, int64_t ns)
{
    return count > 0 ? (int64_t)((double)count * HT_SECOND / (double)ns + 0.5) : 0;
}

static void count_records(struct workers *workers, const struct trace *trace)
{
    int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC);
    int64_t passed_ns = now_ns - workers->counted_ns;
    int64_t dropped = totals_of(trace, 0, 0).dropped;
    bool has_rates = workers->counted_ns && trace->spool == SPOOL_LIVE;
    struct dictionary counts = {0};
    int64_t key[2];

    if (has_rates && passed_ns < RATE_MIN_NS)
        return;
    dictionary_clear(&workers->rates);
    workers->rate = has_rates ? 0 : HT_NO_VALUE;
    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct process *process = &trace->processes.at[i];
        uint64_t tag = (uint64_t)process->recording;
        int64_t count = process->events + process->spans + process->gauges + process->expired;

        *dictionary_slot(&counts, tag, key_of(process, key)) = count;
        if (!has_rates || !process_is_real(process))
            continue;
        count -= *dictionary_slot(&workers->counts, tag, key_of(process, key));
        workers->rate += *dictionary_slot(&workers->rates, tag, key_of(process, key)) =
            per_second(count, passed_ns);
    }
    workers->drop_rate = has_rates && dropped != HT_NO_VALUE && workers->dropped != HT_NO_VALUE
                             ? per_second(dropped - workers->dropped, passed_ns)
                             : 0;
    dictionary_free(&workers->counts);
    workers->counts = counts;
    workers->counted_ns = now_ns;
    workers->dropped = dropped;
}

struct roll_call {
    struct workers *workers;
    const struct view *view;
    struct series_set *series;
    int64_t *dropped; /* by process */
    bool *is_listed;  /* likewise */
    bool has_hosts;
};

/* While loading is behind, the present is as far as it has come. */
static int64_t seen_until_ns(const struct roll_call *call, const struct process *process)
{
    const struct trace *trace = call->view->trace;

    return fate_of(trace, process) == FATE_RUNNING ? call->series->now_ns
                                                   : last_seen_ns(trace, process);
}

/* Those of earlier runs are not, nor one that left in order some time ago. */
static bool is_current(const struct roll_call *call, const struct process *process)
{
    const struct trace *trace = call->view->trace;
    int64_t since_ns = call->series->now_ns - call->series->window_ns;
    int64_t ended_ns = fate_of(trace, process) == FATE_EXITED
                           ? process->ended_ns
                           : trace_recording(trace, process)->ended_ns;

    return process_is_real(process) && (ended_ns == HT_NO_VALUE || ended_ns >= since_ns);
}

static struct worker *enlist(struct roll_call *call, const struct process *process,
                             enum worker_state state, int64_t since_ns)
{
    static const char *const names[] = {"STUCK", "died", "busy", "idle"};
    struct workers *workers = call->workers;
    const struct trace *trace = call->view->trace;
    size_t number = (size_t)(process - trace->processes.at);
    enum fate fate = fate_of(trace, process);
    int64_t until_ns = seen_until_ns(call, process);
    int64_t key[2];
    uint32_t rate =
        dictionary_find(&workers->rates, (uint64_t)process->recording, key_of(process, key));
    struct worker *worker = array_push(&workers->list);

    if (fate != FATE_RUNNING)
        state = fate == FATE_DIED ? WORKER_DIED : WORKER_GONE;
    *worker = (struct worker){
        .state = state,
        .state_name = state == WORKER_GONE ? fate_names[fate] : names[state],
        .pid = process->pid,
        .host = buffer_keep(&workers->texts,
                            call->has_hosts ? trace_recording(trace, process)->host : NO_TEXT),
        .age_ns = since_ns == HT_NO_VALUE ? HT_NO_VALUE
                  : until_ns > since_ns   ? until_ns - since_ns
                                          : 0,
        .rate =
            rate && fate == FATE_RUNNING ? *dictionary_value(&workers->rates, rate) : HT_NO_VALUE,
        .dropped = call->dropped[number],
        .is_news = state == WORKER_STUCK ||
                   (state == WORKER_DIED && until_ns > call->series->now_ns - NEWS_NS)};
    call->is_listed[number] = true;
    return worker;
}

static double usual_ns(const struct roll_call *call, const struct open_span *open)
{
    uint32_t number = series_of_span(call->series, call->view, &open->span);

    return call->series->list.at[number].usual;
}

/* Positive once it counts as stuck. */
static double overdue_ns(const struct roll_call *call, const struct open_span *open)
{
    double now_ns = (double)call->series->now_ns;
    double usual = usual_ns(call, open);

    if (usual == 0)
        return now_ns - fmax((double)open->heard_ns, (double)open->advanced_ns) - STUCK_UNKNOWN_NS;
    return now_ns - (double)open->advanced_ns - fmax(STUCK_MIN_NS, STUCK_TIMES_USUAL * usual);
}

/* Spells "outer > inner", and finds the innermost request id on the way. */
static void add_path(struct roll_call *call, const struct open_span *open, int room,
                     struct text *request)
{
    struct workers *workers = call->workers;
    const struct open_span *parent = find_open(&workers->open, open->span.parent);

    if (!request->at)
        *request = buffer_slice(&workers->open.requests, open->request);
    if (parent && room > 1)
        add_path(call, parent, room - 1, request);
    if (parent)
        buffer_add(&workers->texts, room > 1 ? TEXT(" > ") : TEXT("... > "));
    span_add_name(&workers->texts, call->view->trace, open->span.shape);
}

static void list_thread(struct roll_call *call, const struct open_span *open, int64_t count)
{
    const struct trace *trace = call->view->trace;
    struct buffer *texts = &call->workers->texts;
    struct worker *worker =
        enlist(call, trace_process(trace, open->span.thread),
               overdue_ns(call, open) > 0 ? WORKER_STUCK : WORKER_BUSY, open->span.start_ns);
    struct text request = NO_TEXT;

    worker->tid = trace->catalog.threads.at[open->span.thread].tid;
    worker->open = count;
    worker->usual_ns = usual_ns(call, open);
    worker->stage =
        buffer_keep(texts, trace_text(trace, trace_shape(trace, open->span.shape)->stage));
    worker->where.offset = (uint32_t)texts->count;
    add_path(call, open, PATH_SPANS_MAX, &request);
    worker->where.bytes = (uint32_t)texts->count - worker->where.offset;
    worker->request = buffer_keep(texts, request);
}

static void list_threads(struct roll_call *call)
{
    struct workers *workers = call->workers;
    const struct trace *trace = call->view->trace;
    struct {
        const struct open_span *chosen;
        int64_t open;
    } *threads = allocate_zeroed(trace->catalog.threads.count * sizeof(*threads));

    for (size_t i = 0; i < workers->open.list.count; i++) {
        struct open_span *open = &workers->open.list.at[i];
        const struct open_span **chosen = &threads[open->span.thread].chosen;

        open->heard_ns = workers->heard_ns.at[open->span.thread];
        threads[open->span.thread].open++;
        if (!open->has_open_child &&
            (!*chosen || overdue_ns(call, open) > overdue_ns(call, *chosen)))
            *chosen = open;
    }
    for (uint32_t i = 1; i < trace->catalog.threads.count; i++) {
        if (threads[i].chosen && is_current(call, trace_process(trace, i)))
            list_thread(call, threads[i].chosen, threads[i].open);
    }
    free(threads);
}

/* One that records only marks is at work after an X_start. */
static void list_process(struct roll_call *call, const struct process *process)
{
    struct buffer *texts = &call->workers->texts;
    struct text name = process->last.name.at ? process->last.name : TEXT("");
    bool has_begun = name.bytes >= 6 && strcmp(name.at + name.bytes - 6, "_start") == 0;
    bool is_late = has_begun && call->series->now_ns - STUCK_UNKNOWN_NS > process->last.time_ns;
    struct worker *worker = enlist(call, process,
                                   is_late     ? WORKER_STUCK
                                   : has_begun ? WORKER_BUSY
                                               : WORKER_IDLE,
                                   name.bytes ? process->last.time_ns : HT_NO_VALUE);

    worker->stage = buffer_keep(texts, process->last.stage);
    worker->request = buffer_keep(texts, process->last.request);
    worker->where = buffer_keep(texts, name.bytes ? TEXT("after ") : NO_TEXT);
    worker->where.bytes += buffer_keep(texts, name).bytes;
}

/* Rows keep their places, but for those that need a look. */
static int rank_of(const struct worker *worker)
{
    if (worker->is_news)
        return (int)worker->state;
    if (worker->state == WORKER_BUSY && worker->age_ns > STUCK_MIN_NS)
        return WORKER_BUSY;
    return worker->state == WORKER_BUSY || worker->state == WORKER_IDLE ? WORKER_IDLE : WORKER_GONE;
}

static int compare_workers(const void *first, const void *second)
{
    const struct worker *a = first;
    const struct worker *b = second;

    if (rank_of(a) != rank_of(b))
        return COMPARE(rank_of(a), rank_of(b));
    if (rank_of(a) < WORKER_IDLE && a->age_ns != b->age_ns)
        return COMPARE(b->age_ns, a->age_ns);
    return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->tid, b->tid);
}

void workers_end(struct workers *workers, const struct view *view, struct series_set *series)
{
    const struct trace *trace = view->trace;
    struct roll_call call = {workers, view, series, .has_hosts = trace_has_several_hosts(trace)};

    count_records(workers, trace);
    call.dropped = allocate_zeroed(trace->processes.count * sizeof(*call.dropped));
    call.is_listed = allocate_zeroed(trace->processes.count * sizeof(*call.is_listed));
    for (size_t i = 0; i < trace->losses.count; i++) {
        if (trace->losses.at[i].is_drop)
            loss_add_to(&trace->losses.at[i], &call.dropped[trace->losses.at[i].process]);
    }
    workers->list.count = workers->texts.count = 0;
    workers->running = 0;
    list_threads(&call);
    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct process *process = &trace->processes.at[i];

        if (!is_current(&call, process))
            continue;
        workers->running += fate_of(trace, process) == FATE_RUNNING;
        if (!call.is_listed[i] && (process->last.name.at || process->serial != HT_NO_VALUE))
            list_process(&call, process);
    }
    array_sort(&workers->list, compare_workers);
    free(call.dropped);
    free(call.is_listed);
}

void workers_free(struct workers *workers)
{
    array_free(&workers->list);
    buffer_free(&workers->texts);
    array_free(&workers->gaps.list);
    free_open(&workers->open);
    array_free(&workers->heard_ns);
    dictionary_free(&workers->counts);
    dictionary_free(&workers->rates);
}
