/* Resolves the filters and --by against a trace. */
#include "tools/views/view.h"

#include <stdarg.h>

#include "storage/json.h"

/* A label with one of these names gets a column of another name. */
static const char *const taken_columns[] = {
    "view",       "stage",       "interval",  "src",     "dst",         "kind",       "name",
    "device",     "count",       "unmatched", "early",   "items",       "unopened",   "unfinished",
    "incomplete", "run_id",      "seconds",   "audio_s", "rtf",         "phase",      "frames",
    "frame",      "fps",         "model",     "mode",    "resolution",  "source_fps", "detections",
    "field",      "detail",      "total",     "avg",     "p50",         "p95",        "p99",
    "max",        "total_bytes", "avg_bytes", "mbps",    "dst_replica", "loader",     "worker",
    "workers",    "batches",     "within",    "share",
};

void view_warn(const struct view *view, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    view->options->warn(message);
}

static uint32_t find_run(const struct view *view, struct text name)
{
    for (uint32_t i = 1; i < view->trace->runs.count; i++) {
        if (view->trace->runs.at[i].name.at && text_equals(view->trace->runs.at[i].name, name))
            return i;
    }
    view_warn(view, "there is no run '%s'; `hoptrace info` lists the runs", name.at);
    return UINT32_MAX;
}

static uint32_t find_stage(const struct view *view, struct text name)
{
    const struct catalog *catalog = &view->trace->catalog;
    uint32_t symbol = dictionary_find(&catalog->symbols, 0, name);

    for (size_t i = 1; symbol && i < catalog->shapes.count; i++) {
        if (catalog->shapes.at[i].stage == symbol || catalog->shapes.at[i].peer == symbol)
            return symbol;
    }
    view_warn(view, "there is no stage '%s'", name.at);
    return UINT32_MAX;
}

uint32_t view_find_name(const struct view *view, struct text name)
{
    const struct catalog *catalog = &view->trace->catalog;
    uint32_t symbol = dictionary_find(&catalog->symbols, 0, name);

    for (size_t i = 1; symbol && i < catalog->shapes.count; i++) {
        if (catalog->shapes.at[i].name == symbol)
            return symbol;
    }
    return 0;
}

static void add_group_value(struct buffer *out, const struct view *view,
                            const struct process *process)
{
    const char *by = view->options->by;
    CLEANUP(buffer_free) struct buffer key = {0};

    if (strcmp(by, "pid") == 0) {
        cell_add_json(out, cell_integer(process->pid));
    } else if (strcmp(by, "host") == 0) {
        cell_add_json(out, cell_text(trace_recording(view->trace, process)->host));
    } else {
        json_add_string(&key, text_of(by));
        cell_add_json(
            out, cell_json(json_member(process->labels, (struct text){key.at + 1, key.count - 2})));
    }
}

void view_name_groups(struct view *view)
{
    const char *by = view->options->by;
    bool is_taken = strlen(by) > 3 && strcmp(by + strlen(by) - 3, "_ms") == 0;

    for (size_t i = 0; i < COUNT_OF(taken_columns); i++)
        is_taken |= strcmp(by, taken_columns[i]) == 0;
    buffer_printf(&view->group_column, "%s%s", is_taken ? "label_" : "", by);
    buffer_printf(&view->source_group_column, "src_%s", buffer_string(&view->group_column));
    buffer_string(&view->source_group_column);
}

static void find_groups(struct view *view)
{
    CLEANUP(buffer_free) struct buffer value = {0};
    const char *by = view->options->by;

    view_name_groups(view);
    array_extend(&view->groups, view->trace->processes.count);
    for (size_t i = 1; i < view->trace->processes.count; i++) {
        value.count = 0;
        add_group_value(&value, view, &view->trace->processes.at[i]);
        if (!text_equals(buffer_text(&value), TEXT("null")))
            view->groups.at[i] = dictionary_add(&view->group_values, 0, buffer_text(&value));
    }
    if (!view->group_values.entries.count)
        view_warn(view, "no process has a value for '%s'; --by takes pid, host or a label", by);
}

void view_init(struct view *view, struct trace *trace, const struct view_options *options,
               struct output *output)
{
    *view = (struct view){.trace = trace, .options = options, .output = output};
    view->pairing = pairing_new(&trace->catalog, options->pairs.at, options->pairs.count);
    if (options->filter.run.at)
        view->run = find_run(view, options->filter.run);
    if (options->filter.stage.at)
        view->stage = find_stage(view, options->filter.stage);
    if (options->by)
        find_groups(view);
}

void view_free(struct view *view)
{
    pairing_free(view->pairing);
    buffer_free(&view->group_column);
    buffer_free(&view->source_group_column);
    dictionary_free(&view->group_values);
    array_free(&view->groups);
}

struct request_query view_query(const struct view *view)
{
    return (struct request_query){.run = view->run,
                                  .name = view->options->filter.request,
                                  .progress = view->options->progress};
}

int view_visit(struct view *view, const struct request_query *query, request_visitor *visit,
               void *context)
{
    return requests_visit(view->trace->database, &view->trace->catalog, query, visit, context);
}

bool view_wants_entry(const struct view *view, const struct entry *entry)
{
    return view_wants_process(view, &view->trace->processes.at[entry->process]) &&
           view_wants_time(view, entry->time_ns) &&
           (!view->stage || text_equals(entry->stage, view->options->filter.stage));
}

bool view_wants_request(const struct view *view, const struct request *request)
{
    for (size_t i = 0; view->stage && i < request->event_count; i++) {
        const struct shape *shape = trace_shape(view->trace, request->events[i].shape);

        if (shape->stage == view->stage || shape->peer == view->stage)
            return true;
    }
    return !view->stage;
}

void view_extent(const struct view *view, int64_t *start_ns, int64_t *end_ns)
{
    const struct query_filter *filter = &view->options->filter;
    const struct trace *trace = view->trace;

    *start_ns = trace->earliest_ns == HT_NO_VALUE ? 0 : trace->earliest_ns;
    *end_ns = trace->earliest_ns == HT_NO_VALUE ? 0 : trace->latest_ns;
    if (view->run)
        trace_run_extent(trace, view->run, start_ns, end_ns);
    *start_ns = filter->since_ns > *start_ns ? filter->since_ns : *start_ns;
    *end_ns = filter->until_ns < *end_ns ? filter->until_ns : *end_ns;
}

struct cell view_group_cell(const struct view *view, uint32_t group, struct buffer *scratch)
{
    struct text value = dictionary_text(&view->group_values, group);
    int64_t integer;

    if (text_to_integer(value, &integer))
        return cell_integer(integer);
    return value.bytes && value.at[0] == '"' ? cell_text(json_as_text(value, scratch))
                                             : cell_json(value);
}
