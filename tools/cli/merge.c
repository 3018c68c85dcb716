/* The merge command. */
#include "tools/align/findings.h"
#include "tools/cli/console.h"
#include "tools/cli/recording.h"

static void summarize(const struct sources *sources, const struct trace *trace, const char *path)
{
    CLEANUP(dictionary_free) struct dictionary hosts = {0};
    int64_t count = (int64_t)sources->files.count;

    for (size_t i = 1; i < trace->recordings.count; i++) {
        if (trace->recordings.at[i].host.at)
            dictionary_add(&hosts, 0, trace->recordings.at[i].host);
    }
    console_say("merged %s new %s from %s %s into %s, which has %zu %s and %zu %s",
                grouped(sources->entries).text, plural(sources->entries, "record", "records"),
                grouped(count).text, plural(count, "source", "sources"), path,
                trace->runs.count - 1, plural((int64_t)trace->runs.count - 1, "run", "runs"),
                hosts.entries.count, plural((int64_t)hosts.entries.count, "host", "hosts"));
    findings_tell_corrections(trace, console_notice);
}

int command_merge(struct arguments *arguments)
{
    CLEANUP(sources_free) struct sources sources = {0};
    CLEANUP(buffer_free) struct buffer path = {0};
    struct trace *trace = NULL;
    int error;

    if (!arguments->operand_count)
        return usage_error(arguments->command, "give the traces to merge");
    expand_trace_path(arguments->trace_path, &path);
    error =
        arguments_add_sources(arguments, &sources, arguments->operands, arguments->operand_count);
    sources.expects_repeats = true;
    if (!error)
        error = sources_store(&sources, path.at);
    if (!error)
        error = trace_open(&trace, path.at);
    if (error)
        return console_outcome(error);
    if (!arguments->quiet)
        summarize(&sources, trace, path.at);
    findings_tell_doubts(trace, console_warn);
    warn_of_losses(trace, 0, 0);
    trace_close(trace);
    return 0;
}
