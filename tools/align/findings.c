/* Words the outcome of aligning, in a few lines however many hosts there are. */
#include "tools/align/findings.h"

#include <math.h>

#include "tools/render/output.h"

enum {
    NAMED_MAX = 4
};

static double in_ms(int64_t ns)
{
    return fabs((double)ns) / 1e6;
}

void findings_tell_corrections(const struct trace *trace, finding_teller *tell)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    int64_t count = 0;
    double offset_ms = 0;
    double error_ms = 0;

    for (size_t i = 0; i < trace->clocks.count; i++) {
        const struct host_clock *clock = &trace->clocks.at[i];

        if (clock->status != HOST_IS_ALIGNED || !correction_moves(&clock->correction))
            continue;
        count++;
        offset_ms = fmax(offset_ms, in_ms(clock->correction.offset_ns));
        error_ms = fmax(error_ms, in_ms(clock->error_ns));
    }
    if (!count)
        return;
    buffer_printf(&line,
                  "corrected the %s of %s %s by %s%.3f ms, so a hop between hosts may be off by "
                  "%.3f ms%s; `hoptrace info` says more",
                  plural(count, "clock", "clocks"), grouped(count).text,
                  plural(count, "host", "hosts"), plural(count, "", "up to "), offset_ms,
                  ceil(error_ms * 1000) / 1000, plural(count, "", " at either end"));
    tell(buffer_string(&line));
}

static void describe_bound(const struct host_clock *clock, struct buffer *line)
{
    bool receives = clock->max_offset_ns != HT_NO_VALUE;
    int64_t limit_ns = receives ? clock->max_offset_ns : clock->min_offset_ns;
    int64_t offset_ns = clock->correction.offset_ns;

    buffer_printf(
        line,
        "hops go one way only, from host %s to %s, so only a bound is known: the clock of "
        "%s is at %s %.3f ms %s; ",
        receives ? clock->reference.at : clock->host.at,
        receives ? clock->host.at : clock->reference.at, clock->host.at,
        receives == (limit_ns >= 0) ? "most" : "least", in_ms(limit_ns),
        limit_ns >= 0 ? "ahead" : "behind");
    if (offset_ns)
        buffer_printf(line, "its stamps are moved by %.3f ms, so that no hop is early",
                      in_ms(offset_ns));
    else
        buffer_add(line, TEXT("its stamps are left as they are"));
}

static void tell_bounds(const struct trace *trace, finding_teller *tell)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    int64_t count = 0;

    for (size_t i = 0; i < trace->clocks.count; i++) {
        if (trace->clocks.at[i].status != HOST_IS_BOUNDED || ++count > NAMED_MAX)
            continue;
        describe_bound(&trace->clocks.at[i], &line);
        tell(buffer_string(&line));
        line.count = 0;
    }
    if (count <= NAMED_MAX)
        return;
    buffer_printf(&line, "likewise for %s more; `hoptrace info` lists them",
                  grouped(count - NAMED_MAX).text);
    tell(buffer_string(&line));
}

static void tell_of_status(const struct trace *trace, enum clock_status status, const char *finding,
                           finding_teller *tell)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    CLEANUP(dictionary_free) struct dictionary hosts = {0};
    int64_t count;

    for (size_t i = 0; i < trace->clocks.count; i++) {
        if (trace->clocks.at[i].status == status)
            dictionary_add(&hosts, 0, trace->clocks.at[i].host);
    }
    count = (int64_t)hosts.entries.count;
    if (!count)
        return;
    buffer_add(&line, text_of(plural(count, "host", "hosts")));
    for (uint32_t i = 1; i <= count && i <= NAMED_MAX; i++)
        buffer_printf(&line, "%s %s", i > 1 ? "," : "", dictionary_text(&hosts, i).at);
    if (count > NAMED_MAX)
        buffer_printf(&line, " and %s more", grouped(count - NAMED_MAX).text);
    buffer_printf(&line, ": %s", finding);
    tell(buffer_string(&line));
}

/* Hops that link a and b, and others that link c and d, do not relate a to c. */
static void tell_of_islands(const struct trace *trace, finding_teller *tell)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    const struct host_clock *last = NULL;

    for (size_t i = 0; !line.count && i < trace->clocks.count; i++) {
        const struct host_clock *clock = &trace->clocks.at[i];

        if (clock->status != HOST_IS_REFERENCE)
            continue;
        if (last && last->run == clock->run)
            buffer_printf(&line,
                          "no hops lead from host %s to %s or back, so those two, and the hosts "
                          "that follow each, are unaligned with each other",
                          last->host.at, clock->host.at);
        last = clock;
    }
    if (line.count)
        tell(buffer_string(&line));
}

void findings_tell_doubts(const struct trace *trace, finding_teller *tell)
{
    bool shares_a_run = false;

    for (size_t i = 1; i < trace->clocks.count; i++)
        shares_a_run |= trace->clocks.at[i].run == trace->clocks.at[i - 1].run;
    tell_bounds(trace, tell);
    tell_of_status(trace, HOST_IS_INCONSISTENT,
                   "no steady clocks explain the hops, so the correction has no error bound; a "
                   "clock was stepped or changed its rate, or sends are stamped long after sending",
                   tell);
    tell_of_status(trace, HOST_IS_UNALIGNED,
                   shares_a_run ? "unaligned, for want of hops with another host of the run"
                                : "unaligned, and no hops pair between them, since they share no "
                                  "run id; record with the same --run on each",
                   tell);
    tell_of_islands(trace, tell);
}
