/* Observes each request that passes the filters, then each mark outside a request. */
#include "storage/scan.h"
#include "tools/views/workload.h"

struct pass {
    struct view *view;
    struct workload workload;
    workload_taker *take;
    void *context;
    uint32_t stage; /* a word, or 0 for all */
    bool has_any;
    int error;
};

static void hand_over(struct pass *pass, const struct episode *episode)
{
    struct observation_list *list = &pass->workload.observer->list;
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++) {
        if (metric_rows[list->at[i].facet.metric].field &&
            observation_concerns(&list->at[i], pass->stage))
            list->at[kept++] = list->at[i];
    }
    list->count = kept;
    pass->has_any |= kept > 0;
    if (!pass->error && (kept || (episode && episode->occurrence->admitted)))
        pass->error = pass->take(episode, pass->context);
    list->count = 0;
}

static void take_episode(const struct episode *episode, void *context)
{
    struct pass *pass = context;

    if (!view_wants_time(pass->view, episode->occurrence->start_ns) ||
        !view_wants_request(pass->view, &episode->request))
        return;
    workload_observe(&pass->workload, episode);
    hand_over(pass, episode);
}

static int take_request(const struct request *request, void *context)
{
    struct pass *pass = context;

    episodes_visit(pass->view->pairing, request, take_episode, pass);
    return pass->error;
}

static int take_entry(struct entry *entry, void *context)
{
    struct pass *pass = context;

    if (view_wants_entry(pass->view, entry)) {
        workload_observe_entry(&pass->workload, entry);
        hand_over(pass, NULL);
    }
    return pass->error;
}

int workload_gather(struct workload_view *workload, workload_taker *take, void *context)
{
    CLEANUP(buffer_free) struct buffer wrong = {0};
    struct view *view = workload->view;
    struct request_query query = view_query(view);
    struct pass pass = {.view = view,
                        .workload.observer = &workload->observer,
                        .take = take,
                        .context = context,
                        .stage = observer_word(&workload->observer, view->options->filter.stage)};
    int error;

    query.with_metadata = true;
    error = view_visit(view, &query, take_request, &pass);
    if (!error && !query.name.at)
        error = scan_later(view->trace, (struct later_rows){TEXT(WORKLOAD_EVENT), true, 0},
                           take_entry, &pass);
    workload_free(&pass.workload);
    if (observer_describe_wrong(&workload->observer, &wrong))
        view_warn(view, "%s", buffer_string(&wrong));
    if (!error && !pass.has_any)
        view_warn(view, "there is no workload here; record it with hoptrace.workload()");
    return error;
}
