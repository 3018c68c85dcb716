/* The requests are read in the order in which they were chosen, so the least wanted are cut. */
#include "tools/page/selection.h"

#include "tools/page/waterfalls.h"

enum {
    BUDGET_BYTES = 5 << 20,
    POINTS_EMBEDDED = 1500,
    POINTS_SERVED = 50000,
    SLOWEST = 100,
    SLICES = 200,
    SAMPLE = 500,
    OF_WANTED_ID = 20,
};

struct selection {
    struct causes *causes;
    struct extent extent;
    struct dictionary chosen;   /* by request and occurrence; 1 once it is embedded */
    struct dictionary requests; /* likewise, without the occurrence */
    struct buffer ids;
    bool takes_any;
    size_t points_max;
    struct buffer *out;
    size_t bytes, count;
    bool is_full;
};

static int64_t *find(struct selection *selection, int64_t request, uint32_t number, bool adds)
{
    struct text key = {(const char *)&number, sizeof(number)};
    uint32_t found = adds ? dictionary_add(&selection->chosen, (uint64_t)request, key)
                          : dictionary_find(&selection->chosen, (uint64_t)request, key);

    return found ? dictionary_value(&selection->chosen, found) : NULL;
}

static void choose(struct selection *selection, const struct timing *timing)
{
    find(selection, timing->request, timing->number, true);
    if (!(*dictionary_slot(&selection->requests, (uint64_t)timing->request, TEXT("")))++)
        buffer_printf(&selection->ids, "%c%lld", selection->ids.count ? ',' : '[',
                      (long long)timing->request);
}

static void choose_slowest(struct selection *selection)
{
    const struct timing *timings = selection->causes->timings.at;
    CLEANUP(order_free) struct order order = {0};

    for (size_t i = 0; i < selection->causes->timings.count; i++) {
        if (timings[i].cohort == COHORT_SLOW ||
            selection->causes->timings.count < (size_t)SLOWEST * 20)
            order_add(&order, -timings[i].duration_ns, (int64_t)i);
    }
    order_sort(&order);
    for (size_t i = 0; i < order.count && i < SLOWEST; i++)
        choose(selection, &timings[order.at[i].row]);
}

/* The steps are prime to the counts, so that whatever fits is spread over all the time. */
static void choose_over_time(struct selection *selection)
{
    const struct timing *timings = selection->causes->timings.at;
    const struct timing *slowest[SLICES] = {0};
    size_t count = selection->causes->timings.count;

    for (size_t i = 0; i < count; i++) {
        const struct timing **best =
            &slowest[slice_of(selection->extent, SLICES, timings[i].start_ns)];

        *best = !*best || timings[i].duration_ns > (*best)->duration_ns ? &timings[i] : *best;
    }
    for (size_t i = 0; i < SLICES; i++) {
        if (slowest[i * 77 % SLICES])
            choose(selection, slowest[i * 77 % SLICES]);
    }
    for (size_t i = 0; count && i < SAMPLE; i++)
        choose(selection, &timings[i * 191 % SAMPLE * count / SAMPLE]);
}

/* In the page, each of these takes six bytes. */
static size_t size_in_page(struct text json)
{
    size_t bytes = json.bytes;

    for (size_t i = 0; i < json.bytes; i++)
        bytes += json.at[i] == '<' ? 5 : 0;
    return bytes;
}

static int embed(const struct request *request, void *context)
{
    struct selection *selection = context;
    struct causes *causes = selection->causes;
    struct buffer *out = selection->out;

    stretches_find(&causes->stretches, request);
    graph_build(&causes->graph, request);
    for (size_t i = 0; !selection->is_full && i < causes->stretches.count; i++) {
        const struct stretch *stretch = &causes->stretches.at[i];
        int64_t *is_done = find(selection, request->id, stretch->number,
                                selection->takes_any && selection->count < OF_WANTED_ID);
        size_t start = out->count;

        if (!is_done || (*is_done)++)
            continue;
        buffer_add(out, selection->count ? TEXT(",") : TEXT(""));
        waterfall_add_json(causes, stretch, selection->extent, selection->points_max, out);
        selection->bytes += size_in_page((struct text){out->at + start, out->count - start});
        selection->is_full = selection->bytes > BUDGET_BYTES && selection->count;
        out->count = selection->is_full ? start : out->count;
        selection->count += !selection->is_full;
    }
    return selection->is_full;
}

/* By name, or else those that have been chosen. */
static int embed_all(struct selection *selection, struct text name)
{
    struct request_query query = stretches_query(&selection->causes->stretches);
    int result;

    selection->takes_any = name.at;
    query.with_metadata = true;
    query.name = name;
    if (!name.at && !selection->ids.count)
        return 0;
    if (!name.at) {
        buffer_add_byte(&selection->ids, ']');
        query.ids = buffer_text(&selection->ids);
    }
    result = view_visit(selection->causes->view, &query, embed, selection);
    return result < 0 ? result : 0;
}

static void selection_free(struct selection *selection)
{
    dictionary_free(&selection->chosen);
    dictionary_free(&selection->requests);
    buffer_free(&selection->ids);
}

static void describe(const struct selection *selection, struct buffer *out)
{
    int64_t total = (int64_t)(selection->causes->timings.count + selection->causes->incomplete);

    if ((int64_t)selection->count >= total) {
        buffer_printf(out, "This page embeds all %s %s.", grouped(total).text,
                      plural(total, "request", "requests"));
        return;
    }
    buffer_printf(
        out,
        "The figures draw on all %s requests, and this page embeds %s: the examples in the "
        "findings, the %d slowest, up to %d incomplete ones, the slowest at each time and "
        "an even sample%s.",
        grouped(total).text, grouped((int64_t)selection->count).text, SLOWEST, INCOMPLETE_KEPT,
        selection->is_full ? ", in that order and as far as they fit" : "");
}

int selection_add_json(struct why *why, struct extent extent, struct text wanted,
                       struct buffer *out)
{
    CLEANUP(selection_free) struct selection selection = {
        .causes = &why->causes, .extent = extent, .points_max = POINTS_EMBEDDED, .out = out};
    CLEANUP(buffer_free) struct buffer sentence = {0};
    int error;

    for (size_t i = 0; i < why->findings.count; i++) {
        const struct example *examples = why->findings.at[i].examples;

        for (size_t j = 0; examples && j < EXAMPLES && examples[j].request; j++)
            choose(&selection, examples[j].timing);
    }
    choose_slowest(&selection);
    for (size_t i = 0; i < why->causes.incomplete && i < INCOMPLETE_KEPT; i++)
        choose(&selection, &why->causes.first_incomplete[i]);
    choose_over_time(&selection);
    put_array(out, "requests");
    error = wanted.at ? embed_all(&selection, wanted) : 0;
    if (!error)
        error = embed_all(&selection, NO_TEXT);
    buffer_add_byte(out, ']');
    describe(&selection, &sentence);
    put_field(out, "embedded", cell_text(buffer_text(&sentence)));
    return error;
}

int selection_add_subject(struct causes *causes, struct extent extent, struct buffer *out)
{
    CLEANUP(selection_free) struct selection selection = {
        .causes = causes, .extent = extent, .points_max = POINTS_SERVED, .out = out};

    choose(&selection, &causes->subject.timing);
    return embed_all(&selection, NO_TEXT);
}
