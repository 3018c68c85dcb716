/* Names a process for a reader. */
#include "tools/views/process_names.h"

#include "storage/json.h"

enum {
    LABELS_NAMED = 3
};

void process_describe(const struct trace *trace, uint32_t number, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    const struct process *process = &trace->processes.at[number];
    const struct recording *recording = trace_recording(trace, process);
    struct text labels = process->labels;
    struct text key, value;

    if (process->pid == HT_NO_VALUE)
        buffer_add(out, TEXT("an unknown process"));
    else
        buffer_printf(out, "pid %lld", (long long)process->pid);
    if (recording->host.at && trace_has_several_hosts(trace))
        buffer_printf(out, " on %s", recording->host.at);
    if (recording->run_name.at && trace->runs.count > 2)
        buffer_printf(out, " in run %s", recording->run_name.at);
    for (size_t i = 0; i < LABELS_NAMED && labels.at && json_next_member(&labels, &key, &value);
         i++) {
        buffer_printf(out, ", %.*s=", (int)key.bytes, key.at);
        buffer_add(out, json_as_text(value, &scratch));
    }
}
