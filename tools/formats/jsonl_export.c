/* An event's line has the seven usual keys; spans and gauges add a type and their own. */
#include "tools/formats/jsonl_export.h"

#include "storage/json.h"
#include "storage/scan.h"

struct export
{
    struct view *view;
    bool with_host;
};

#define ADD_FIELD(out, key, cell) \
    (buffer_add(out, TEXT(", \"" key "\": ")), cell_add_json(out, cell))

/* Its requests go in request_ids, even a single one, so that a reader which knows only events
 * finds no request_id and passes over the line. */
static void add_span_fields(struct buffer *out, const struct entry *entry)
{
    struct text members = entry->request.at ? entry->request : entry->members;
    struct text member;

    ADD_FIELD(out, "type", cell_text(TEXT("span")));
    ADD_FIELD(out, "span_id", cell_integer(entry->span));
    ADD_FIELD(out, "parent_id", cell_integer(entry->parent ? entry->parent : HT_NO_VALUE));
    ADD_FIELD(out, "duration_ns", cell_integer(entry->duration_ns));
    ADD_FIELD(out, "items", cell_integer(entry->items));
    ADD_FIELD(out, "device", cell_text(entry->device));
    ADD_FIELD(out, "tid", cell_integer(entry->tid ? entry->tid : HT_NO_VALUE));
    buffer_add(out, TEXT(", \"request_ids\": ["));
    while (next_member(&members, &member)) {
        json_add_string(out, member);
        buffer_add(out, members.bytes ? TEXT(", ") : TEXT(""));
    }
    buffer_add_byte(out, ']');
}

static void add_gauge_fields(struct buffer *out, const struct entry *entry)
{
    CLEANUP(buffer_free) struct buffer value = {0};

    ADD_FIELD(out, "type", cell_text(TEXT("gauge")));
    json_add_double(&value, entry->value);
    buffer_add(out, TEXT(", \"value\": "));
    json_add_for_python(out, buffer_text(&value));
    if (entry->request.at) {
        buffer_add(out, TEXT(", \"request_ids\": ["));
        json_add_string(out, entry->request);
        buffer_add_byte(out, ']');
    }
}

static int add_line(struct entry *entry, void *context)
{
    const struct export *export = context;
    const struct trace *trace = export->view->trace;
    const struct process *process = &trace->processes.at[entry->process];
    struct buffer *out = &export->view->output->pending;

    if (!view_wants_entry(export->view, entry))
        return 0;
    buffer_add(out, TEXT("{\"request_id\": "));
    cell_add_json(out, cell_text(entry->kind == ENTRY_EVENT ? entry->request : NO_TEXT));
    ADD_FIELD(out, "stage", cell_text(entry->stage));
    ADD_FIELD(out, "event_name", cell_text(entry->name));
    ADD_FIELD(out, "timestamp_ns", cell_time(entry->time_ns));
    ADD_FIELD(out, "run_id", cell_text(trace_recording(trace, process)->run_name));
    ADD_FIELD(out, "pid", cell_integer(process->pid));
    buffer_add(out, TEXT(", \"metadata\": "));
    json_add_for_python(out, entry->metadata);
    if (export->with_host)
        ADD_FIELD(out, "host", cell_text(trace_recording(trace, process)->host));
    if (entry->kind == ENTRY_SPAN)
        add_span_fields(out, entry);
    if (entry->kind == ENTRY_GAUGE)
        add_gauge_fields(out, entry);
    buffer_add(out, TEXT("}\n"));
    return output_pass(export->view->output);
}

/* Equal pids on two hosts must not become one process, and lines that came with a host keep it. */
static bool needs_hosts(const struct trace *trace)
{
    for (size_t i = 1; i < trace->recordings.count; i++) {
        if (trace->recordings.at[i].host.at && !trace->recordings.at[i].channel.at)
            return true;
    }
    return trace_has_several_hosts(trace);
}

int export_jsonl(struct view *view)
{
    struct export export = {view, view->options->with_host || needs_hosts(view->trace)};

    return scan_entries(view->trace,
                        &(struct scan){view->options->filter.request, view->options->progress,
                                       .in_time_order = true},
                        add_line, &export);
}
