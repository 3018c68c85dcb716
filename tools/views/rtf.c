/* The view of real-time factors: the time of a speech model's stages over the audio's length. */
#include <strings.h>

#include "storage/json.h"
#include "storage/scan.h"
#include "tools/metrics/fields.h"
#include "tools/views/breakdown.h"
#include "tools/views/devices.h"
#include "tools/views/id_set.h"
#include "tools/views/tables.h"

#define DEFAULT_NAMES "FM,latent_encoder,patch_encoder,LLM,latent_decoder,speaker_encoder,vocoder"

struct tally {
    double ns;
    double rated_ns; /* the part in requests whose audio has a length */
    int64_t count, on_gpu, items, unfinished;
    bool has_items, is_rated;
};

/* What one value of --by has. */
struct share {
    ARRAY(struct tally) tallies; /* by name, and last their total */
    double audio_s;
    int64_t last_request;
};

struct rtf {
    struct view *view;
    ARRAY(struct text) names;
    ARRAY(int) name_of_shape;   /* plus one, or 0 */
    ARRAY(struct share) shares; /* by group */
    struct id_set rated_batches;
    struct observer observer;
    bool has_devices;
    struct id_set launches; /* host spans for which GPU spans stand */

    struct share request; /* the one in hand */
    struct sheet *sheet;  /* for a row of each request, or NULL */
    struct row row;
};

static int find_name(const struct rtf *rtf, struct text name)
{
    for (size_t i = 0; name.bytes && i < rtf->names.count; i++) {
        if (rtf->names.at[i].bytes == name.bytes &&
            strncasecmp(rtf->names.at[i].at, name.at, name.bytes) == 0)
            return (int)i + 1;
    }
    return 0;
}

static void learn_names(struct rtf *rtf, const char *list)
{
    const struct trace *trace = rtf->view->trace;

    for (const char *at = list; *at; at += *at == ',') {
        struct text name = text_trimmed(at, at + strcspn(at, ","));

        if (name.bytes && !find_name(rtf, name))
            *array_push(&rtf->names) = name;
        at += strcspn(at, ",");
    }
    rtf->has_devices = trace_has_devices(trace);
    for (uint32_t shape = 0; shape < trace->catalog.shapes.count; shape++) {
        struct text name = trace_text(trace, trace_shape(trace, shape)->name);

        *array_push(&rtf->name_of_shape) =
            name.at ? find_name(rtf, text_trimmed(name.at, name.at + name.bytes)) : 0;
    }
}

/* The span's name among the chosen ones, plus one; 0 if it does not count. */
static int name_of(const struct rtf *rtf, const struct span *span)
{
    const struct view *view = rtf->view;

    return view_wants(view, span->shape, span->start_ns) &&
                   view_wants_process(view, trace_process(view->trace, span->thread)) &&
                   !(rtf->has_devices && id_set_has(&rtf->launches, span->id))
               ? rtf->name_of_shape.at[span->shape]
               : 0;
}

static bool is_on_gpu(const struct rtf *rtf, const struct span *span)
{
    return trace_shape(rtf->view->trace, span->shape)->device;
}

/* Where a process has GPU spans of a name in a request, its host spans of that name only time the
 * launching. */
static void find_launches(struct rtf *rtf, const struct request *request)
{
    CLEANUP(dictionary_free) struct dictionary on_gpu = {0};

    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < request->span_count; i++) {
            const struct span *span = &request->spans[i];
            uint64_t name = (uint64_t)rtf->name_of_shape.at[span->shape];
            uint64_t key = name << 32 | rtf->view->trace->catalog.threads.at[span->thread].process;

            if (name && pass == 0 && is_on_gpu(rtf, span))
                dictionary_add(&on_gpu, key, TEXT(""));
            if (pass == 1 && !is_on_gpu(rtf, span) && dictionary_find(&on_gpu, key, TEXT("")))
                id_set_add(&rtf->launches, span->id);
        }
    }
}

static struct share *share_of(struct rtf *rtf, const struct span *span)
{
    uint32_t group = view_group(rtf->view, span->thread);

    array_extend(&rtf->shares, (size_t)group + 1);
    array_extend(&rtf->shares.at[group].tallies, rtf->names.count + 1);
    return &rtf->shares.at[group];
}

static void add_span(const struct rtf *rtf, struct tally *tally, const struct span *span)
{
    tally->unfinished += span->duration_ns == HT_NO_VALUE;
    if (span->duration_ns == HT_NO_VALUE)
        return;
    tally->ns += (double)span->duration_ns;
    tally->count++;
    tally->on_gpu += is_on_gpu(rtf, span);
    tally->has_items |= span->items != HT_NO_VALUE;
    if (span->items != HT_NO_VALUE &&
        __builtin_add_overflow(tally->items, span->items, &tally->items))
        tally->items = INT64_MAX;
}

static void count_span(const struct rtf *rtf, struct share *share, int name,
                       const struct span *span)
{
    add_span(rtf, &share->tallies.at[name - 1], span);
    add_span(rtf, &share->tallies.at[share->tallies.count - 1], span);
}

/* The last length given in each occurrence, added up; NaN if there is none. Sets any other name. */
static double audio_of(struct rtf *rtf, const struct request *request, struct buffer *alias)
{
    const struct trace *trace = rtf->view->trace;
    const struct occurrence_list *list = pairing_occurrences(rtf->view->pairing, request);
    CLEANUP(buffer_free) struct buffer scratch = {0};
    CLEANUP(buffer_free) struct buffer unescaped = {0};
    const struct event *event = request->events;
    double total_s = NAN;

    for (size_t i = 0; i < list->count; i++) {
        struct fields fields, newer;
        double last_s;

        fields_clear(&fields);
        for (const struct event *end = event + list->at[i].events; event < end; event++) {
            struct text metadata, name;

            if (!text_equals(trace_text(trace, trace_shape(trace, event->shape)->name),
                             TEXT(WORKLOAD_EVENT)))
                continue;
            metadata = catalog_metadata(&trace->catalog, event->shape, event->chunk_id,
                                        buffer_slice(request->metadata, event->metadata), &scratch);
            fields_clear(&newer);
            fields_read(&newer, &rtf->observer, metadata);
            fields_update(&fields, &newer);
            if ((name = json_member(metadata, TEXT("request_name"))).at) {
                alias->count = 0;
                buffer_add(alias, json_as_text(name, &unescaped));
            }
        }
        last_s = fields_audio_s(&fields, NULL);
        total_s = isnan(last_s) ? total_s : isnan(total_s) ? last_s : total_s + last_s;
    }
    return total_s;
}

static void add_figures(struct rtf *rtf, const struct share *share, size_t name)
{
    static const struct tally none;
    const struct tally *tally = share ? &share->tallies.at[name] : &none;
    double audio_s = share ? share->audio_s : NAN;

    row_add(&rtf->row, "name",
            cell_text(name < rtf->names.count ? rtf->names.at[name] : TEXT("total")));
    row_add(&rtf->row, "count", cell_integer(tally->count));
    if (rtf->has_devices)
        row_add(&rtf->row, "on_gpu", cell_integer(tally->on_gpu));
    row_add(&rtf->row, "items", cell_integer(tally->has_items ? tally->items : HT_NO_VALUE));
    row_add(&rtf->row, "seconds", cell_rounded(tally->ns / 1e9, 9));
    row_add(&rtf->row, "audio_s", cell_rounded(audio_s, 9));
    row_add(&rtf->row, "rtf",
            cell_rounded(tally->is_rated ? tally->rated_ns / 1e9 / audio_s : NAN, 6));
    row_add(&rtf->row, "unfinished", cell_integer(tally->unfinished));
}

static bool has_row(const struct share *share, size_t name)
{
    return share->tallies.count &&
           (share->tallies.at[name].count || share->tallies.at[name].unfinished);
}

static void begin_request_row(struct rtf *rtf, struct text run, struct text request)
{
    rtf->row.count = 0;
    row_add(&rtf->row, "run_id", cell_text(run));
    row_add(&rtf->row, "request_id", cell_text(request));
}

static int list_request(struct rtf *rtf, const struct request *request, struct text name)
{
    int error = 0;

    for (size_t i = 0; !error && i < rtf->request.tallies.count; i++) {
        rtf->request.tallies.at[i].rated_ns = rtf->request.tallies.at[i].ns;
        rtf->request.tallies.at[i].is_rated = rtf->request.tallies.at[i].count;
        begin_request_row(rtf, rtf->view->trace->runs.at[request->run].name, name);
        add_figures(rtf, &rtf->request, i);
        error = has_row(&rtf->request, i) ? sheet_add(rtf->sheet, rtf->row.cells) : 0;
    }
    return error;
}

/* A span over a batch counts in full for each member, and once overall. */
static void rate_span(struct rtf *rtf, const struct request *request, const struct span *span,
                      int name)
{
    struct share *share = share_of(rtf, span);

    if (share->last_request != request->id)
        share->audio_s += rtf->request.audio_s;
    share->last_request = request->id;
    if (span->duration_ns == HT_NO_VALUE ||
        (span->is_batch && !id_set_add(&rtf->rated_batches, span->id)))
        return;
    share->tallies.at[name - 1].is_rated = share->tallies.at[rtf->names.count].is_rated = true;
    share->tallies.at[name - 1].rated_ns += (double)span->duration_ns;
    share->tallies.at[rtf->names.count].rated_ns += (double)span->duration_ns;
}

static int take_request(const struct request *request, void *context)
{
    CLEANUP(buffer_free) struct buffer alias = {0};
    struct rtf *rtf = context;

    rtf->request.tallies.count = 0;
    array_extend(&rtf->request.tallies, rtf->names.count + 1);
    rtf->request.audio_s = audio_of(rtf, request, &alias);
    if (rtf->has_devices)
        find_launches(rtf, request);
    for (const struct span *span = request->spans; span < request->spans + request->span_count;
         span++) {
        int name = name_of(rtf, span);

        if (name)
            count_span(rtf, &rtf->request, name, span);
        if (name && rtf->request.audio_s > 0)
            rate_span(rtf, request, span, name);
    }
    return rtf->sheet
               ? list_request(rtf, request, alias.count ? buffer_text(&alias) : request->name)
               : 0;
}

static int visit_requests(struct rtf *rtf)
{
    struct request_query query = view_query(rtf->view);

    query.with_spans = query.with_metadata = true;
    return view_visit(rtf->view, &query, take_request, rtf);
}

static int take_span(const struct span *span, int64_t self_ns, void *context)
{
    int name = name_of(context, span);

    (void)self_ns;
    if (name)
        count_span(context, share_of(context, span), name, span);
    return 0;
}

static void warn_of_gaps(const struct rtf *rtf)
{
    double all_ns = 0;
    double rated_ns = 0;

    for (const struct share *share = rtf->shares.at; share < rtf->shares.at + rtf->shares.count;
         share++) {
        all_ns += share->tallies.count ? share->tallies.at[rtf->names.count].ns : 0;
        rated_ns += share->tallies.count ? share->tallies.at[rtf->names.count].rated_ns : 0;
    }
    if (!rtf->shares.count)
        view_warn(rtf->view, "no span has one of the names %s; give others with --names",
                  rtf->view->options->names ? rtf->view->options->names : DEFAULT_NAMES);
    else if (all_ns - rated_ns > 1e-9 * all_ns)
        view_warn(rtf->view,
                  "%.3f of the %.3f seconds are in no request with an audio length, and so in no "
                  "RTF; give one with hoptrace.workload(audio_duration_s=...)",
                  (all_ns - rated_ns) / 1e9, all_ns / 1e9);
}

static int render_overall(void *gathered, const struct sheet_style *style)
{
    struct rtf *rtf = gathered;
    const struct view_options *options = rtf->view->options;
    struct sheet sheet;
    int error = visit_requests(rtf);

    if (!error)
        error = scan_spans(rtf->view->trace,
                           &(struct scan){options->filter.request, .progress = options->progress},
                           take_span, rtf);
    if (error)
        return error;
    warn_of_gaps(rtf);
    row_add_group(&rtf->row, rtf->view, 0);
    add_figures(rtf, NULL, 0);
    sheet_begin(&sheet, rtf->view->output, style, rtf->row.names, rtf->row.count);
    for (uint32_t group = 0; group < rtf->shares.count; group++) {
        struct share *share = &rtf->shares.at[group];

        share->audio_s = share->audio_s > 0 ? share->audio_s : NAN;
        for (size_t name = 0; name <= rtf->names.count; name++) {
            if (!has_row(share, name))
                continue;
            rtf->row.count = 0;
            row_add_group(&rtf->row, rtf->view, group);
            add_figures(rtf, share, name);
            sheet_add(&sheet, rtf->row.cells);
        }
    }
    return sheet_end(&sheet);
}

static int render_requests(void *gathered, const struct sheet_style *style)
{
    struct rtf *rtf = gathered;
    struct sheet sheet;
    int error;

    begin_request_row(rtf, NO_TEXT, NO_TEXT);
    add_figures(rtf, NULL, 0);
    sheet_begin(&sheet, rtf->view->output, style, rtf->row.names, rtf->row.count);
    rtf->sheet = &sheet;
    error = visit_requests(rtf);
    rtf->sheet = NULL;
    return sheet_end(&sheet) ? rtf->view->output->error : error;
}

struct search {
    struct rtf rtf;
    struct buffer *id;
};

static int match_name(const struct request *request, void *context)
{
    CLEANUP(buffer_free) struct buffer alias = {0};
    struct search *search = context;

    audio_of(&search->rtf, request, &alias);
    if (!text_equals(buffer_text(&alias), search->rtf.view->options->filter.request))
        return 0;
    buffer_add(search->id, request->name);
    return 1;
}

bool rtf_find_named_request(struct view *view, struct buffer *id)
{
    struct search search = {.rtf.view = view, .id = id};

    view_visit(view, &(struct request_query){.run = view->run, .with_metadata = true}, match_name,
               &search);
    observer_free(&search.rtf.observer);
    return id->count;
}

int view_rtf(struct view *view)
{
    static const struct table tables[] = {
        {"overall", "Real-time factor", NULL, render_overall},
        {"requests", NULL, NULL, render_requests},
    };
    struct rtf rtf = {.view = view};
    int error = tables_check(view, tables, COUNT_OF(tables));

    learn_names(&rtf, view->options->names ? view->options->names : DEFAULT_NAMES);
    if (!error)
        error = tables_render(view, tables, COUNT_OF(tables), &rtf);
    for (size_t i = 0; i < rtf.shares.count; i++)
        array_free(&rtf.shares.at[i].tallies);
    array_free(&rtf.shares);
    array_free(&rtf.request.tallies);
    array_free(&rtf.names);
    array_free(&rtf.name_of_shape);
    id_set_free(&rtf.rated_batches);
    id_set_free(&rtf.launches);
    observer_free(&rtf.observer);
    row_free(&rtf.row);
    return error;
}
