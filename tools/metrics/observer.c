/* Interns traits, and keeps what each process's labels say. */
#include "tools/metrics/observer.h"

#include <math.h>

#include "storage/json.h"

enum {
    WRONG_SHOWN_BYTES = 60
};

/* The later of two names for one trait wins. */
static const struct label process_labels[] = {
    {"model_name", TRAIT_MODEL}, {"replica_id", TRAIT_REPLICA}, {"replica", TRAIT_REPLICA},
    {"rank", TRAIT_RANK},        {"tp_rank", TRAIT_TP_RANK},    {"pp_rank", TRAIT_PP_RANK},
    {"dp_rank", TRAIT_DP_RANK},
};

void observer_free(struct observer *observer)
{
    array_free(&observer->list);
    dictionary_free(&observer->words);
    array_free(&observer->symbol_words);
    array_free(&observer->labels);
    buffer_free(&observer->scratch);
    buffer_free(&observer->metadata);
    buffer_free(&observer->first_wrong);
    buffer_free(&observer->first_error);
}

uint32_t observer_word(struct observer *observer, struct text text)
{
    return text.bytes ? dictionary_add(&observer->words, 0, text) : 0;
}

uint32_t observer_symbol(struct observer *observer, uint32_t symbol)
{
    array_extend(&observer->symbol_words, (size_t)symbol + 1);
    if (symbol && !observer->symbol_words.at[symbol])
        observer->symbol_words.at[symbol] =
            observer_word(observer, trace_text(observer->trace, symbol));
    return observer->symbol_words.at[symbol];
}

uint32_t observer_json(struct observer *observer, struct text value)
{
    return observer_word(observer, json_as_text(value, &observer->scratch));
}

const uint32_t *observer_labels(struct observer *observer, uint32_t process)
{
    struct facet *labels;

    array_extend(&observer->labels, observer->trace->processes.count);
    labels = &observer->labels.at[process];
    for (size_t i = 0; !labels->metric && i < COUNT_OF(process_labels); i++) {
        uint32_t word =
            observer_json(observer, json_member(observer->trace->processes.at[process].labels,
                                                text_of(process_labels[i].name)));

        if (word)
            labels->traits[process_labels[i].trait] = word;
    }
    labels->metric = METRICS;
    return labels->traits;
}

static struct observation at_process(struct observer *observer, uint32_t process, uint32_t stage,
                                     int64_t time_ns)
{
    const uint32_t *labels = observer_labels(observer, process);

    return (struct observation){.facet.traits = {[TRAIT_MODEL] = labels[TRAIT_MODEL],
                                                 [TRAIT_STAGE] = stage,
                                                 [TRAIT_REPLICA] = labels[TRAIT_REPLICA]},
                                .process = process,
                                .time_ns = time_ns};
}

struct observation observer_at(struct observer *observer, uint32_t shape, uint32_t thread,
                               int64_t time_ns)
{
    return at_process(observer, observer->trace->catalog.threads.at[thread].process,
                      observer_symbol(observer, trace_shape(observer->trace, shape)->stage),
                      time_ns);
}

struct observation observer_at_event(struct observer *observer, const struct event *event)
{
    struct observation where = observer_at(observer, event->shape, event->thread, event->time_ns);

    where.row = event->id;
    return where;
}

struct observation observer_at_entry(struct observer *observer, const struct entry *entry)
{
    return at_process(observer, entry->process, observer_word(observer, entry->stage),
                      entry->time_ns);
}

struct observation observer_at_hop(struct observer *observer, const struct pair *hop)
{
    const struct route *route = pairing_route(observer->pairing, hop->kind);
    struct observation where = observer_at_event(observer, hop->first ? hop->first : hop->second);
    uint32_t *traits = where.facet.traits;

    traits[TRAIT_STAGE] = observer_symbol(observer, route->src);
    traits[TRAIT_TO_STAGE] = observer_symbol(observer, route->dst);
    if (!hop->first)
        traits[TRAIT_REPLICA] = 0;
    if (hop->second) {
        traits[TRAIT_TO_REPLICA] =
            observer_at_event(observer, hop->second).facet.traits[TRAIT_REPLICA];
        where.row = hop->second->id > where.row ? hop->second->id : where.row;
    }
    return where;
}

void observer_add(struct observer *observer, const struct observation *where, enum metric metric,
                  double value)
{
    struct observation observation = *where;

    observation.facet.metric = metric;
    observation.value = value;
    if (isfinite(value))
        *array_push(&observer->list) = observation;
}

struct text observer_metadata(struct observer *observer, const struct request *request,
                              const struct event *event)
{
    return catalog_metadata(&observer->trace->catalog, event->shape, event->chunk_id,
                            buffer_slice(request->metadata, event->metadata), &observer->metadata);
}

void observer_note_wrong(struct observer *observer, struct text key, struct text value)
{
    if (observer->wrong_values++)
        return;
    buffer_add(&observer->first_wrong, key);
    buffer_add_byte(&observer->first_wrong, '=');
    buffer_add(
        &observer->first_wrong,
        (struct text){value.at, value.bytes < WRONG_SHOWN_BYTES ? value.bytes : WRONG_SHOWN_BYTES});
    buffer_add(&observer->first_wrong, value.bytes > WRONG_SHOWN_BYTES ? TEXT("...") : TEXT(""));
}

double observer_number(struct observer *observer, struct text key, struct text value, double least)
{
    double number = json_as_number(value);

    if (number >= least)
        return number;
    if (!text_equals(value, TEXT("null"))) {
        CLEANUP(buffer_free) struct buffer shown = {0};

        json_add_for_python(&shown, value);
        observer_note_wrong(observer, key, buffer_text(&shown));
    }
    return NAN;
}

bool observer_describe_wrong(const struct observer *observer, struct buffer *out)
{
    if (observer->first_error.count) {
        buffer_add(out, TEXT("a worker could not gather all its figures: "));
        buffer_add(out, buffer_text(&observer->first_error));
        buffer_add(out, observer->wrong_values ? TEXT("; ") : TEXT(""));
    }
    if (!observer->wrong_values)
        return out->count;
    buffer_printf(out, "left out %lld value%s that a field cannot have, such as ",
                  (long long)observer->wrong_values, observer->wrong_values == 1 ? "" : "s");
    buffer_add(out, buffer_text(&observer->first_wrong));
    buffer_add(out, TEXT("; give plain, finite numbers, not text or tensors"));
    return true;
}
