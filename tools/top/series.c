/* Counts, sums and extremes are exact. So are percentiles, until a series has too many samples;
 * it then keeps a random half, and so on. */
#include "tools/top/series.h"

#include <math.h>

#include "proto/clock.h"
#include "storage/json.h"

enum {
    SAMPLES_MAX = 1 << 16,
    ALL_SAMPLES_MAX = 1 << 21,
};

static int64_t slot_ns(const struct series_set *set)
{
    return (set->window_ns + WINDOW_SLOTS - 1) / WINDOW_SLOTS;
}

static int64_t first_slot(const struct series_set *set)
{
    return set->now_ns / slot_ns(set) - WINDOW_SLOTS;
}

static struct slot *slot_of(struct series *series, int64_t number)
{
    int64_t count = COUNT_OF(series->slots);
    struct slot *slot = &series->slots[(number % count + count) % count];

    if (slot->number != number || !slot->count)
        *slot = (struct slot){.number = number, .least = NAN, .most = NAN};
    return slot;
}

static bool is_kept(const struct series *series, uint32_t lot)
{
    return !(lot & ((UINT64_C(1) << series->thinning) - 1));
}

static void prune(struct series *series, int64_t first)
{
    size_t kept = 0;

    for (size_t i = 0; i < series->samples.count; i++) {
        if (series->samples.at[i].slot >= first && is_kept(series, series->samples.at[i].lot))
            series->samples.at[kept++] = series->samples.at[i];
    }
    series->samples.count = kept;
}

static size_t samples_max(const struct series_set *set)
{
    size_t share = ALL_SAMPLES_MAX / set->list.count;

    return share < SAMPLES_MAX ? share : SAMPLES_MAX;
}

/* Names that come and go must not keep new ones out for good. */
static void forget_idle(struct series_set *set)
{
    CLEANUP(dictionary_free) struct dictionary old = set->names;

    set->names = (struct dictionary){0};
    set->list.count = 1;
    for (uint32_t i = 1; i <= old.entries.count; i++) {
        if (!set->list.at[i].figures.count) {
            array_free(&set->list.at[i].samples);
            continue;
        }
        dictionary_add(&set->names, old.entries.at[i - 1].tag, dictionary_text(&old, i));
        set->list.at[set->list.count++] = set->list.at[i];
    }
    set->is_full = set->names.entries.count == SERIES_MAX;
}

int64_t series_set_slide(struct series_set *set, int64_t now_ns)
{
    set->now_ns = now_ns;
    dictionary_clear(&set->of_spans);
    if (set->is_full)
        forget_idle(set);
    for (size_t i = 1; i < set->list.count; i++) {
        struct series *series = &set->list.at[i];

        prune(series, first_slot(set));
        if (!series->samples.count) {
            array_free(&series->samples);
            series->thinning = 0;
        }
        series->thinning -= series->thinning && series->samples.count < samples_max(set) / 8;
    }
    return first_slot(set) * slot_ns(set);
}

uint32_t series_named(struct series_set *set, struct series_name name)
{
    uint32_t number;

    set->key.count = 0;
    buffer_add(&set->key, name.stage);
    buffer_add_byte(&set->key, '\0');
    buffer_add(&set->key, name.name);
    buffer_add_byte(&set->key, '\0');
    buffer_add(&set->key, name.group);
    number = (set->names.entries.count < SERIES_MAX)
                 ? dictionary_add(&set->names, name.panel, buffer_text(&set->key))
                 : dictionary_find(&set->names, name.panel, buffer_text(&set->key));
    set->is_full |= !number;
    array_extend(&set->list, (size_t)number + 1);
    return number;
}

struct series_name series_name_of(const struct series_set *set, uint32_t number)
{
    struct text stage = text_of(dictionary_text(&set->names, number).at);
    struct text name = text_of(stage.at + stage.bytes + 1);

    return (struct series_name){(enum panel)set->names.entries.at[number - 1].tag, stage, name,
                                text_of(name.at + name.bytes + 1)};
}

struct text series_group(struct series_set *set, const struct view *view, uint32_t process)
{
    return json_as_text(dictionary_text(&view->group_values, view_process_group(view, process)),
                        &set->scratch);
}

uint32_t series_of_span(struct series_set *set, const struct view *view, const struct span *span)
{
    uint64_t key = (uint64_t)view_group(view, span->thread) << 32 | span->shape;
    int64_t *number = dictionary_slot(&set->of_spans, key, TEXT(""));

    if (!*number) {
        CLEANUP(buffer_free) struct buffer name = {0};
        const struct trace *trace = view->trace;
        const struct shape *shape = trace_shape(trace, span->shape);

        span_add_name(&name, trace, span->shape);
        *number = series_named(
            set, (struct series_name){
                     PANEL_SPANS, trace_text(trace, shape->stage), buffer_text(&name),
                     series_group(set, view, trace->catalog.threads.at[span->thread].process)});
    }
    return (uint32_t)*number;
}

void span_add_name(struct buffer *out, const struct trace *trace, uint32_t shape)
{
    buffer_add(out, trace_text(trace, trace_shape(trace, shape)->name));
    if (trace_shape(trace, shape)->device)
        buffer_printf(out, " [%s]", trace_text(trace, trace_shape(trace, shape)->device).at);
}

/* Another host's clock may be a little ahead, but what is stamped far ahead has yet to happen. */
void series_add(struct series_set *set, uint32_t number, int64_t time_ns, double value)
{
    struct series *series = &set->list.at[number];
    int64_t place = (time_ns < set->now_ns ? time_ns : set->now_ns) / slot_ns(set);
    struct slot *slot;

    if (!number || time_ns - set->window_ns > set->now_ns)
        return;
    if (!series->has_value || time_ns >= series->last_ns) {
        series->has_value = true;
        series->last = value;
        series->last_ns = time_ns;
    }
    if (place < first_slot(set))
        return;
    series->was_active = true;
    slot = slot_of(series, place);
    slot->count++;
    slot->sum += value;
    slot->least = fmin(slot->least, value);
    slot->most = fmax(slot->most, value);
    set->random = set->random * UINT64_C(6364136223846793005) + 1;
    if (!isfinite(value) || !is_kept(series, (uint32_t)(set->random >> 32)))
        return;
    *array_push(&series->samples) =
        (struct timed_sample){value, place, (uint32_t)(set->random >> 32)};
    if (series->samples.count > samples_max(set)) {
        series->thinning++;
        prune(series, first_slot(set));
    }
}

static void sum_up(const struct series_set *set, struct series *series, struct samples *values)
{
    struct figures figures = {.least = NAN, .most = NAN};
    int64_t first = first_slot(set);
    int64_t since_ns = set->start_ns > first * slot_ns(set) ? set->start_ns : first * slot_ns(set);
    double elapsed_ns = set->now_ns > since_ns ? (double)(set->now_ns - since_ns) : NAN;

    for (int64_t i = 0; i <= WINDOW_SLOTS; i++) {
        const struct slot *slot = slot_of(series, first + i);

        figures.count += slot->count;
        figures.busy += slot->sum / elapsed_ns;
        figures.least = fmin(figures.least, slot->least);
        figures.most = fmax(figures.most, slot->most);
        if (i < WINDOW_SLOTS) {
            figures.counts[i] = slot->count ? (double)slot->count : NAN;
            figures.means[i] = slot->sum / figures.counts[i];
        }
    }
    values->count = 0;
    for (size_t i = 0; i < series->samples.count; i++)
        samples_add(values, series->samples.at[i].value);
    figures.rate = (double)figures.count * HT_SECOND / elapsed_ns;
    figures.p50 = values->count ? samples_percentile(values, 0.5, PERCENTILE_LINEAR) : NAN;
    figures.p95 = values->count ? samples_percentile(values, 0.95, PERCENTILE_LINEAR) : NAN;
    series->usual = values->count ? figures.p95 : series->usual;
    series->figures = figures;
}

void series_set_sum_up(struct series_set *set, int64_t earliest_ns)
{
    CLEANUP(samples_free) struct samples values = {0};

    if (earliest_ns != HT_NO_VALUE && (!set->has_start || earliest_ns < set->start_ns)) {
        set->has_start = true;
        set->start_ns = earliest_ns;
    }
    for (size_t i = 1; i < set->list.count; i++)
        sum_up(set, &set->list.at[i], &values);
}

void series_set_free(struct series_set *set)
{
    for (size_t i = 0; i < set->list.count; i++)
        array_free(&set->list.at[i].samples);
    array_free(&set->list);
    dictionary_free(&set->names);
    dictionary_free(&set->of_spans);
    buffer_free(&set->key);
    buffer_free(&set->scratch);
}
