/* Adds up loader_start, loader_wait, loader_step and loader_fetch spans, and what lies in them. */
#include "storage/json.h"
#include "storage/scan.h"
#include "tools/views/loaders.h"

#define WORKER_SUFFIX "_worker"

enum role {
    ROLE_OTHER,
    ROLE_START,
    ROLE_WAIT,
    ROLE_STEP,
    ROLE_FETCH,
    ROLES,
};

static const char *const role_names[ROLES] = {"", "loader_start", "loader_wait", "loader_step",
                                              "loader_fetch"};

enum {
    OPEN_STEPS = 8
};

/* A fetch or a step. A thread's spans come in the order in which they began. */
struct window {
    int64_t start_ns, end_ns;
    int64_t aside_until_ns;
    uint32_t rank;
};

/* Steps of different loaders overlap, as under zip, or nest, as validation does in training. */
struct windows {
    struct window fetch;
    struct window steps[OPEN_STEPS]; /* the newest first */
};

struct gathering {
    struct loaders *loaders;
    struct dictionary loader_numbers, rank_numbers, worker_numbers, step_numbers;
    ARRAY(enum role) roles;        /* by shape */
    ARRAY(struct windows) windows; /* by thread */
};

static void learn_roles(struct gathering *gathering, const struct trace *trace)
{
    for (uint32_t shape = 0; shape < trace->catalog.shapes.count; shape++) {
        struct text name = trace_text(trace, trace_shape(trace, shape)->name);
        enum role role = ROLES - 1;

        while (role > ROLE_OTHER && !text_equals(name, text_of(role_names[role])))
            role--;
        *array_push(&gathering->roles) = role;
    }
}

static struct text label_of(const struct process *process, struct text key)
{
    return process->labels.at ? json_member(process->labels, key) : NO_TEXT;
}

static struct text or_empty(struct text text)
{
    return text.at ? text : TEXT("");
}

static uint32_t find_rank(struct gathering *gathering, const struct span *span)
{
    struct loaders *loaders = gathering->loaders;
    const struct trace *trace = loaders->view->trace;
    const struct process *process = trace_process(trace, span->thread);
    struct text name = trace_text(trace, trace_shape(trace, span->shape)->stage);
    struct text label = label_of(process, TEXT("rank"));
    uint32_t run = trace_recording(trace, process)->run;
    size_t stem = name.bytes - strlen(WORKER_SUFFIX);
    uint32_t group = loaders_have_groups(loaders) ? view_group(loaders->view, span->thread) : 0;
    uint32_t loader, rank;

    if (gathering->roles.at[span->shape] == ROLE_FETCH && stem < name.bytes &&
        text_equals((struct text){name.at + stem, strlen(WORKER_SUFFIX)}, TEXT(WORKER_SUFFIX)))
        name.bytes = stem;
    if (loaders->view->stage && !text_equals(name, loaders->view->options->filter.stage))
        return UINT32_MAX;
    loader = dictionary_add(&gathering->loader_numbers, (uint64_t)run << 32 | group, name) - 1;
    if (loader == loaders->loaders.count)
        *array_push(&loaders->loaders) = (struct data_loader){run, group, name, NAN, NAN, NAN};
    rank = dictionary_add(&gathering->rank_numbers, loader, or_empty(label)) - 1;
    if (rank == loaders->ranks.count)
        *array_push(&loaders->ranks) = (struct loader_rank){.loader = loader, .label = label};
    return rank;
}

static void note_if_slow(struct loader_rank *rank, struct slow_batch batch)
{
    for (size_t i = 0; i < SLOWEST_BATCHES; i++) {
        struct slow_batch faster = rank->slowest[i];

        if (batch.duration_ns > faster.duration_ns) {
            rank->slowest[i] = batch;
            batch = faster;
        }
    }
}

/* A fetch without items found the dataset at its end, or failed: work, but no batch. */
static void take_fetch(struct gathering *gathering, uint32_t rank_number, const struct span *span)
{
    struct loaders *loaders = gathering->loaders;
    struct loader_rank *rank = &loaders->ranks.at[rank_number];
    const struct process *process = trace_process(loaders->view->trace, span->thread);
    struct text label = label_of(process, TEXT("loader_worker"));
    uint32_t number = dictionary_add(&gathering->worker_numbers, rank_number, or_empty(label)) - 1;
    struct loader_worker *worker;

    if (number == loaders->workers.count) {
        *array_push(&loaders->workers) =
            (struct loader_worker){.rank = rank_number, .label = label, .process = process};
        rank->workers += label.at != NULL;
    }
    worker = &loaders->workers.at[number];
    rank->restarts_workers |= label.at && worker->process != process;
    worker->process = process;
    worker->busy_ns += (double)span->duration_ns;
    rank->fetch_ns += (double)span->duration_ns;
    if (span->items == HT_NO_VALUE)
        return;
    worker->batches++;
    if (__builtin_add_overflow(worker->samples, span->items, &worker->samples))
        worker->samples = INT64_MAX;
    distribution_add(&rank->fetches, (double)span->duration_ns);
    note_if_slow(rank, (struct slow_batch){span->id, span->duration_ns, number});
}

static bool covers(struct window window, const struct span *span)
{
    return window.start_ns <= span->start_ns && span->start_ns < window.end_ns;
}

/* Waiting for another loader is no training, nor are that loader's whole steps. */
static void set_aside(struct gathering *gathering, const struct span *span)
{
    struct window *steps = gathering->windows.at[span->thread].steps;
    int64_t end_ns = span_end_ns(span);

    for (struct window *step = steps; step < steps + OPEN_STEPS; step++) {
        int64_t from_ns =
            span->start_ns > step->aside_until_ns ? span->start_ns : step->aside_until_ns;

        if (!covers(*step, span) || end_ns > step->end_ns || end_ns <= from_ns)
            continue;
        gathering->loaders->ranks.at[step->rank].step_ns -= (double)(end_ns - from_ns);
        gathering->loaders->ranks.at[step->rank].aside_ns += (double)(end_ns - from_ns);
        step->aside_until_ns = end_ns;
    }
}

static void open_step(struct windows *windows, struct window step)
{
    size_t ended = 0;

    while (ended + 1 < OPEN_STEPS && windows->steps[ended].end_ns > step.start_ns)
        ended++;
    memmove(windows->steps + 1, windows->steps, ended * sizeof(*windows->steps));
    windows->steps[0] = step;
}

/* Its iterator was dropped, maybe long after the step was done. */
static bool is_abandoned_step(const struct span *span, enum role role)
{
    return role == ROLE_STEP && span->items == 0;
}

static void take_own_span(struct gathering *gathering, const struct span *span, enum role role)
{
    uint32_t number = find_rank(gathering, span);
    struct windows *windows = &gathering->windows.at[span->thread];
    struct window window = {span->start_ns, span_end_ns(span), span->start_ns, number};
    struct loader_rank *rank;

    if (role != ROLE_FETCH && !is_abandoned_step(span, role))
        set_aside(gathering, span);
    if (number == UINT32_MAX)
        return;
    rank = &gathering->loaders->ranks.at[number];
    rank->unfinished += span->duration_ns == HT_NO_VALUE;
    rank->batches += role == ROLE_STEP && span->duration_ns != HT_NO_VALUE;
    if (span->duration_ns == HT_NO_VALUE || is_abandoned_step(span, role))
        return;
    if (role == ROLE_FETCH) {
        windows->fetch = window;
        take_fetch(gathering, number, span);
    } else if (role == ROLE_STEP) {
        open_step(windows, window);
        rank->step_ns += (double)span->duration_ns;
        rank->steps++;
    } else {
        *(role == ROLE_START ? &rank->start_ns : &rank->wait_ns) += (double)span->duration_ns;
    }
}

/* NULL if it lies in no fetch and no step. */
static const struct window *window_around(const struct windows *windows, const struct span *span)
{
    if (covers(windows->fetch, span))
        return &windows->fetch;
    for (size_t i = 0; i < OPEN_STEPS; i++) {
        if (covers(windows->steps[i], span))
            return &windows->steps[i];
    }
    return NULL;
}

static int take_span(const struct span *span, int64_t self_ns, void *context)
{
    struct gathering *gathering = context;
    struct loaders *loaders = gathering->loaders;
    const struct view *view = loaders->view;
    const struct windows *windows = &gathering->windows.at[span->thread];
    enum role role = gathering->roles.at[span->shape];
    struct loader_step step = {.name = trace_shape(view->trace, span->shape)->name};
    const struct window *window;
    uint32_t number;

    if (!view_wants_time(view, span->start_ns) ||
        !view_wants_process(view, trace_process(view->trace, span->thread)))
        return 0;
    if (role != ROLE_OTHER)
        take_own_span(gathering, span, role);
    if (role == ROLE_START || role == ROLE_WAIT || is_abandoned_step(span, role) ||
        span->duration_ns == HT_NO_VALUE || trace_shape(view->trace, span->shape)->device ||
        !(window = window_around(windows, span)))
        return 0;
    step.is_in_fetch = window == &windows->fetch;
    step.loader = loaders->ranks.at[window->rank].loader;
    number = dictionary_add(&gathering->step_numbers, (uint64_t)step.loader << 32 | step.name,
                            step.is_in_fetch ? TEXT("fetch") : TEXT("")) -
             1;
    if (number == loaders->steps.count)
        *array_push(&loaders->steps) = step;
    loaders->steps.at[number].count++;
    loaders->steps.at[number].total_ns += (double)span->duration_ns;
    loaders->steps.at[number].self_ns += (double)self_ns;
    return 0;
}

static int compare_steps(const void *first, const void *second)
{
    const struct loader_step *a = first;
    const struct loader_step *b = second;

    if (a->loader != b->loader)
        return COMPARE(a->loader, b->loader);
    if (a->is_in_fetch != b->is_in_fetch)
        return COMPARE(b->is_in_fetch, a->is_in_fetch);
    return a->self_ns != b->self_ns ? COMPARE(b->self_ns, a->self_ns) : COMPARE(a->name, b->name);
}

static void summarize(struct loaders *loaders)
{
    for (struct loader_rank *rank = loaders->ranks.at;
         rank < loaders->ranks.at + loaders->ranks.count; rank++) {
        struct data_loader *loader = &loaders->loaders.at[rank->loader];

        rank->median_fetch_ns = distribution_percentile(&rank->fetches, 0.5, PERCENTILE_LINEAR);
        loader->least_step_ns = fmin(loader->least_step_ns, rank->step_ns / (double)rank->steps);
        loader->least_wait_share = fmin(loader->least_wait_share, rank_steady_wait_share(rank));
        loader->most_wait_share = fmax(loader->most_wait_share, rank_steady_wait_share(rank));
    }
    array_sort(&loaders->steps, compare_steps);
}

int loaders_gather(struct loaders *loaders)
{
    const struct view_options *options = loaders->view->options;
    struct trace *trace = loaders->view->trace;
    struct gathering gathering = {.loaders = loaders};
    int error;

    learn_roles(&gathering, trace);
    array_extend(&gathering.windows, trace->catalog.threads.count);
    error = scan_spans(
        trace, &(struct scan){options->filter.request, options->progress, .with_self_time = true},
        take_span, &gathering);
    summarize(loaders);
    dictionary_free(&gathering.loader_numbers);
    dictionary_free(&gathering.rank_numbers);
    dictionary_free(&gathering.worker_numbers);
    dictionary_free(&gathering.step_numbers);
    array_free(&gathering.roles);
    array_free(&gathering.windows);
    return error;
}

void loaders_free(struct loaders *loaders)
{
    for (size_t i = 0; i < loaders->ranks.count; i++)
        distribution_free(&loaders->ranks.at[i].fetches);
    array_free(&loaders->loaders);
    array_free(&loaders->ranks);
    array_free(&loaders->workers);
    array_free(&loaders->steps);
}
