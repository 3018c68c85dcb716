/* Times are milliseconds from the start of the stretch, which a double in a browser can hold. */
#include "tools/page/waterfalls.h"

#include "storage/shapes.h"
#include "tools/views/process_names.h"

enum {
    METADATA_MAX_WIDTH = 300
};

struct drawing {
    struct causes *causes;
    const struct graph *graph;
    const struct trace *trace;
    const struct stretch *stretch;
    struct buffer *out;
    ARRAY(uint32_t) places; /* of the points that are drawn */
    size_t left_out;
    struct dictionary rows; /* from a track's process, stage and device */
    struct buffer tracks, text, scratch;
};

static bool is_own(const struct stretch *stretch, const struct point *point)
{
    return point_is_span(point)
               ? point->source - stretch->first_span < stretch->occurrence->spans
               : point->source - stretch->first_event < stretch->occurrence->events;
}

static void choose_points(struct drawing *drawing, size_t points_max)
{
    const struct graph *graph = drawing->graph;
    const struct occurrence *occurrence = drawing->stretch->occurrence;
    size_t left = occurrence->events + occurrence->spans;

    for (size_t i = graph_count_until(graph, occurrence->start_ns - 1);
         left && drawing->places.count < points_max && i < graph->points.count; i++) {
        if (graph->points.at[i].role != POINT_SPAN_END &&
            is_own(drawing->stretch, &graph->points.at[i])) {
            *array_push(&drawing->places) = (uint32_t)i;
            left--;
        }
    }
    drawing->left_out = left;
}

/* The track's place in the list, which it joins if need be. */
static struct cell row_of(struct drawing *drawing, uint32_t thread, uint32_t stage, uint32_t device)
{
    uint32_t process = drawing->trace->catalog.threads.at[thread].process;
    size_t known = drawing->rows.entries.count;
    uint32_t row = dictionary_add(&drawing->rows, (uint64_t)process << 32 | stage,
                                  (struct text){(const char *)&device, sizeof(device)});

    if (row > known) {
        drawing->text.count = 0;
        process_describe(drawing->trace, process, &drawing->text);
        put_object(&drawing->tracks);
        put_field(&drawing->tracks, "stage", cell_text(trace_text(drawing->trace, stage)));
        put_field(&drawing->tracks, "device", cell_text(trace_text(drawing->trace, device)));
        put_field(&drawing->tracks, "process", cell_text(buffer_text(&drawing->text)));
        buffer_add_byte(&drawing->tracks, '}');
    }
    return cell_integer(row - 1);
}

static struct cell row_of_point(struct drawing *drawing, const struct point *point)
{
    const struct shape *shape = trace_shape(drawing->trace, point->shape);

    return row_of(drawing, point->thread, shape->stage, shape->device);
}

static void put_time(const struct drawing *drawing, const char *key, int64_t time_ns)
{
    put_field(drawing->out, key, cell_duration((double)(time_ns - drawing->stretch->from.time_ns)));
}

static void put_metadata(struct drawing *drawing, const struct point *point)
{
    const struct request *request = drawing->graph->request;
    const struct event *event = point_is_span(point) ? NULL : &request->events[point->source];
    struct text metadata = catalog_metadata(
        &drawing->trace->catalog, point->shape, event ? event->chunk_id : HT_NO_VALUE,
        buffer_slice(request->metadata,
                     event ? event->metadata : request->spans[point->source].metadata),
        &drawing->scratch);

    drawing->text.count = 0;
    if (metadata.bytes > strlen("{}")) {
        terminal_add_text(&drawing->text, metadata, METADATA_MAX_WIDTH);
        put_field(drawing->out, "metadata", cell_text(buffer_text(&drawing->text)));
    }
}

static void add_mark(struct drawing *drawing, const struct point *point)
{
    struct cell row = row_of_point(drawing, point);

    if (point_is_span(point))
        return;
    put_object(drawing->out);
    put_field(drawing->out, "track", row);
    put_field(
        drawing->out, "name",
        cell_text(trace_text(drawing->trace, trace_shape(drawing->trace, point->shape)->name)));
    put_time(drawing, "start", point->time_ns);
    put_metadata(drawing, point);
    buffer_add_byte(drawing->out, '}');
}

static void add_bars(struct drawing *drawing, const struct point *point)
{
    const struct graph *graph = drawing->graph;
    struct part_list *parts = &drawing->causes->parts;

    for (uint32_t link = point->opens; link; link = graph->covers.at[link - 1].sibling) {
        const struct cover *cover = &graph->covers.at[link - 1];
        uint32_t part = part_of_cover(parts, cover);
        bool is_open = cover->end == UINT32_MAX;

        put_object(drawing->out);
        put_field(drawing->out, "track", row_of_point(drawing, point));
        put_field(drawing->out, "type",
                  cell_text(text_of(is_open          ? "unfinished"
                                    : cover->is_work ? "span"
                                                     : "interval")));
        put_field(drawing->out, "name", cell_text(text_of(parts->list.at[part].name)));
        put_time(drawing, "start", point->time_ns);
        put_time(drawing, "end",
                 is_open          ? drawing->stretch->occurrence->end_ns
                 : cover->is_span ? span_end_ns(&graph->request->spans[point->source])
                                  : graph->points.at[cover->end].time_ns);
        if (cover->is_span)
            put_metadata(drawing, point);
        buffer_add_byte(drawing->out, '}');
    }
}

static int compare_starts(const void *first, const void *second)
{
    return COMPARE(((const struct segment *)first)->start_ns,
                   ((const struct segment *)second)->start_ns);
}

static void add_hop(struct drawing *drawing, const struct point *receive)
{
    const struct causes *causes = drawing->causes;
    const struct point *send = receive->send ? &drawing->graph->points.at[receive->send - 1] : NULL;
    const struct segment *segment;
    int64_t chunk_id;

    if (!send)
        return;
    segment = causes->path.count
                  ? bsearch(&(struct segment){.start_ns = send->time_ns}, causes->path.at,
                            causes->path.count, sizeof(*segment), compare_starts)
                  : NULL;
    put_object(drawing->out);
    put_field(drawing->out, "from", row_of_point(drawing, send));
    put_field(drawing->out, "to", row_of_point(drawing, receive));
    drawing->text.count = 0;
    chunk_id = drawing->graph->request->events[receive->source].chunk_id;
    buffer_add(&drawing->text,
               text_of(pairing_route(causes->view->pairing, receive->route - 1)->kind));
    if (chunk_id >= CHUNK_HASH_LIMIT)
        buffer_printf(&drawing->text, " %lld", (long long)chunk_id);
    put_field(drawing->out, "name", cell_text(buffer_text(&drawing->text)));
    put_time(drawing, "start", send->time_ns);
    put_time(drawing, "end", receive->time_ns);
    if (segment && segment->thread == receive->thread &&
        causes->parts.list.at[segment->part].is_hop)
        put_field(drawing->out, "critical", cell_boolean(true));
    buffer_add_byte(drawing->out, '}');
}

static void add_each(struct drawing *drawing, const char *key,
                     void (*add)(struct drawing *drawing, const struct point *point))
{
    put_array(drawing->out, key);
    for (size_t i = 0; i < drawing->places.count; i++)
        add(drawing, &drawing->graph->points.at[drawing->places.at[i]]);
    buffer_add_byte(drawing->out, ']');
}

static void put_part(struct drawing *drawing, const char *key, uint32_t part)
{
    const struct part_list *parts = &drawing->causes->parts;

    drawing->text.count = 0;
    part_describe(parts, part, &drawing->text);
    put_field(drawing->out, "kind", cell_text(text_of(time_kind_names[parts->list.at[part].kind])));
    put_field(drawing->out, key, cell_text(buffer_text(&drawing->text)));
}

static void add_path(struct drawing *drawing, int64_t until_ns)
{
    const struct path *path = &drawing->causes->path;

    put_array(drawing->out, "path");
    for (size_t i = 0; i < path->count && path->at[i].start_ns <= until_ns; i++) {
        const struct segment *segment = &path->at[i];
        const struct part *part = &drawing->causes->parts.list.at[segment->part];

        put_object(drawing->out);
        put_field(drawing->out, "track",
                  row_of(drawing, segment->thread, part->stage, part->device));
        put_part(drawing, "text", segment->part);
        put_time(drawing, "start", segment->start_ns);
        put_time(drawing, "end", segment->start_ns + segment->duration_ns);
        buffer_add_byte(drawing->out, '}');
    }
    buffer_add_byte(drawing->out, ']');
}

/* Of the whole path, even if only its beginning is drawn. */
static void add_totals(struct drawing *drawing)
{
    CLEANUP(dictionary_free) struct dictionary totals = {0};
    const struct causes *causes = drawing->causes;
    int64_t kinds_ns[TIME_KINDS] = {0};
    int64_t most_ns = 0;
    uint32_t largest = 0;

    for (size_t i = 0; i < causes->path.count; i++) {
        const struct segment *segment = &causes->path.at[i];
        int64_t total_ns = *dictionary_slot(&totals, segment->part, TEXT("")) +=
            segment->duration_ns;

        kinds_ns[causes->parts.list.at[segment->part].kind] += segment->duration_ns;
        largest = total_ns > most_ns ? segment->part : largest;
        most_ns = total_ns > most_ns ? total_ns : most_ns;
    }
    if (most_ns)
        put_part(drawing, "cause", largest);
    put_key(drawing->out, "times");
    buffer_add_byte(drawing->out, '{');
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++)
        put_field(drawing->out, time_kind_names[kind], cell_duration((double)kinds_ns[kind]));
    buffer_add_byte(drawing->out, '}');
}

void waterfall_add_json(struct causes *causes, const struct stretch *stretch, struct extent extent,
                        size_t points_max, struct buffer *out)
{
    const struct graph *graph = &causes->graph;
    struct drawing drawing = {.causes = causes,
                              .graph = graph,
                              .trace = causes->view->trace,
                              .stretch = stretch,
                              .out = out};
    int64_t last_ns = stretch->occurrence->end_ns;

    path_find(&causes->path, graph, stretch, &causes->activity, &causes->parts);
    choose_points(&drawing, points_max);
    if (drawing.left_out && drawing.places.count)
        last_ns = graph->points.at[drawing.places.at[drawing.places.count - 1]].time_ns;
    buffer_add_byte(out, '{');
    put_field(out, "id", cell_text(graph->request->name));
    put_field(out, "run", cell_text(drawing.trace->runs.at[graph->request->run].name));
    put_field(out, "occurrence", cell_integer(stretch->number));
    put_field(out, "at_ms", cell_duration((double)(stretch->from.time_ns - extent.start_ns)));
    put_field(out, "duration_ms", cell_duration((double)stretch_ns(stretch)));
    put_field(out, "complete", cell_boolean(stretch->is_complete));
    put_field(out, "left_out", cell_count(drawing.left_out));
    put_time(&drawing, "first_ms", stretch->occurrence->start_ns);
    put_time(&drawing, "last_ms", last_ns);
    buffer_add_byte(&drawing.tracks, '[');
    add_each(&drawing, "marks", add_mark);
    add_each(&drawing, "bars", add_bars);
    add_each(&drawing, "hops", add_hop);
    add_path(&drawing, last_ns);
    add_totals(&drawing);
    put_key(out, "tracks");
    buffer_add(out, buffer_text(&drawing.tracks));
    buffer_add(out, TEXT("]}"));
    array_free(&drawing.places);
    dictionary_free(&drawing.rows);
    buffer_free(&drawing.tracks);
    buffer_free(&drawing.text);
    buffer_free(&drawing.scratch);
}
