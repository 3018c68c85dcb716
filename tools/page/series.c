/* However long the trace, each series has the same few slices. */
#include "tools/page/series.h"

#include "tools/views/process_names.h"

enum {
    GAUGE_SLICES = 120,
    GAUGES_KEPT = 2048,
    GAUGES_SHOWN = 60,
    LATENCY_SLICES_MAX = 160,
    REQUESTS_A_SLICE = 8,
    BINS_PER_OCTAVE = 3, /* as in tables.js */
    BINS = 63 * BINS_PER_OCTAVE,
};

void gauge_series_take(size_t number, const struct entry *gauge, void *context)
{
    struct gauge_series *series = context;
    struct gauge_slice *slice;

    if (number >= GAUGES_KEPT || !isfinite(gauge->value))
        return;
    array_extend(&series->slices, number + 1);
    if (!series->slices.at[number])
        series->slices.at[number] = allocate_zeroed(GAUGE_SLICES * sizeof(*slice));
    slice = &series->slices.at[number][slice_of(series->extent, GAUGE_SLICES, gauge->time_ns)];
    slice->least = slice->count ? fmin(slice->least, gauge->value) : gauge->value;
    slice->most = slice->count ? fmax(slice->most, gauge->value) : gauge->value;
    slice->total += gauge->value;
    slice->count++;
}

static void add_gauge(const struct gauge_slice *slices, struct buffer *out)
{
    static const char *const keys[] = {"min", "mean", "max"};

    for (size_t key = 0; key < COUNT_OF(keys); key++) {
        put_array(out, keys[key]);
        for (const struct gauge_slice *slice = slices; slice < slices + GAUGE_SLICES; slice++) {
            double value =
                (double[]){slice->least, slice->total / (double)slice->count, slice->most}[key];

            put_comma(out);
            buffer_printf(out, slice->count && isfinite(value) ? "%.7g" : "null", value);
        }
        buffer_add_byte(out, ']');
    }
}

void gauge_series_add_json(const struct gauge_series *series, const struct levels *levels,
                           const struct trace *trace, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer process = {0};
    size_t shown = 0, count = 0;

    put_array(out, "gauges");
    for (size_t i = 0; i < levels->list.count; i++) {
        const struct level *level = &levels->list.at[i];
        bool is_kept = level->number < series->slices.count && series->slices.at[level->number];

        count += is_kept || level->number >= GAUGES_KEPT;
        if (!is_kept || shown++ >= GAUGES_SHOWN)
            continue;
        process.count = 0;
        process_describe(trace, level->process, &process);
        put_object(out);
        put_field(out, "stage", cell_text(text_of(level->stage)));
        put_field(out, "name", cell_text(text_of(level->name)));
        put_field(out, "process", cell_text(buffer_text(&process)));
        add_gauge(series->slices.at[level->number], out);
        buffer_add_byte(out, '}');
    }
    buffer_add_byte(out, ']');
    put_field(out, "gauge_count", cell_count(count));
}

void gauge_series_free(struct gauge_series *series)
{
    for (size_t i = 0; i < series->slices.count; i++)
        free(series->slices.at[i]);
    array_free(&series->slices);
}

static const char *const latency_keys[] = {"p50_ms", "p95_ms", "p99_ms", "max_ms"};

static struct cell latency_of(const struct summary *summary, size_t key)
{
    return cell_duration((double[]){summary->p50, summary->p95, summary->p99, summary->most}[key]);
}

void latency_add_json(const struct causes *causes, struct extent extent, struct buffer *out)
{
    struct distribution samples[LATENCY_SLICES_MAX] = {0};
    struct summary summaries[LATENCY_SLICES_MAX];
    size_t slices = causes->timings.count / REQUESTS_A_SLICE + 1;

    slices = slices < LATENCY_SLICES_MAX ? slices : LATENCY_SLICES_MAX;
    for (size_t i = 0; i < causes->timings.count; i++)
        distribution_add(&samples[slice_of(extent, slices, causes->timings.at[i].start_ns)],
                         (double)causes->timings.at[i].duration_ns);
    for (size_t i = 0; i < slices; i++) {
        summaries[i] = distribution_summarize(&samples[i], causes->view->options->percentile);
        distribution_free(&samples[i]);
    }
    buffer_add_byte(out, '{');
    put_field(out, "count", cell_count(causes->timings.count));
    for (size_t key = 0; key < COUNT_OF(latency_keys); key++) {
        put_array(out, latency_keys[key]);
        for (size_t i = 0; i < slices; i++) {
            put_comma(out);
            cell_add_json(out, latency_of(&summaries[i], key));
        }
        buffer_add_byte(out, ']');
    }
    put_key(out, "summary");
    buffer_add_byte(out, '{');
    for (size_t key = 0; key < COUNT_OF(latency_keys); key++)
        put_field(out, latency_keys[key], latency_of(&causes->durations, key));
    buffer_add(out, TEXT("}}"));
}

/* What takes no time, or arrives early, counts with the shortest that does. */
static void add_histogram(const struct distribution *samples, struct buffer *out)
{
    int64_t counts[BINS] = {0};
    int64_t timeless = 0;
    size_t first = 0, end = BINS;

    for (struct sample_block block = {0}; distribution_read(samples, &block);) {
        for (size_t i = 0; i < block.count; i++) {
            if (block.at[i] < 1)
                timeless++;
            else
                counts[(size_t)fminf(log2f((float)block.at[i]) * BINS_PER_OCTAVE, BINS - 1)]++;
        }
    }
    while (end > 0 && !counts[end - 1])
        end--;
    while (first < end && !counts[first])
        first++;
    counts[first] += timeless;
    put_object(out);
    put_field(out, "first", cell_count(first));
    put_array(out, "counts");
    for (size_t bin = first; bin < end; bin++) {
        put_comma(out);
        buffer_add_integer(out, counts[bin]);
    }
    buffer_add(out, TEXT("]}"));
}

void histograms_add_json(const struct breakdown *breakdown, size_t limit, struct buffer *out)
{
    buffer_add_byte(out, '{');
    put_field(out, "count", cell_count(breakdown->buckets.count));
    put_array(out, "rows");
    for (size_t i = 0; i < breakdown->buckets.count && i < limit; i++)
        add_histogram(&breakdown->buckets.at[i].samples, out);
    buffer_add(out, TEXT("]}"));
}
