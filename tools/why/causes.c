/* The first reading learns how long requests take and when threads were busy; the second walks
 * each path. No path is kept, so memory grows only by a few words a request. */
#include "tools/why/causes.h"

#include <errno.h>

#include "storage/failure.h"

enum {
    NEIGHBOURS = 2000, /* on each side, in the order of arrival */
    SLOW_PERCENT = 5,
};

static struct timing timing_of(const struct request *request, const struct stretch *stretch)
{
    return (struct timing){request->id, stretch->from.time_ns, stretch_ns(stretch), stretch->number,
                           COHORT_OTHER};
}

/* A place among the standings, or 0 if it is not unfinished. */
static size_t standing_of(const struct request *request, const struct stretch *stretch)
{
    const struct occurrence *occurrence = stretch->occurrence;

    if (occurrence->answered || stretch->to.event || stretch->to.span)
        return 0;
    for (size_t i = stretch->first_span + occurrence->spans; i-- > stretch->first_span;) {
        if (request->spans[i].duration_ns == HT_NO_VALUE)
            return 2 * (size_t)request->spans[i].shape + 1;
    }
    return stretch->is_complete || !occurrence->admitted
               ? 0
               : 2 * (size_t)request->events[stretch->first_event + occurrence->events - 1].shape;
}

static int choose_subject(const struct request *request, void *context)
{
    struct causes *causes = context;
    struct subject *subject = &causes->subject;

    stretches_find(&causes->stretches, request);
    for (size_t i = 0; i < causes->stretches.count; i++) {
        const struct stretch *stretch = &causes->stretches.at[i];

        if (subject->occurrences++ && stretch_ns(stretch) <= subject->timing.duration_ns)
            continue;
        subject->timing = timing_of(request, stretch);
        subject->run = request->run;
        subject->is_complete = stretch->is_complete;
        subject->standing = standing_of(request, stretch);
    }
    return 0;
}

static bool is_subject(const struct causes *causes, int64_t request, uint32_t number)
{
    return request == causes->subject.timing.request && number == causes->subject.timing.number;
}

static bool counts(const struct causes *causes, const struct request *request,
                   const struct stretch *stretch)
{
    return stretch->is_complete || is_subject(causes, request->id, stretch->number);
}

static int survey(const struct request *request, void *context)
{
    struct causes *causes = context;

    graph_place(&causes->graph, request);
    activity_take(&causes->activity, &causes->graph);
    stretches_find(&causes->stretches, request);
    for (size_t i = 0; i < causes->stretches.count; i++) {
        size_t standing = standing_of(request, &causes->stretches.at[i]);

        array_extend(&causes->standings, standing + 1);
        causes->standings.at[standing] += standing != 0;
        causes->unfinished += standing != 0;
        if (counts(causes, request, &causes->stretches.at[i]))
            *array_push(&causes->timings) = timing_of(request, &causes->stretches.at[i]);
        else if (causes->incomplete++ < INCOMPLETE_KEPT)
            causes->first_incomplete[causes->incomplete - 1] =
                timing_of(request, &causes->stretches.at[i]);
    }
    if (causes->on_request)
        causes->on_request(&causes->graph, causes->context);
    return 0;
}

/* The requests from some rank on. Of those that take equally long, the first read rank lowest. */
struct threshold {
    double ns;
    size_t equals_below;
};

static struct threshold threshold_at(const struct distribution *durations, size_t rank)
{
    struct ranked ranked = {INFINITY, INFINITY, rank};

    if (rank < durations->count)
        ranked = distribution_rank(durations, rank);
    return (struct threshold){ranked.value, rank - ranked.smaller};
}

/* To be asked once for each request, in order. */
static bool reaches(struct threshold *threshold, double ns)
{
    if (ns != threshold->ns || !threshold->equals_below)
        return ns >= threshold->ns;
    threshold->equals_below--;
    return false;
}

static void assign_cohorts(struct causes *causes, const struct distribution *durations)
{
    size_t count = durations->count;
    size_t slow_count =
        causes_have_subject(causes) || count < 2 ? 0 : (count * SLOW_PERCENT + 99) / 100;
    size_t outside = count ? (count - 1) * 2 / 5 : 0;
    struct threshold median = threshold_at(durations, outside);
    struct threshold beyond = threshold_at(durations, count - outside);
    struct threshold slow = threshold_at(durations, count - slow_count);

    for (size_t i = 0; i < causes->timings.count; i++) {
        struct timing *timing = &causes->timings.at[i];

        if (timing->cohort == COHORT_SLOW)
            continue;
        if (reaches(&median, (double)timing->duration_ns))
            timing->cohort = COHORT_MEDIAN;
        if (reaches(&beyond, (double)timing->duration_ns))
            timing->cohort = COHORT_OTHER;
        if (reaches(&slow, (double)timing->duration_ns))
            timing->cohort = COHORT_SLOW;
    }
}

static void rank_timings(struct causes *causes)
{
    CLEANUP(distribution_free) struct distribution durations = {0};

    causes->start_ns = INT64_MAX;
    causes->end_ns = INT64_MIN;
    for (size_t i = 0; i < causes->timings.count; i++) {
        struct timing *timing = &causes->timings.at[i];

        if (timing->start_ns < causes->start_ns)
            causes->start_ns = timing->start_ns;
        if (timing->start_ns + timing->duration_ns > causes->end_ns)
            causes->end_ns = timing->start_ns + timing->duration_ns;
        if (is_subject(causes, timing->request, timing->number))
            timing->cohort = COHORT_SLOW;
        else
            distribution_add(&durations, (double)timing->duration_ns);
    }
    assign_cohorts(causes, &durations);
    causes->durations = distribution_summarize(&durations, causes->view->options->percentile);
}

static struct share *find_share(struct causes *causes, uint32_t part, uint32_t process)
{
    uint32_t *last = &causes->last_shares.at[part];

    if (!*last || causes->shares.at[*last - 1].process != process) {
        *last = dictionary_add(&causes->share_numbers, (uint64_t)part << 32 | process, TEXT(""));
        if (*last > causes->shares.count)
            *array_push(&causes->shares) = (struct share){.part = part, .process = process};
    }
    return &causes->shares.at[*last - 1];
}

static void add_moments(struct moments *moments, double ns, double logarithm)
{
    moments->count++;
    moments->total_ns += ns;
    moments->logs += logarithm;
    moments->squares += logarithm * logarithm;
}

static bool add_example(struct tally *tally, struct text request, const struct timing *timing)
{
    size_t place = 0;

    /* An id that is used again takes its own place. */
    while (place < EXAMPLES - 1 && !(tally->examples[place].request &&
                                     text_equals(text_of(tally->examples[place].request), request)))
        place++;
    if (tally->pending_ns <= tally->examples[place].ns)
        return false;
    free(tally->examples[place].request);
    for (; place > 0 && tally->examples[place - 1].ns < tally->pending_ns; place--)
        tally->examples[place] = tally->examples[place - 1];
    tally->examples[place] = (struct example){tally->pending_ns, text_copy(request), timing};
    return place == 0;
}

static void spread_path(struct causes *causes)
{
    const struct catalog *catalog = &causes->view->trace->catalog;

    array_extend(&causes->tallies, causes->parts.list.count);
    array_extend(&causes->last_shares, causes->parts.list.count);
    causes->touched.count = 0;
    for (size_t i = 0; i < causes->path.count; i++) {
        const struct segment *segment = &causes->path.at[i];
        struct share *share =
            find_share(causes, segment->part, catalog->threads.at[segment->thread].process);

        if (!share->pending_ns)
            *array_push(&causes->touched) = (uint32_t)i;
        share->pending_ns += segment->duration_ns;
        causes->tallies.at[segment->part].pending_ns += segment->duration_ns;
    }
}

static void tally_path(struct causes *causes, struct text request, const struct timing *timing)
{
    enum cohort cohort = timing->cohort;
    const struct catalog *catalog = &causes->view->trace->catalog;

    spread_path(causes);
    for (size_t i = 0; i < causes->touched.count; i++) {
        const struct segment *segment = &causes->path.at[causes->touched.at[i]];
        struct share *share =
            find_share(causes, segment->part, catalog->threads.at[segment->thread].process);
        struct tally *tally = &causes->tallies.at[segment->part];
        double ns = (double)tally->pending_ns;
        double logarithm = log((double)share->pending_ns);

        add_moments(&share->moments, (double)share->pending_ns, logarithm);
        if (tally->pending_ns) {
            add_moments(&tally->all, ns,
                        tally->pending_ns == share->pending_ns ? logarithm : log(ns));
            tally->cohort_ns[cohort] += ns;
            if (ns > causes->durations.p50)
                tally->lengths[(size_t)fmin(
                    LENGTH_BINS_PER_OCTAVE * log2(ns / causes->durations.p50), LENGTH_BINS - 1)]++;
            if ((cohort == COHORT_SLOW && add_example(tally, request, timing)) || !tally->thread)
                tally->thread = segment->thread;
        }
        share->pending_ns = tally->pending_ns = 0;
    }
}

static int explain(const struct request *request, void *context)
{
    struct causes *causes = context;

    if (stretches_find(&causes->stretches, request))
        graph_build(&causes->graph, request);
    for (size_t i = 0; i < causes->stretches.count; i++) {
        const struct stretch *stretch = &causes->stretches.at[i];
        const struct timing *timing;

        if (!counts(causes, request, stretch) || causes->next_timing == causes->timings.count)
            continue;
        timing = &causes->timings.at[causes->next_timing++];
        causes->cohort_sizes[timing->cohort]++;
        causes->cohort_ns[timing->cohort] += (double)timing->duration_ns;
        path_find(&causes->path, &causes->graph, stretch, &causes->activity, &causes->parts);
        tally_path(causes, request->name, timing);
        if (is_subject(causes, request->id, stretch->number)) {
            causes->subject.path = causes->path;
            causes->path = (struct path){0};
        }
    }
    return 0;
}

static int turn_to_neighbours(struct causes *causes, struct request_query *query,
                              struct buffer *ids)
{
    struct view *view = causes->view;
    int error = view_visit(view, query, choose_subject, causes);
    int64_t id = causes->subject.timing.request;

    if (error)
        return error;
    if (!causes_have_subject(causes) && !trace_has_request(view->trace, query->name))
        return fail(ENOENT, "there is no request '%s'; `hoptrace requests` lists them",
                    query->name.at);
    if (!causes_have_subject(causes))
        return fail(ENOENT, "request '%s' %s; `hoptrace timeline` shows what it has",
                    query->name.at,
                    causes->stretches.missed ? "lacks an event that --from or --to asks for"
                                             : "does not pass the filters");
    for (int64_t other = id - NEIGHBOURS; other <= id + NEIGHBOURS; other++)
        buffer_printf(ids, "%c%lld", ids->count ? ',' : '[', (long long)other);
    buffer_add_byte(ids, ']');
    query->name = NO_TEXT;
    query->ids = buffer_text(ids);
    query->run = causes->subject.run;
    return 0;
}

int causes_gather(struct causes *causes, struct view *view)
{
    CLEANUP(buffer_free) struct buffer ids = {0};
    int error = stretches_init(&causes->stretches, view);
    struct request_query query = stretches_query(&causes->stretches);

    causes->view = causes->graph.view = causes->parts.view = view;
    if (!error && query.name.at)
        error = turn_to_neighbours(causes, &query, &ids);
    if (!error)
        error = view_visit(view, &query, survey, causes);
    if (error)
        return error;
    if (!causes_have_subject(causes))
        stretches_warn(&causes->stretches);
    activity_finish(&causes->activity);
    rank_timings(causes);
    return causes->timings.count ? view_visit(view, &query, explain, causes) : 0;
}

void causes_free(struct causes *causes)
{
    for (size_t i = 0; i < causes->tallies.count; i++) {
        for (size_t j = 0; j < EXAMPLES; j++)
            free(causes->tallies.at[i].examples[j].request);
    }
    stretches_free(&causes->stretches);
    graph_free(&causes->graph);
    activity_free(&causes->activity);
    part_list_free(&causes->parts);
    array_free(&causes->path);
    array_free(&causes->subject.path);
    array_free(&causes->timings);
    array_free(&causes->standings);
    array_free(&causes->tallies);
    array_free(&causes->shares);
    dictionary_free(&causes->share_numbers);
    array_free(&causes->last_shares);
    array_free(&causes->touched);
}
