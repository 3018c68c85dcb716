/* The diff command: chooses the two sides, and turns the comparison into an exit status. */
#include <errno.h>

#include "storage/failure.h"
#include "tools/cli/command.h"
#include "tools/cli/console.h"
#include "tools/diff/comparison.h"
#include "tools/views/totals.h"

enum {
    NAMED_MAX = 10
};

struct side_state {
    const char *path;
    struct trace *trace; /* B shares A's if there is one source */
    uint32_t run;
    struct buffer label;
    struct view_options options;
    struct view view;
};

struct diff {
    const struct arguments *arguments;
    struct side_state sides[SIDES];
    struct output output;
    struct comparison comparison;
};

/* Of the side that is being read; the functions that warn take no context. */
static const char *reading;

static void warn_of_side(const char *message)
{
    size_t bytes = strlen(reading);

    if (strncmp(message, reading, bytes) == 0 && message[bytes] == ':')
        console_warn(message);
    else
        console_say("warning: %s: %s", reading, message);
}

static int open_source(const struct arguments *arguments, char **path, struct trace **trace)
{
    CLEANUP(sources_free) struct sources sources = {0};
    int error = arguments_add_sources(arguments, &sources, path, 1);

    reading = *path;
    sources.warn = warn_of_side;
    if (!error)
        error = arguments_check_out(arguments, &sources);
    return error ? error : sources_open(&sources, false, trace);
}

static uint32_t run_named(const struct trace *trace, struct text name)
{
    for (uint32_t run = 1; run < trace->runs.count; run++) {
        if (trace->runs.at[run].name.at && text_equals(trace->runs.at[run].name, name))
            return run;
    }
    return 0;
}

/* A run's id may have commas of its own. */
static int find_runs(struct side_state *sides, const char *names)
{
    struct text wanted[SIDES] = {0};
    enum side missing;

    for (const char *comma = names; (comma = strchr(comma, ',')); comma++) {
        wanted[SIDE_A] = (struct text){names, (size_t)(comma - names)};
        wanted[SIDE_B] = text_of(comma + 1);
        for (enum side side = 0; side < SIDES; side++)
            sides[side].run = run_named(sides[side].trace, wanted[side]);
        if (sides[SIDE_A].run && sides[SIDE_B].run)
            return 0;
    }
    if (!wanted[SIDE_A].at)
        return fail(EDOM, "--runs takes two run ids with a comma between them, not '%s'", names);
    missing = sides[SIDE_A].run ? SIDE_B : SIDE_A;
    return fail(ENOENT, "%s: there is no run '%.*s'; `hoptrace info` lists the runs",
                sides[missing].path, (int)wanted[missing].bytes, wanted[missing].at);
}

static int64_t start_of_run(const struct trace *trace, uint32_t run)
{
    int64_t start_ns = INT64_MIN;

    trace_run_extent(trace, run, &start_ns, &(int64_t){INT64_MAX});
    return start_ns;
}

static int take_both_runs(struct side_state *sides)
{
    const struct trace *trace = sides[SIDE_A].trace;
    int64_t count = (int64_t)trace->runs.count - 1;

    if (count != SIDES)
        return fail(EDOM, "%s has %s %s; %s", sides[SIDE_A].path, grouped(count).text,
                    plural(count, "run", "runs"),
                    count < SIDES ? "give a second source to compare it with"
                                  : "choose two with --runs A,B, from those that `hoptrace info` "
                                    "lists");
    sides[SIDE_A].run = start_of_run(trace, 2) < start_of_run(trace, 1) ? 2 : 1;
    sides[SIDE_B].run = 3 - sides[SIDE_A].run;
    return 0;
}

static int choose_sides(struct diff *diff)
{
    const struct arguments *arguments = diff->arguments;
    struct side_state *sides = diff->sides;
    bool has_two = arguments->operand_count == SIDES;
    int error = open_source(arguments, arguments->operands, &sides[SIDE_A].trace);

    sides[SIDE_A].path = arguments->operands[0];
    sides[SIDE_B].path = arguments->operands[has_two];
    if (!has_two)
        sides[SIDE_B].trace = sides[SIDE_A].trace;
    else if (!error)
        error = open_source(arguments, arguments->operands + 1, &sides[SIDE_B].trace);
    if (error)
        return error;
    return arguments->runs ? find_runs(sides, arguments->runs)
           : has_two       ? 0
                           : take_both_runs(sides);
}

static int read_side(struct diff *diff, enum side which)
{
    CLEANUP(buffer_free) struct buffer losses = {0};
    struct side_state *side = &diff->sides[which];
    size_t offset = 0;
    int error;

    side->options = diff->arguments->view;
    if (side->run)
        side->options.filter.run = side->trace->runs.at[side->run].name;
    buffer_add(&side->label, text_of(side->path));
    if (side->options.filter.run.at)
        buffer_printf(&side->label, ", run %s", side->options.filter.run.at);
    else if (side->trace->runs.count > 2)
        buffer_add(&side->label, side->run ? TEXT(", the run without an id") : TEXT(", all runs"));
    reading = buffer_string(&side->label);
    diff->comparison.labels[which] = text_of(reading);
    arguments_open_view(diff->arguments, &side->view, side->trace, &side->options, &diff->output);
    side->options.warn = warn_of_side;
    side->view.run = side->run ? side->run : side->view.run;
    error = comparison_gather(&diff->comparison, which, &side->view);
    if (error)
        return error == -ENOENT || error == -ENODATA
                   ? fail(-error, "%s: %s", reading, failure_message())
                   : error;
    totals_describe_losses(side->trace, side->view.run, 0, &losses);
    for (const char *line; (line = take_line(&losses, &offset));)
        warn_of_side(line);
    return 0;
}

/* Names the changes that are over the limit, or else those that may be, and returns how many. */
static int64_t name_excesses(const struct comparison *comparison, bool are_sure)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    int64_t count = 0;

    for (size_t i = 0; i < comparison->measures.count; i++) {
        const struct measure *measure = &comparison->measures.at[i];
        enum level level = 0;

        while (level < LEVELS && !(are_sure ? measure->changes[level].is_over_limit
                                            : measure->changes[level].may_be_over_limit))
            level++;
        if (level == LEVELS || ++count > NAMED_MAX)
            continue;
        line.count = 0;
        comparison_describe(comparison, measure, level, &line);
        console_say("%s %g%%: %s", are_sure ? "slower by over" : "note: not surely over",
                    100 * comparison->limit, buffer_string(&line));
    }
    if (count > NAMED_MAX)
        console_say("and %s more", grouped(count - NAMED_MAX).text);
    return count;
}

/* A gate that has nothing to go by must not pass. */
static int gate(const struct comparison *comparison)
{
    if (!comparison->tests) {
        console_say("--fail-over has nothing to judge: no row has %zu samples on both sides, by "
                    "clocks that can be compared",
                    noise_least_samples(levels[LEVEL_MEDIAN].fraction));
        return EXIT_FAILED;
    }
    if (name_excesses(comparison, true))
        return EXIT_FAILED;
    name_excesses(comparison, false);
    return 0;
}

static int compare(struct diff *diff)
{
    int error = output_open(&diff->output, diff->arguments->out_path, diff->arguments->format);
    int close_error;

    if (error)
        return error;
    diff->output.before_write = console_end_progress;
    for (enum side side = 0; !error && side < SIDES; side++)
        error = read_side(diff, side);
    if (!error) {
        comparison_judge(&diff->comparison);
        error = comparison_render(&diff->comparison, &diff->sides[SIDE_A].view);
    }
    close_error = output_close(&diff->output, !error);
    if (diff->output.was_narrowed)
        console_say("some columns did not fit; widen the terminal, or pipe to `less -S`");
    return error ? error : close_error;
}

int command_diff(struct arguments *arguments)
{
    struct diff diff = {
        .arguments = arguments,
        .comparison = {.limit = arguments->fail_over, .trusts_clocks = arguments->trusts_clocks}};
    int status = 0;
    int error;

    if (!arguments->operand_count || arguments->operand_count > SIDES)
        return usage_error(arguments->command, "give two sources, or one that has two runs");
    if (arguments->view.filter.run.at && (arguments->runs || arguments->operand_count == 1))
        return usage_error(arguments->command,
                           "--run takes the same run from two sources; for two runs, use --runs");
    error = choose_sides(&diff);
    if (!error)
        error = compare(&diff);
    if (!error && arguments->fail_over > 0)
        status = gate(&diff.comparison);
    comparison_free(&diff.comparison);
    for (enum side side = 0; side < SIDES; side++) {
        view_free(&diff.sides[side].view);
        buffer_free(&diff.sides[side].label);
    }
    if (diff.sides[SIDE_B].trace != diff.sides[SIDE_A].trace)
        trace_close(diff.sides[SIDE_B].trace);
    trace_close(diff.sides[SIDE_A].trace);
    if (error == -EDOM)
        return usage_error(arguments->command, "%s", failure_message());
    return error ? console_outcome(error) : status;
}
