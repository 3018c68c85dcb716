/* Puts the suspects into words. */
#include "tools/why/findings.h"

#include "tools/views/process_names.h"
#include "tools/why/suspects.h"

enum {
    LEVELS_NAMED = 3,
};

#define TAIL_LEADS 2.0 /* times the median */
#define TAIL_MATTERS 1.1
#define LAGGARD_LEADS 0.25 /* of a median request, and of what the slowest lose */
#define UNEXPLAINED_MATTERS 0.2
#define UNFINISHED_LEAD 0.2

struct writing {
    struct findings *findings;
    const struct causes *causes;
    const struct trace *trace;
};

struct phrase {
    char text[32];
};

static struct phrase spell(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    struct phrase phrase;
    size_t unit = 0;

    for (; fabs(ns) >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        ns /= 1000;
    snprintf(phrase.text, sizeof(phrase.text), "%.*f %s",
             !unit || fabs(ns) >= 99.95 ? 0
             : fabs(ns) >= 9.995        ? 1
                                        : 2,
             ns, units[unit]);
    return phrase;
}

static double percent(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}

static struct buffer *begin(const struct writing *writing, const char *topic, size_t part)
{
    struct finding *finding = array_push(writing->findings);

    *finding = (struct finding){.topic = topic, .part = part};
    return &finding->sentence;
}

static struct finding *latest(const struct writing *writing)
{
    return &writing->findings->at[writing->findings->count - 1];
}

static void add_part(const struct writing *writing, struct buffer *out, size_t part)
{
    part_describe(&writing->causes->parts, (uint32_t)part, out);
}

static const char *stage_of(const struct writing *writing, size_t part)
{
    return trace_text(writing->trace, writing->causes->parts.list.at[part].stage).at;
}

/* What fills a queue is the work of the stage that it leads to. That is said only once. */
static void add_cause_of_queue(const struct writing *writing, struct buffer *out, size_t part)
{
    const struct causes *causes = writing->causes;
    const struct part *queue = &causes->parts.list.at[part];
    size_t work = suspect_work(causes, queue->stage);
    int64_t busy_ns = activity_busy_ns(&causes->activity, causes->tallies.at[part].thread,
                                       queue->is_hop ? BUSY_OCCUPIED : BUSY_WORKING,
                                       causes->start_ns, causes->end_ns);

    for (size_t i = 0; i + 1 < writing->findings->count; i++)
        busy_ns = writing->findings->at[i].part == part ? 0 : busy_ns;
    if (queue->kind != TIME_QUEUEING || work == NO_PART || !busy_ns)
        return;
    buffer_printf(out, " That stage is busy %.0f %% of the time, above all with %s.",
                  percent((double)busy_ns, (double)(causes->end_ns - causes->start_ns)),
                  causes->parts.list.at[work].name);
}

static double total_of(const struct causes *causes, enum time_kind kind)
{
    double total_ns = 0;

    for (size_t i = 0; i < causes->tallies.count; i++) {
        if (kind == TIME_KINDS || causes->parts.list.at[i].kind == kind)
            total_ns += causes_total_ns(causes, i);
    }
    return total_ns;
}

static void write_largest(const struct writing *writing)
{
    const struct causes *causes = writing->causes;
    size_t part = suspect_largest(causes);
    double total_ns = causes->tallies.at[part].all.total_ns;
    double share = percent(total_ns, total_of(causes, TIME_KINDS));
    struct buffer *out = begin(writing, "largest", part);

    buffer_add(out, share > 50 ? TEXT("Most of the time is ") : TEXT("The largest part is "));
    add_part(writing, out, part);
    buffer_printf(out, ": %.0f %%, or %s a request.", share,
                  spell(total_ns / (double)causes->timings.count).text);
    add_cause_of_queue(writing, out, part);
}

static void write_tail(const struct writing *writing, size_t part)
{
    const struct causes *causes = writing->causes;
    double slow_ns = causes_duration_ns(causes, COHORT_SLOW);
    double median_ns = causes_duration_ns(causes, COHORT_MEDIAN);
    struct buffer *out = begin(writing, "tail", part);

    buffer_printf(out, "%s %s more on ",
                  causes->cohort_sizes[COHORT_SLOW] > 1 ? "The slowest 5 % spend"
                                                        : "The slowest request spends",
                  spell(causes_excess_ns(causes, part)).text);
    add_part(writing, out, part);
    buffer_printf(out, " than the median, and %s %s in all against %s.",
                  plural((int64_t)causes->cohort_sizes[COHORT_SLOW], "takes", "take"),
                  spell(slow_ns).text, spell(median_ns).text);
    add_cause_of_queue(writing, out, part);
    latest(writing)->examples = causes->tallies.at[part].examples;
}

static void write_stall(const struct writing *writing, size_t part)
{
    const struct causes *causes = writing->causes;
    const struct tally *tally = &causes->tallies.at[part];
    double usual_ns = causes_mean_ns(causes, part, COHORT_MEDIAN);
    struct buffer *out = begin(writing, "stall", part);

    buffer_add(out, TEXT("Rare stalls make the slowest requests: "));
    add_part(writing, out, part);
    buffer_printf(out, " takes up to %s in %s of %s requests",
                  spell((double)tally->examples[0].ns).text,
                  grouped((int64_t)count_stalls(causes, part)).text,
                  grouped((int64_t)causes->timings.count).text);
    if (usual_ns > 0)
        buffer_printf(out, ", and usually %s", spell(usual_ns).text);
    buffer_add(out, part == suspect_excess(causes) ? TEXT(".") : TEXT(". Others queue behind it."));
    latest(writing)->examples = tally->examples;
}

static void write_laggard(const struct writing *writing, const struct laggard *laggard)
{
    struct buffer *out = begin(writing, "process", laggard->share->part);

    if (laggard->fellows)
        buffer_printf(out, "%s processes of %s are slow (above all ",
                      grouped((int64_t)laggard->fellows + 1).text,
                      stage_of(writing, laggard->share->part));
    else
        buffer_printf(out, "One process of %s is slow (", stage_of(writing, laggard->share->part));
    process_describe(writing->trace, laggard->share->process, out);
    buffer_add(out, TEXT("): "));
    add_part(writing, out, laggard->share->part);
    buffer_printf(out, " takes %s there, and %s in the other", spell(laggard->own_ns).text,
                  spell(laggard->others_ns).text);
    if (laggard->others > 1)
        buffer_printf(out, " %s", grouped((int64_t)laggard->others).text);
    buffer_add_byte(out, '.');
    latest(writing)->process = laggard->share->process;
}

static void write_split(const struct writing *writing)
{
    const struct causes *causes = writing->causes;
    const struct view_options *options = causes->view->options;
    double total_ns = total_of(causes, TIME_KINDS);
    struct buffer *out = begin(writing, "split", NO_PART);

    if (options->from || options->to)
        buffer_printf(out, "From %s to %s", options->from ? options->from : "the start",
                      options->to ? options->to : "the end");
    else
        buffer_add(out, TEXT("End to end"));
    if (causes_have_subject(causes))
        buffer_add(out, TEXT(", it"));
    else if (causes->timings.count == 1)
        buffer_printf(out, ", the one request takes %s. That", spell(causes->durations.p50).text);
    else
        buffer_printf(out, ", %s requests take %s at the median and %s at p95. That",
                      grouped((int64_t)causes->timings.count).text,
                      spell(causes->durations.p50).text, spell(causes->durations.p95).text);
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++)
        buffer_printf(out, "%s%.0f %% %s",
                      !kind                   ? " is "
                      : kind + 1 < TIME_KINDS ? ", "
                                              : " and ",
                      percent(total_of(causes, kind), total_ns), time_kind_names[kind]);
    buffer_add_byte(out, '.');
    if (total_of(causes, TIME_UNEXPLAINED) > UNEXPLAINED_MATTERS * total_ns)
        buffer_add(out, TEXT(" Spans or hops around the unexplained parts would say more."));
}

static void write_levels(const struct writing *writing, const struct levels *levels)
{
    for (size_t i = 0; i < LEVELS_NAMED && i < levels->list.count; i++) {
        const struct level *level = &levels->list.at[i];
        struct buffer *out;

        if (level->deviations <= 0)
            return;
        out = begin(writing, "gauge", NO_PART);
        buffer_printf(out, "While %s ran, %s in %s (",
                      causes_have_subject(writing->causes) ? "it" : "the slowest", level->name,
                      level->stage);
        process_describe(writing->trace, level->process, out);
        buffer_printf(out, ") was %.*g, against %.*g for median requests.",
                      fabs(level->slow) < 999 ? 3 : 6, level->slow,
                      fabs(level->usual) < 999 ? 3 : 6, level->usual);
        latest(writing)->process = level->process;
    }
}

static void write_overall(const struct writing *writing, const struct levels *levels)
{
    const struct causes *causes = writing->causes;
    double ratio =
        causes_duration_ns(causes, COHORT_SLOW) / causes_duration_ns(causes, COHORT_MEDIAN);
    size_t excess = ratio >= TAIL_MATTERS ? suspect_excess(causes) : NO_PART;
    size_t stall = ratio >= TAIL_LEADS ? suspect_stall(causes) : NO_PART;
    struct laggard laggard = suspect_laggard(causes);
    double tail_ns = causes->cohort_ns[COHORT_SLOW] -
                     (double)causes->cohort_sizes[COHORT_SLOW] * causes->durations.p50;
    bool laggard_leads =
        laggard.own_ns - laggard.others_ns > LAGGARD_LEADS * causes->durations.p50 &&
        laggard_cost_ns(&laggard) > LAGGARD_LEADS * tail_ns;
    bool tail_leads = ratio >= TAIL_LEADS && stall == NO_PART && excess != NO_PART;

    if (laggard_leads)
        write_laggard(writing, &laggard);
    if (stall != NO_PART)
        write_stall(writing, stall);
    if (tail_leads)
        write_tail(writing, excess);
    write_largest(writing);
    if (!tail_leads && excess != NO_PART && excess != stall)
        write_tail(writing, excess);
    if (laggard.share && !laggard_leads)
        write_laggard(writing, &laggard);
    if (excess != NO_PART)
        write_levels(writing, levels);
    write_split(writing);
}

/* What sets a request apart says more than what all requests spend most on. */
static void write_subject(const struct writing *writing, const struct levels *levels)
{
    const struct causes *causes = writing->causes;
    const struct subject *subject = &causes->subject;
    double median_ns = causes_duration_ns(causes, COHORT_MEDIAN);
    double total_ns = (double)subject->timing.duration_ns;
    size_t excess = total_ns > TAIL_MATTERS * median_ns ? suspect_excess(causes) : NO_PART;
    size_t part = excess != NO_PART ? excess : suspect_largest(causes);
    struct buffer *out = begin(writing, excess != NO_PART ? "excess" : "largest", part);

    buffer_printf(out, "%s took %s", causes->view->options->filter.request.at,
                  spell(total_ns).text);
    if (!isnan(median_ns))
        buffer_printf(out, ", where the median is %s", spell(median_ns).text);
    buffer_add(out, excess != NO_PART ? TEXT(". The difference is above all ")
                                      : TEXT(". Its largest part is "));
    add_part(writing, out, part);
    latest(writing)->process =
        writing->trace->catalog.threads.at[causes->tallies.at[part].thread].process;
    buffer_printf(out, ": %s in ", spell(causes_mean_ns(causes, part, COHORT_SLOW)).text);
    process_describe(writing->trace, latest(writing)->process, out);
    if (excess != NO_PART && causes_mean_ns(causes, part, COHORT_MEDIAN) > 0)
        buffer_printf(out, ", and usually %s",
                      spell(causes_mean_ns(causes, part, COHORT_MEDIAN)).text);
    buffer_add_byte(out, '.');
    write_levels(writing, levels);
    write_split(writing);
}

static void add_standing(const struct writing *writing, struct buffer *out, size_t standing)
{
    const struct shape *shape = trace_shape(writing->trace, (uint32_t)(standing / 2));

    buffer_printf(out, "in %s, %s %s.", trace_text(writing->trace, shape->stage).at,
                  standing % 2 ? "inside" : "after", trace_text(writing->trace, shape->name).at);
}

/* The slowest requests of all are those that never end. */
static void write_unfinished(const struct writing *writing)
{
    const struct causes *causes = writing->causes;
    struct buffer *out = begin(writing, "unfinished", NO_PART);
    size_t most = 0;

    if (causes_have_subject(causes)) {
        buffer_printf(out, "%s is unfinished, and stands ",
                      causes->view->options->filter.request.at);
        add_standing(writing, out, causes->subject.standing);
        return;
    }
    for (size_t i = 1; i < causes->standings.count; i++)
        most = causes->standings.at[i] > causes->standings.at[most] ? i : most;
    buffer_printf(out, "%s of %s requests %s unfinished; %s %s ",
                  grouped((int64_t)causes->unfinished).text,
                  grouped((int64_t)(causes->timings.count + causes->incomplete)).text,
                  plural((int64_t)causes->unfinished, "is", "are"),
                  grouped((int64_t)causes->standings.at[most]).text,
                  plural((int64_t)causes->standings.at[most], "stands", "stand"));
    add_standing(writing, out, most);
}

static void write_notes(const struct writing *writing)
{
    const struct causes *causes = writing->causes;
    const struct subject *subject = &causes->subject;
    int64_t incomplete = (int64_t)causes->incomplete;

    if (subject->occurrences > 1)
        buffer_printf(
            begin(writing, "note", NO_PART),
            "The id is used %s times, and this is the slowest; --run, --since and --until "
            "choose another.",
            grouped((int64_t)subject->occurrences).text);
    if (subject->occurrences && !subject->is_complete)
        buffer_add(
            begin(writing, "note", NO_PART),
            TEXT("It lacks its start or its end, so this is the way to the last thing that it "
                 "recorded; `hoptrace report` says where unfinished work stood."));
    if (!subject->occurrences && !causes->view->run && writing->trace->runs.count > 2)
        buffer_add(begin(writing, "note", NO_PART),
                   TEXT("These are several runs together; --run picks one, and `hoptrace diff` "
                        "compares two."));
    if (!subject->occurrences && incomplete)
        buffer_printf(begin(writing, "note", NO_PART),
                      "%s %s left out; --request explains any one.", grouped(incomplete).text,
                      plural(incomplete, "request lacks its start or its end, and is",
                             "requests lack their start or their end, and are"));
}

static const char *say_what_is_missing(const struct causes *causes)
{
    const struct trace *trace = causes->view->trace;

    if (causes->timings.count)
        return "No time passes between the first and the last event; record a span, or a mark at "
               "each end.";
    if (causes->incomplete)
        return "No request is complete, so there is nothing to explain.";
    if (causes->stretches.missed)
        return "No request has both events, in that order; `hoptrace timeline` shows what one has.";
    if (trace->earliest_ns == HT_NO_VALUE && trace->spool == SPOOL_LIVE)
        return "Nothing has been recorded yet.";
    if (trace->earliest_ns == HT_NO_VALUE)
        return "The trace is empty; record one with `hoptrace record -- COMMAND`, of a program "
               "that "
               "calls hoptrace.";
    if (causes->graph.request || causes->view->run)
        return "No request passes the filters.";
    return "Nothing here has a request id, so there is no path to follow. Record inside `with "
           "hoptrace.request(id):`; `hoptrace spans` needs no ids.";
}

void findings_write(struct findings *findings, const struct causes *causes,
                    const struct levels *levels)
{
    struct writing writing = {findings, causes, causes->view->trace};
    bool has_unfinished =
        causes_have_subject(causes) ? causes->subject.standing : causes->unfinished;
    bool unfinished_lead =
        has_unfinished &&
        (causes_have_subject(causes) ||
         (double)causes->unfinished >=
             UNFINISHED_LEAD * (double)(causes->timings.count + causes->incomplete));

    if (unfinished_lead)
        write_unfinished(&writing);
    if (suspect_largest(causes) != NO_PART)
        (causes_have_subject(causes) ? write_subject : write_overall)(&writing, levels);
    else if (!unfinished_lead)
        buffer_add(begin(&writing, "nothing", NO_PART), text_of(say_what_is_missing(causes)));
    if (has_unfinished && !unfinished_lead)
        write_unfinished(&writing);
    write_notes(&writing);
}

void findings_free(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        buffer_free(&findings->at[i].sentence);
    array_free(findings);
}
