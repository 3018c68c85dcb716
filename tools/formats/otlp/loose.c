/* Climbs from a span to its outermost ancestor, and remembers those that it passes. */
#include "tools/formats/otlp/loose.h"

enum {
    DEPTH_MAX = 256 /* an imported file may even have a cycle */
};

static int64_t *slot_of(struct loose_spans *loose, int64_t span, bool is_resolved)
{
    return dictionary_slot(&loose->numbers, (uint64_t)span, is_resolved ? TEXT("r") : TEXT(""));
}

static void remember(struct loose_spans *loose, int64_t span, bool is_resolved,
                     struct lineage lineage)
{
    *array_push(&loose->lineages) = lineage;
    *slot_of(loose, span, is_resolved) = (int64_t)loose->lineages.count;
}

static struct lineage below(struct loose_spans *loose, struct lineage parent,
                            const struct span *span)
{
    uint64_t id = encoder_span_id(loose->encoder, 0, span);

    if (!parent.id && !parent.owner_request)
        parent.context = (struct context){{id_with(id, 1), id_with(id, 2)}, .flags = FLAG_SAMPLED};
    parent.id = id;
    parent.is_wanted =
        encoder_wants(loose->encoder, span) && !loose->encoder->view->options->filter.request.at;
    return parent;
}

static struct lineage climb(struct loose_spans *loose, int64_t span, int depth)
{
    int64_t known = span ? *slot_of(loose, span, false) : 0;
    struct lineage lineage = {0};
    struct span_place place;

    if (known)
        return loose->lineages.at[known - 1];
    if (!span || depth == DEPTH_MAX || !backlog_find_span(loose->encoder->backlog, span, &place))
        return lineage;
    if (place.request)
        lineage = (struct lineage){.owner_request = place.request, .owner_span = span};
    else
        lineage = below(loose, climb(loose, place.span.parent, depth + 1), &place.span);
    remember(loose, span, false, lineage);
    return lineage;
}

struct lineage loose_lineage(struct loose_spans *loose, int64_t span)
{
    return climb(loose, span, 0);
}

static int remember_spans(const struct request *request, void *context)
{
    struct loose_spans *loose = context;
    struct outline *outline = &loose->outline;

    outline_draw(outline, loose->encoder, request);
    for (const struct turn *turn = outline->turns.at;
         turn < outline->turns.at + outline->turns.count; turn++) {
        for (size_t i = turn->first_span; i < turn->end_span; i++) {
            const struct span *span = &request->spans[i];
            struct lineage lineage = {encoder_span_id(loose->encoder, outline->ids.seed, span),
                                      .context = turn->context};

            lineage.context.request = NO_TEXT;
            lineage.is_wanted = encoder_wants(loose->encoder, span);
            if (!span->is_batch)
                remember(loose, span->id, true, lineage);
        }
    }
    return 0;
}

/* A request's traceparent may be on any of its rows, so all of them are read. */
static struct lineage resolve(struct loose_spans *loose, struct lineage lineage)
{
    CLEANUP(buffer_free) struct buffer ids = {0};
    struct lineage owner;
    int64_t known = *slot_of(loose, lineage.owner_span, true);

    if (!known) {
        buffer_add_byte(&ids, '[');
        buffer_add_integer(&ids, lineage.owner_request);
        buffer_add_byte(&ids, ']');
        view_visit(loose->encoder->view,
                   &(struct request_query){
                       .ids = buffer_text(&ids), .with_spans = true, .with_metadata = true},
                   remember_spans, loose);
        known = *slot_of(loose, lineage.owner_span, true);
    }
    if (!known)
        return (struct lineage){0};
    owner = loose->lineages.at[known - 1];
    lineage.context = owner.context;
    return lineage.id ? lineage : owner;
}

void loose_add(struct loose_spans *loose, const struct span *span, struct text metadata)
{
    struct encoder *encoder = loose->encoder;
    struct span_head head = encoder_head_of(encoder, span);
    struct lineage parent = loose_lineage(loose, span->parent);
    struct lineage own;

    if (parent.owner_request)
        parent = resolve(loose, parent);
    own = below(loose, parent, span);
    head.context = &own.context;
    head.id = own.id;
    head.parent = parent.is_wanted ? parent.id : 0;
    encoder_begin(encoder, &head);
    encoder_add_facts(encoder, span, metadata);
    encoder_add_outcome(encoder, span, metadata);
    encoder_end(encoder);
}

void loose_free(struct loose_spans *loose)
{
    dictionary_free(&loose->numbers);
    array_free(&loose->lineages);
    outline_free(&loose->outline);
}
