/* The view of unfinished work, a row for each thread that has some, and for each process that died.
 */
#include "tools/views/unfinished.h"

#include "proto/clock.h"
#include "storage/scan.h"

enum {
    PATH_MAX_SPANS = 8
};

const char *const fate_names[] = {"died", "running", "left running", "exited", NULL};

struct listed {
    const struct process *process;
    const struct stand *stand; /* NULL for a process that died with nothing open */
    enum fate fate;
    int64_t open_ns;
};

enum fate fate_of(const struct trace *trace, const struct process *process)
{
    if (process->serial == HT_NO_VALUE)
        return FATE_UNKNOWN;
    if (process->ended_ns != HT_NO_VALUE)
        return process->exited ? FATE_EXITED : FATE_DIED;
    if (trace_recording(trace, process)->finished)
        return FATE_OUTLIVED;
    return trace->spool == SPOOL_LIVE ? FATE_RUNNING : FATE_UNKNOWN;
}

int64_t last_seen_ns(const struct trace *trace, const struct process *process)
{
    if (process->ended_ns != HT_NO_VALUE)
        return process->ended_ns;
    if (trace_recording(trace, process)->ended_ns != HT_NO_VALUE)
        return trace_recording(trace, process)->ended_ns;
    return trace->spool == SPOOL_LIVE ? ht_clock_ns(CLOCK_REALTIME) : trace->latest_ns;
}

/* Returns the thread's stand if this is now its newest. */
static struct stand *count_work(struct unfinished *unfinished, const struct view *view,
                                struct open_work work)
{
    const struct thread *thread = &view->trace->catalog.threads.at[work.thread];
    uint32_t number =
        dictionary_add(&unfinished->threads, thread->process,
                       (struct text){(const char *)&thread->tid, sizeof(thread->tid)});
    struct stand *stand;

    array_extend(&unfinished->stands, number);
    stand = &unfinished->stands.at[number - 1];
    if (stand->open++ && work.start_ns < stand->newest.start_ns)
        return NULL;
    stand->newest = work;
    return stand;
}

/* A process that exited in order has merely given some requests up, and stands nowhere. */
void unfinished_take_intervals(struct unfinished *unfinished, const struct view *view,
                               const struct request *request, const struct pair_list *intervals)
{
    for (size_t i = 0; i < intervals->count; i++) {
        const struct event *event = intervals->at[i].first;
        struct stand *stand;

        if (intervals->at[i].second ||
            !pairing_lane(view->pairing, intervals->at[i].kind)->is_start_end ||
            !view_wants(view, event->shape, event->time_ns) ||
            fate_of(view->trace, trace_process(view->trace, event->thread)) >= FATE_EXITED)
            continue;
        stand = count_work(unfinished, view,
                           (struct open_work){event->time_ns, 0, event->shape, event->thread, {0}});
        if (stand)
            stand->newest.request = buffer_keep(&unfinished->requests, request->name);
    }
}

struct gathering {
    struct unfinished *unfinished;
    const struct view *view;
};

static void take_span(const struct span *span, struct text request, void *context)
{
    struct unfinished *unfinished = ((struct gathering *)context)->unfinished;
    const struct view *view = ((struct gathering *)context)->view;
    struct open_work work = {span->start_ns, span->parent, span->shape, span->thread,
                             buffer_keep(&unfinished->requests, request)};

    dictionary_add(&unfinished->span_ids, (uint64_t)span->id, TEXT(""));
    *array_push(&unfinished->spans) = work;
    if (view_wants(view, span->shape, span->start_ns) &&
        view_wants_process(view, trace_process(view->trace, span->thread)))
        count_work(unfinished, view, work);
}

int unfinished_gather_spans(struct unfinished *unfinished, struct view *view)
{
    return scan_open_spans(view->trace, view->options->filter.request, take_span,
                           &(struct gathering){unfinished, view});
}

/* Spells "outer > inner", and returns the innermost request id on the way. */
static struct text describe_path(const struct unfinished *unfinished, const struct trace *trace,
                                 const struct open_work *work, struct buffer *path)
{
    const struct open_work *chain[PATH_MAX_SPANS];
    struct text request = NO_TEXT;
    size_t count = 0;

    while (work && count < PATH_MAX_SPANS) {
        uint32_t parent = dictionary_find(&unfinished->span_ids, (uint64_t)work->parent, TEXT(""));

        chain[count++] = work;
        if (!request.at)
            request = buffer_slice(&unfinished->requests, work->request);
        work = parent ? &unfinished->spans.at[parent - 1] : NULL;
    }
    path->count = 0;
    if (work)
        buffer_add(path, TEXT("... > "));
    while (count-- > 0) {
        buffer_printf(path, "%s%s",
                      trace_text(trace, trace_shape(trace, chain[count]->shape)->name).at,
                      count ? " > " : "");
    }
    return request;
}

static int compare_listed(const void *first, const void *second)
{
    const struct listed *a = first;
    const struct listed *b = second;

    if (a->fate != b->fate || !a->stand != !b->stand)
        return a->fate != b->fate ? COMPARE(a->fate, b->fate) : COMPARE(!a->stand, !b->stand);
    if (a->open_ns != b->open_ns)
        return COMPARE(b->open_ns, a->open_ns);
    return a->process != b->process ? COMPARE(a->process, b->process) : COMPARE(a->stand, b->stand);
}

static struct listed list(const struct trace *trace, const struct process *process,
                          const struct stand *stand)
{
    int64_t start_ns = stand ? stand->newest.start_ns : process->last.time_ns;
    int64_t end_ns = last_seen_ns(trace, process);

    return (struct listed){process, stand, fate_of(trace, process),
                           end_ns > start_ns ? end_ns - start_ns : 0};
}

static bool died_in_view(const struct view *view, const struct process *process)
{
    const struct query_filter *filter = &view->options->filter;

    return fate_of(view->trace, process) == FATE_DIED && process->last.name.at &&
           view_wants_process(view, process) && view_wants_time(view, process->last.time_ns) &&
           (!filter->stage.at || text_equals(filter->stage, process->last.stage)) &&
           (!filter->request.at || text_equals(filter->request, process->last.request));
}

static void add_row(const struct unfinished *unfinished, const struct view *view,
                    const struct listed *row, struct sheet *sheet)
{
    const struct trace *trace = view->trace;
    const struct process *process = row->process;
    const struct recording *recording = trace_recording(trace, process);
    const struct open_work *work = row->stand ? &row->stand->newest : NULL;
    int64_t tid = work ? trace->catalog.threads.at[work->thread].tid : 0;
    CLEANUP(buffer_free) struct buffer path = {0};
    struct text request =
        work ? describe_path(unfinished, trace, work, &path) : process->last.request;

    if (!work)
        buffer_printf(&path, "after %s", process->last.name.at);
    sheet_add(sheet, (struct cell[]){
                         cell_text(recording->run_name), cell_text(recording->host),
                         cell_integer(process->pid), cell_integer(tid ? tid : HT_NO_VALUE),
                         cell_text(text_of(fate_names[row->fate])),
                         cell_text(work ? trace_text(trace, trace_shape(trace, work->shape)->stage)
                                        : process->last.stage),
                         cell_text(buffer_text(&path)), cell_text(request),
                         cell_time(work ? work->start_ns : process->last.time_ns),
                         cell_duration((double)row->open_ns),
                         cell_integer(work ? row->stand->open : 0), cell_json(process->labels)});
}

int unfinished_render(struct unfinished *unfinished, struct view *view,
                      const struct sheet_style *style)
{
    static const char *const names[] = {"run_id",   "host",    "pid",   "tid",
                                        "state",    "stage",   "where", "request_id",
                                        "start_ns", "open_ms", "open",  "labels"};
    const struct trace *trace = view->trace;
    bool *has_row = allocate_zeroed(trace->processes.count * sizeof(*has_row));
    ARRAY(struct listed) rows = {0};
    struct sheet sheet;

    for (size_t i = 0; i < unfinished->stands.count; i++) {
        const struct stand *stand = &unfinished->stands.at[i];
        const struct process *process = trace_process(trace, stand->newest.thread);

        has_row[process - trace->processes.at] = true;
        *array_push(&rows) = list(trace, process, stand);
    }
    for (size_t i = 1; i < trace->processes.count; i++) {
        if (!has_row[i] && died_in_view(view, &trace->processes.at[i]))
            *array_push(&rows) = list(trace, &trace->processes.at[i], NULL);
    }
    array_sort(&rows, compare_listed);
    sheet_begin(&sheet, view->output, style, names, COUNT_OF(names));
    for (size_t i = 0; i < rows.count; i++)
        add_row(unfinished, view, &rows.at[i], &sheet);
    array_free(&rows);
    free(has_row);
    return sheet_end(&sheet);
}

void unfinished_free(struct unfinished *unfinished)
{
    dictionary_free(&unfinished->threads);
    array_free(&unfinished->stands);
    dictionary_free(&unfinished->span_ids);
    array_free(&unfinished->spans);
    buffer_free(&unfinished->requests);
}
