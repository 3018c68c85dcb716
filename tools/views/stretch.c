/* Finds the events that --from and --to select. */
#include "tools/views/stretch.h"

#include <errno.h>

#include "storage/failure.h"
#include "storage/json.h"

static bool is_built_in(struct text key)
{
    return text_equals(key, TEXT("stage")) || text_equals(key, TEXT("pid")) ||
           text_equals(key, TEXT("host"));
}

static bool parse_conditions(struct stretches *stretches, struct selector *selector, const char *at)
{
    const char *close = at + strlen(at) - 1;

    for (const char *end; *close == ']' && at < close; at = end + 1) {
        const char *equals;

        end = memchr(at, ',', (size_t)(close - at));
        end = end ? end : close;
        equals = memchr(at, '=', (size_t)(end - at));
        if (!equals || !text_trimmed(at, equals).bytes)
            return false;
        *array_push(&selector->conditions) =
            (struct condition){text_trimmed(at, equals), text_trimmed(equals + 1, end)};
        stretches->needs_metadata |= !is_built_in(text_trimmed(at, equals));
    }
    return selector->conditions.count;
}

static int parse_selector(struct stretches *stretches, struct selector *selector,
                          const char *option, const char *source)
{
    const char *open = source ? strchr(source, '[') : NULL;
    struct text name = text_of(source);

    selector->source = source;
    /* A name may have brackets of its own. */
    if (!source || (selector->name = view_find_name(stretches->view, name)))
        return 0;
    if (open && !parse_conditions(stretches, selector, open + 1))
        return fail(EDOM, "%s takes NAME or NAME[KEY=VALUE,...], not '%s'", option, source);
    name = text_trimmed(source, open ? open : source + name.bytes);
    selector->name = view_find_name(stretches->view, name);
    if (selector->name || (open && !name.bytes))
        return 0;
    return fail(ENOENT,
                "%s: no event or span is named '%.*s'; `hoptrace timeline --format csv` shows a "
                "request's names",
                option, (int)name.bytes, name.at);
}

int stretches_init(struct stretches *stretches, struct view *view)
{
    int error;

    *stretches = (struct stretches){.view = view};
    error = parse_selector(stretches, &stretches->from, "--from", view->options->from);
    return error ? error : parse_selector(stretches, &stretches->to, "--to", view->options->to);
}

void stretches_free(struct stretches *stretches)
{
    array_free(&stretches->from.conditions);
    array_free(&stretches->to.conditions);
    buffer_free(&stretches->scratch[0]);
    buffer_free(&stretches->scratch[1]);
    free(stretches->at);
    stretches->at = NULL;
}

struct request_query stretches_query(const struct stretches *stretches)
{
    struct request_query query = view_query(stretches->view);

    query.with_spans = true;
    query.with_metadata = stretches->needs_metadata;
    return query;
}

/* A key is a column, else in the metadata, else a label of the process. */
static bool holds(struct stretches *stretches, const struct condition *condition,
                  const struct request *request, const struct event *event)
{
    const struct trace *trace = stretches->view->trace;
    const struct process *process = trace_process(trace, event->thread);
    struct text value;
    int64_t pid;

    if (text_equals(condition->key, TEXT("stage")))
        return text_equals(condition->value,
                           trace_text(trace, trace_shape(trace, event->shape)->stage));
    if (text_equals(condition->key, TEXT("host")))
        return text_equals(condition->value, trace_recording(trace, process)->host);
    if (text_equals(condition->key, TEXT("pid")))
        return text_to_integer(condition->value, &pid) && pid == process->pid;
    value = json_member(catalog_metadata(&trace->catalog, event->shape, event->chunk_id,
                                         buffer_slice(request->metadata, event->metadata),
                                         &stretches->scratch[0]),
                        condition->key);
    value = value.at ? value : json_member(process->labels, condition->key);
    return value.at && text_equals(json_as_text(value, &stretches->scratch[1]), condition->value);
}

static bool selects(struct stretches *stretches, const struct selector *selector,
                    const struct request *request, const struct event *event)
{
    bool is_selected = !selector->name ||
                       trace_shape(stretches->view->trace, event->shape)->name == selector->name;

    for (size_t i = 0; is_selected && i < selector->conditions.count; i++)
        is_selected = holds(stretches, &selector->conditions.at[i], request, event);
    return is_selected;
}

/* The first match that does not come before `from`. A span begins a stretch with its start, and
 * ends one with its end. */
static bool find_bound(struct stretches *stretches, const struct request *request,
                       struct stretch *stretch, bool is_end)
{
    const struct selector *selector = is_end ? &stretches->to : &stretches->from;
    const struct event *event = request->events + stretch->first_event;
    const struct event *events_end = event + stretch->occurrence->events;
    struct bound found = {.time_ns = INT64_MAX};

    for (event = is_end && stretch->from.event ? stretch->from.event + 1 : event;
         !found.event && event < events_end; event++) {
        if (event->time_ns >= stretch->from.time_ns && selects(stretches, selector, request, event))
            found = (struct bound){event->time_ns, event, NULL};
    }
    for (size_t i = 0; i < stretch->occurrence->spans; i++) {
        const struct span *span = &request->spans[stretch->first_span + i];
        int64_t time_ns = is_end ? span_end_ns(span) : span->start_ns;

        if (time_ns >= stretch->from.time_ns && time_ns < found.time_ns &&
            !(is_end && span->duration_ns == HT_NO_VALUE) &&
            selects(stretches, selector, request,
                    &(struct event){0, 0, HT_NO_VALUE, span->shape, span->thread, span->metadata}))
            found = (struct bound){time_ns, NULL, span};
    }
    *(is_end ? &stretch->to : &stretch->from) = found;
    return found.event || found.span;
}

static bool find_bounds(struct stretches *stretches, const struct request *request,
                        struct stretch *stretch)
{
    const struct occurrence *occurrence = stretch->occurrence;
    const struct run *run = &stretches->view->trace->runs.at[request->run];

    stretch->is_complete =
        occurrence_is_complete(occurrence, run, stretches->from.source, stretches->to.source);
    return (!stretches->from.source || find_bound(stretches, request, stretch, false)) &&
           (!stretches->to.source || find_bound(stretches, request, stretch, true)) &&
           stretch_ns(stretch) >= 0;
}

static bool passes_stage(const struct view *view, const struct request *request)
{
    bool passes = !view->stage;

    for (size_t i = 0; !passes && i < request->event_count; i++)
        passes = trace_shape(view->trace, request->events[i].shape)->stage == view->stage;
    for (size_t i = 0; !passes && i < request->span_count; i++)
        passes = trace_shape(view->trace, request->spans[i].shape)->stage == view->stage;
    return passes;
}

size_t stretches_find(struct stretches *stretches, const struct request *request)
{
    const struct occurrence_list *list;
    size_t first_event = 0;
    size_t first_span = 0;

    stretches->count = 0;
    if (!passes_stage(stretches->view, request))
        return 0;
    list = pairing_occurrences(stretches->view->pairing, request);
    for (size_t i = 0; i < list->count; i++) {
        const struct occurrence *occurrence = &list->at[i];
        struct stretch stretch = {.from.time_ns = occurrence->start_ns,
                                  .to.time_ns = occurrence_until_ns(occurrence),
                                  .occurrence = occurrence,
                                  .number = (uint32_t)i + 1,
                                  .first_event = first_event,
                                  .first_span = first_span};

        first_event += occurrence->events;
        first_span += occurrence->spans;
        if (!view_wants_time(stretches->view, occurrence->start_ns))
            continue;
        if (find_bounds(stretches, request, &stretch))
            *array_push(stretches) = stretch;
        else
            stretches->missed++;
    }
    stretches->found += stretches->count;
    return stretches->count;
}

void stretches_warn(const struct stretches *stretches)
{
    int64_t missed = (int64_t)stretches->missed;

    if (missed)
        view_warn(stretches->view, "%s of %s %s not go from %s to %s, and %s left out",
                  grouped(missed).text, grouped(missed + (int64_t)stretches->found).text,
                  plural(missed, "requests does", "requests do"),
                  stretches->from.source ? stretches->from.source : "the start",
                  stretches->to.source ? stretches->to.source : "the end",
                  plural(missed, "is", "are"));
}
