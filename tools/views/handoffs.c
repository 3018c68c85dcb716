/* Adds up, by route, what the receivers of CUDA IPC tickets measured. */
#include "tools/views/handoffs.h"

#include "storage/json.h"
#include "tools/views/breakdown.h"

static const struct {
    const char *key, *column;
} parts[] = {
    {"queue_ns", "queue_ms"},
    {"open_ns", "open_ms"},
    {"gpu_wait_ns", "gpu_wait_ms"},
    {"backlog_ns", "backlog_ms"},
};

struct sums {
    size_t count;
    double total_ns, bytes;
    double part_ns[COUNT_OF(parts)];
    size_t part_counts[COUNT_OF(parts)];
    bool has_bytes;
};

struct handoffs {
    struct view *view;
    ARRAY(struct sums) routes;
    struct buffer scratch;
};

bool handoffs_exist(const struct trace *trace)
{
    return dictionary_find(&trace->catalog.symbols, 0, TEXT("cuda_ipc_received"));
}

static double number_in(struct text metadata, const char *key)
{
    struct text value = json_member(metadata, text_of(key));

    return value.at ? json_as_number(value) : NAN;
}

static void add_hop(struct sums *sums, const struct pair *hop, struct text metadata)
{
    double bytes = number_in(metadata, "size_bytes");

    sums->count++;
    sums->total_ns += (double)(hop->second->time_ns - hop->first->time_ns);
    sums->has_bytes |= bytes >= 0;
    sums->bytes += bytes >= 0 ? bytes : 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        double ns = number_in(metadata, parts[i].key);

        if (isnan(ns))
            continue;
        sums->part_counts[i]++;
        sums->part_ns[i] += ns;
    }
}

static int take_request(const struct request *request, void *context)
{
    struct handoffs *handoffs = context;
    struct view *view = handoffs->view;
    const struct pair_list *hops = pairing_hops(view->pairing, request);

    for (size_t i = 0; i < hops->count; i++) {
        const struct pair *hop = &hops->at[i];
        const struct route *route = pairing_route(view->pairing, hop->kind);

        if (!hop->first || !hop->second || strcmp(route->kind, "cuda_ipc") != 0 ||
            !(view_wants_stage(view, route->src) || view_wants_stage(view, route->dst)) ||
            !view_wants_time(view, hop->first->time_ns))
            continue;
        array_extend(&handoffs->routes, (size_t)hop->kind + 1);
        add_hop(&handoffs->routes.at[hop->kind], hop,
                catalog_metadata(&view->trace->catalog, hop->second->shape, hop->second->chunk_id,
                                 buffer_slice(request->metadata, hop->second->metadata),
                                 &handoffs->scratch));
    }
    return 0;
}

static void fill_row(struct row *row, const struct view *view, const struct route *route,
                     const struct sums *sums)
{
    row->count = 0;
    row_add(row, "src", view_symbol_cell(view, route->src));
    row_add(row, "dst", view_symbol_cell(view, route->dst));
    row_add(row, "count", cell_count(sums->count));
    row_add(
        row, "bytes",
        cell_integer(sums->has_bytes && sums->bytes < 0x1p63 ? (int64_t)sums->bytes : HT_NO_VALUE));
    row_add(row, "avg_ms", cell_duration(sums->total_ns / (double)sums->count));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        row_add(row, parts[i].column,
                cell_duration(sums->part_ns[i] / (double)sums->part_counts[i]));
}

int handoffs_render(struct view *view, const struct sheet_style *style)
{
    struct request_query query = view_query(view);
    struct handoffs handoffs = {.view = view};
    struct row row = {0};
    struct sheet sheet;
    int error;

    query.with_metadata = true;
    error = view_visit(view, &query, take_request, &handoffs);
    fill_row(&row, view, &(struct route){0}, &(struct sums){0});
    sheet_begin(&sheet, view->output, style, row.names, row.count);
    for (uint32_t i = 0; i < handoffs.routes.count; i++) {
        if (!handoffs.routes.at[i].count)
            continue;
        fill_row(&row, view, pairing_route(view->pairing, i), &handoffs.routes.at[i]);
        sheet_add(&sheet, row.cells);
    }
    array_free(&handoffs.routes);
    buffer_free(&handoffs.scratch);
    return sheet_end(&sheet) ? view->output->error : error;
}
