/* Names the parts of a critical path. */
#include "tools/why/parts.h"

#include <ctype.h>
#include <strings.h>

#include "storage/hop_events.h"

enum origin {
    FROM_SPAN,
    FROM_INTERVAL,
    FROM_HOP,
    FROM_WAIT,
    FROM_GAP,
};

const char *const time_kind_names[TIME_KINDS] = {"queueing", "work", "transfer", "unexplained"};

/* Its value is the part's number plus one, or 0 if it is yet to be named. */
static int64_t *find_source(struct part_list *parts, enum origin source, uint32_t first,
                            uint32_t second)
{
    char tag = (char)source;

    parts->name.count = 0;
    return dictionary_slot(&parts->by_source, (uint64_t)first << 32 | second,
                           (struct text){&tag, 1});
}

static int64_t add_part(struct part_list *parts, enum time_kind kind, uint32_t stage, uint32_t src)
{
    struct text name = buffer_text(&parts->name);
    uint32_t number =
        dictionary_add(&parts->by_name, ((uint64_t)stage << 31 | src) * TIME_KINDS + kind, name);

    if (number > parts->list.count)
        *array_push(&parts->list) = (struct part){kind, stage, src, 0, false, text_copy(name)};
    return number;
}

static bool says_waiting(const char *name)
{
    static const char *const words[] = {"queue",    "queued", "queueing", "queuing",
                                        "enqueued", "wait",   "waiting"};

    while (*name) {
        size_t bytes = 0;

        while (isalnum((unsigned char)name[bytes]))
            bytes++;
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            if (strlen(words[i]) == bytes && strncasecmp(name, words[i], bytes) == 0)
                return true;
        }
        name += bytes ? bytes : 1;
    }
    return false;
}

static int64_t add_span_part(struct part_list *parts, const struct shape *shape)
{
    const struct trace *trace = parts->view->trace;
    const char *name = trace_text(trace, shape->name).at;
    int64_t number;

    buffer_add(&parts->name, text_of(name));
    if (shape->device)
        buffer_printf(&parts->name, " on %s", trace_text(trace, shape->device).at);
    number = add_part(parts, says_waiting(name) ? TIME_QUEUEING : TIME_WORK, shape->stage, 0);
    parts->list.at[number - 1].device = shape->device;
    return number;
}

static int64_t add_interval_part(struct part_list *parts, const struct lane *lane)
{
    if (lane->is_start_end)
        buffer_add(&parts->name, (struct text){lane->open, strlen(lane->open) - strlen("_start")});
    else
        buffer_printf(&parts->name, "%s->%s", lane->open, lane->close);
    return add_part(parts, says_waiting(lane->open) ? TIME_QUEUEING : TIME_WORK, lane->stage, 0);
}

uint32_t part_of_cover(struct part_list *parts, const struct cover *cover)
{
    const struct view *view = parts->view;
    int64_t *known = find_source(parts, cover->is_span ? FROM_SPAN : FROM_INTERVAL, cover->kind, 0);

    if (!*known)
        *known = cover->is_span
                     ? add_span_part(parts, trace_shape(view->trace, cover->kind))
                     : add_interval_part(parts, pairing_lane(view->pairing, cover->kind));
    return (uint32_t)*known - 1;
}

uint32_t part_of_hop(struct part_list *parts, const struct point *receive, enum time_kind kind)
{
    const struct trace *trace = parts->view->trace;
    const struct shape *shape = trace_shape(trace, receive->shape);
    int64_t *known = find_source(parts, FROM_HOP, receive->shape, kind);

    if (!*known) {
        /* Whoever sent them, inputs wait for the same receiver. */
        buffer_add(&parts->name,
                   kind == TIME_QUEUEING
                       ? TEXT("behind other input")
                       : text_of(hop_event_named(trace_text(trace, shape->name))->kind));
        *known = add_part(parts, kind, shape->stage, kind == TIME_QUEUEING ? 0 : shape->peer);
        parts->list.at[*known - 1].is_hop = true;
    }
    return (uint32_t)*known - 1;
}

uint32_t part_of_wait(struct part_list *parts, const struct point *point)
{
    const struct trace *trace = parts->view->trace;
    const struct shape *shape = trace_shape(trace, point->shape);
    int64_t *known = find_source(parts, FROM_WAIT, point->shape, point->role);

    if (!*known) {
        buffer_printf(&parts->name, "before %s", trace_text(trace, shape->name).at);
        *known = add_part(parts, TIME_QUEUEING, shape->stage, 0);
    }
    return (uint32_t)*known - 1;
}

static void name_point(struct part_list *parts, const struct point *point, uint32_t stage)
{
    const struct trace *trace = parts->view->trace;
    const struct shape *shape = trace_shape(trace, point->shape);

    if (shape->peer)
        buffer_printf(&parts->name, "%s %s",
                      point->role == POINT_SEND ? "sent to" : "received from",
                      trace_text(trace, shape->peer).at);
    else
        buffer_printf(&parts->name, "%s%s",
                      point->role == POINT_SPAN_START ? "start of "
                      : point->role == POINT_SPAN_END ? "end of "
                                                      : "",
                      trace_text(trace, shape->name).at);
    if (shape->stage != stage)
        buffer_printf(&parts->name, " in %s", trace_text(trace, shape->stage).at);
}

static uint32_t key_of(const struct point *point)
{
    return point ? point->shape * 3 + (point_is_span(point) ? point->role - POINT_OPENER : 0) : 0;
}

uint32_t part_of_gap(struct part_list *parts, const struct point *before, const struct point *point)
{
    uint32_t stage = trace_shape(parts->view->trace, point->shape)->stage;
    int64_t *known = find_source(parts, FROM_GAP, key_of(before), key_of(point));

    if (!*known) {
        if (before)
            name_point(parts, before, stage);
        buffer_add(&parts->name, before ? TEXT(" -> ") : TEXT("before "));
        name_point(parts, point, stage);
        *known = add_part(parts, TIME_UNEXPLAINED, stage, 0);
    }
    return (uint32_t)*known - 1;
}

void part_describe(const struct part_list *parts, uint32_t number, struct buffer *out)
{
    const struct part *part = &parts->list.at[number];
    const char *stage = trace_text(parts->view->trace, part->stage).at;

    if (part->kind == TIME_TRANSFER)
        buffer_printf(out, "transfer from %s to %s", trace_text(parts->view->trace, part->src).at,
                      stage);
    else if (part->is_hop)
        buffer_printf(out, "queueing for %s", stage);
    else
        buffer_printf(out, "%s%s in %s (%s)", time_kind_names[part->kind],
                      part->kind == TIME_UNEXPLAINED ? " time" : "", stage, part->name);
}

void part_list_free(struct part_list *parts)
{
    for (size_t i = 0; i < parts->list.count; i++)
        free(parts->list.at[i].name);
    array_free(&parts->list);
    dictionary_free(&parts->by_name);
    dictionary_free(&parts->by_source);
    buffer_free(&parts->name);
}
