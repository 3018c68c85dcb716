/* The table of every observation of a workload, request by request. */
#include "tools/views/workload.h"

struct listing {
    struct workload_view *workload;
    struct sheet sheet;
};

static void fill_observation(struct workload_view *workload, const struct episode *episode,
                             const struct observation *observation)
{
    const struct trace *trace = workload->view->trace;
    const uint32_t *traits = observation->facet.traits;
    struct row *row = &workload->row;

    row->count = 0;
    row_add(
        row, "run_id",
        cell_text(trace_recording(trace, &trace->processes.at[observation->process])->run_name));
    row_add(row, "request_id", cell_text(episode ? episode->request.name : NO_TEXT));
    row_add(row, "occurrence", cell_integer(episode ? episode->number : HT_NO_VALUE));
    row_add(row, "stage", workload_text(workload, traits[TRAIT_STAGE]));
    row_add(row, "replica", cell_word(observer_text(&workload->observer, traits[TRAIT_REPLICA])));
    row_add(row, "field", cell_text(text_of(metric_rows[observation->facet.metric].field)));
    row_add(row, "dst", workload_text(workload, traits[TRAIT_TO_STAGE]));
    row_add(row, "detail", workload_text(workload, traits[TRAIT_DETAIL]));
    row_add(row, "value", cell_figure(workload->view, observation->value));
}

static int list_episode(const struct episode *episode, void *context)
{
    struct listing *listing = context;
    const struct observation_list *list = &listing->workload->observer.list;
    int error = 0;

    for (size_t i = 0; !error && i < list->count; i++) {
        fill_observation(listing->workload, episode, &list->at[i]);
        error = sheet_add(&listing->sheet, listing->workload->row.cells);
    }
    return error;
}

int workload_render_requests(void *gathered, const struct sheet_style *style)
{
    struct workload_view *workload = gathered;
    struct listing listing = {.workload = workload};
    int error;

    fill_observation(workload, NULL, &(struct observation){0});
    sheet_begin(&listing.sheet, workload->view->output, style, workload->row.names,
                workload->row.count);
    error = workload_gather(workload, list_episode, &listing);
    return sheet_end(&listing.sheet) ? workload->view->output->error : error;
}
