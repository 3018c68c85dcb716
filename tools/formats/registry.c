/* Bounds the number of series and the length of labels, whatever a trace holds. */
#include "tools/formats/registry.h"

#include <math.h>

#include "proto/hash.h"
#include "storage/json.h"

#define OTHER "(other)"

enum {
    FAMILY_SERIES_MAX = 2000,
    LABEL_MAX_BYTES = 128,
    FACETS_MAX = 1 << 18,
};

static enum metric_kind kind_of(const struct family *family)
{
    return metric_rows[family->metric].kind;
}

static size_t bucket_count(const struct family *family)
{
    size_t count = 0;

    while (family->bounds && !isinf(family->bounds[count++]))
        continue;
    return count;
}

/* A long value is cut between characters, and ends with a hash that keeps it apart. */
static void add_label_value(struct buffer *out, struct text value)
{
    size_t bytes = value.bytes <= LABEL_MAX_BYTES ? value.bytes : LABEL_MAX_BYTES - 9;

    while (bytes < value.bytes && bytes && (value.at[bytes] & 0xc0) == 0x80)
        bytes--;
    for (size_t i = 0; i < bytes; i++) {
        char c = value.at[i];

        if (c == '\\' || c == '"' || c == '\n')
            buffer_add(out, (struct text){(char[]){'\\', (char)(c == '\n' ? 'n' : c)}, 2});
        else if ((unsigned char)c < ' ' || c == 0x7f)
            buffer_printf(out, "\\\\x%02x", c);
        else if (c == '\xc2' && i + 1 < bytes && (unsigned char)value.at[i + 1] < 0xa0)
            buffer_printf(out, "\\\\x%02x", (unsigned char)value.at[++i]);
        else
            buffer_add_byte(out, c);
    }
    if (bytes < value.bytes)
        buffer_printf(out, "~%08x", (unsigned)ht_hash(0, value.at, value.bytes));
}

/* Without a facet, every label is OTHER. To Prometheus an empty label is an absent one. */
static void add_labels(struct buffer *out, const struct family *family,
                       const struct observer *observer, const struct facet *facet)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};

    for (const struct label *label = family->labels; label->name; label++) {
        struct text value =
            facet ? observer_text(observer, facet->traits[label->trait]) : TEXT(OTHER);

        if (!value.bytes)
            continue;
        buffer_printf(out, "%s%s=\"", out->count ? "," : "", label->name);
        add_label_value(out, text_sanitize(value, &scratch));
        buffer_add_byte(out, '"');
    }
}

/* Plus one; 0 for a gauge that there is no room for, since those cannot be added together. */
static uint32_t find_series(struct registry *registry, uint32_t number,
                            const struct observer *observer, const struct facet *facet,
                            bool *is_folded)
{
    CLEANUP(buffer_free) struct buffer labels = {0};
    const struct family *family = &families[number];
    uint32_t found;

    array_extend(&registry->family_sizes, family_count);
    add_labels(&labels, family, observer, facet);
    found = dictionary_find(&registry->keys, number, buffer_text(&labels));
    if (!found && registry->family_sizes.at[number] >= FAMILY_SERIES_MAX) {
        *is_folded = true;
        if (kind_of(family) == KIND_GAUGE)
            return 0;
        labels.count = 0;
        add_labels(&labels, family, observer, NULL);
    }
    found = dictionary_add(&registry->keys, number, buffer_text(&labels));
    if (found > registry->series.count) {
        size_t first_value = registry->values.count;

        *array_push(&registry->series) = (struct series){number, (uint32_t)first_value};
        *dictionary_value(&registry->keys, found) = INT64_MIN;
        array_extend(&registry->values, first_value + bucket_count(family) + 1);
        registry->family_sizes.at[number]++;
    }
    return found;
}

static const struct route_to_series *
route_of(struct registry *registry, const struct observer *observer, const struct facet *facet)
{
    struct text name = observer_text(observer, facet->traits[TRAIT_NAME]);
    struct route_to_series route = {0};
    size_t count = 0;
    uint32_t number;

    if (registry->routes.count == FACETS_MAX)
        registry_forget_facets(registry);
    number =
        dictionary_add(&registry->facets, 0, (struct text){(const char *)facet, sizeof(*facet)});
    if (number <= registry->routes.count)
        return &registry->routes.at[number - 1];
    for (uint32_t i = 0; i < family_count && count + 1 < COUNT_OF(route.series); i++) {
        const struct family *family = &families[i];

        if (family->metric != facet->metric || !(family_set(family) & registry->name_sets) ||
            (family->only && !text_equals(name, text_of(family->only))) ||
            (family->adds_up && !count))
            continue;
        route.series[count] = find_series(registry, i, observer, facet, &route.is_folded);
        count += route.series[count] != 0;
    }
    *array_push(&registry->routes) = route;
    return &registry->routes.at[number - 1];
}

/* A value in nanoseconds must not miss a bound in seconds by the rounding of its scale. */
static double scaled(const struct family *family, double value)
{
    return family->scale < 1 ? value / round(1 / family->scale) : value * family->scale;
}

void registry_add(struct registry *registry, const struct observer *observer,
                  const struct observation *observation)
{
    const struct route_to_series *route = route_of(registry, observer, &observation->facet);
    double change = 0; /* of the metric's own gauge */

    registry->folded += route->is_folded;
    for (const uint32_t *number = route->series; *number; number++) {
        const struct series *series = &registry->series.at[*number - 1];
        const struct family *family = &families[series->family];
        int64_t *time_ns = dictionary_value(&registry->keys, *number);
        double *values = &registry->values.at[series->first_value];
        double value = scaled(family, observation->value);
        size_t bucket = 0;

        if (kind_of(family) == KIND_COUNTER) {
            *values += fmax(value, 0);
        } else if (kind_of(family) == KIND_HISTOGRAM) {
            while (value > family->bounds[bucket])
                bucket++;
            values[bucket]++;
            values[bucket_count(family)] += fmax(value, 0);
        } else if (family->adds_up) {
            *values += change;
        } else if (observation->time_ns >= *time_ns) {
            change = value - *values;
            *values = value;
            *time_ns = observation->time_ns;
        }
    }
}

void registry_forget_facets(struct registry *registry)
{
    dictionary_clear(&registry->facets);
    registry->routes.count = 0;
}

void registry_keep(struct registry *registry)
{
    array_extend(&registry->kept_values, registry->values.count);
    for (size_t i = 0; i < registry->values.count; i++)
        registry->kept_values.at[i] = registry->values.at[i];
}

void registry_undo(struct registry *registry)
{
    array_extend(&registry->kept_values, registry->values.count);
    for (size_t i = 0; i < registry->series.count; i++) {
        const struct series *series = &registry->series.at[i];
        const struct family *family = &families[series->family];

        if (kind_of(family) != KIND_GAUGE)
            memcpy(&registry->values.at[series->first_value],
                   &registry->kept_values.at[series->first_value],
                   (bucket_count(family) + 1) * sizeof(double));
    }
}

void registry_forget_times(struct registry *registry, int64_t after_ns)
{
    for (uint32_t i = 1; i <= registry->series.count; i++) {
        if (*dictionary_value(&registry->keys, i) > after_ns)
            *dictionary_value(&registry->keys, i) = INT64_MIN;
    }
}

static void add_number(struct buffer *out, double value)
{
    if (isnan(value))
        buffer_add(out, TEXT("NaN"));
    else if (isinf(value))
        buffer_add(out, value > 0 ? TEXT("+Inf") : TEXT("-Inf"));
    else if (fabs(value) < 0x1p53 && value == floor(value))
        buffer_add_integer(out, (int64_t)value);
    else
        json_add_double(out, value);
}

static void add_sample(struct buffer *out, const struct family *family, const char *suffix,
                       struct text labels, const double *bound, double value)
{
    buffer_add(out, text_of(family->name));
    buffer_add(out, text_of(suffix));
    buffer_add(out, labels.bytes || bound ? TEXT("{") : TEXT(""));
    buffer_add(out, labels);
    if (bound) {
        buffer_add(out, labels.bytes ? TEXT(",le=\"") : TEXT("le=\""));
        /* Dashboards match bounds as Python's client spells them: 1.0, not 1. */
        (isinf(*bound) ? add_number : json_add_double)(out, *bound);
        buffer_add_byte(out, '"');
    }
    buffer_add(out, labels.bytes || bound ? TEXT("} ") : TEXT(" "));
    add_number(out, value);
    buffer_add_byte(out, '\n');
}

static void add_series(struct buffer *out, const struct registry *registry, uint32_t number)
{
    const struct series *series = &registry->series.at[number - 1];
    const struct family *family = &families[series->family];
    const double *values = &registry->values.at[series->first_value];
    struct text labels = dictionary_text(&registry->keys, number);
    size_t buckets = bucket_count(family);
    double count = 0;

    for (size_t i = 0; i < buckets; i++)
        add_sample(out, family, "_bucket", labels, &family->bounds[i], count += values[i]);
    add_sample(out, family, buckets ? "_sum" : "", labels, NULL, values[buckets]);
    if (buckets)
        add_sample(out, family, "_count", labels, NULL, count);
}

static int compare_series(const void *first, const void *second, void *context)
{
    const struct registry *registry = context;
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    int order = COMPARE(registry->series.at[a - 1].family, registry->series.at[b - 1].family);

    return order ? order
                 : text_compare(dictionary_text(&registry->keys, a),
                                dictionary_text(&registry->keys, b));
}

void registry_write(const struct registry *registry, struct buffer *out)
{
    static const char *const types[] = {"histogram", "counter", "gauge"};
    const struct family *previous = NULL;
    ARRAY(uint32_t) order = {0};

    for (uint32_t i = 1; i <= registry->series.count; i++)
        *array_push(&order) = i;
    if (order.count)
        qsort_r(order.at, order.count, sizeof(*order.at), compare_series, (void *)registry);
    for (size_t i = 0; i < order.count; i++) {
        const struct family *family = &families[registry->series.at[order.at[i] - 1].family];

        if (family != previous)
            buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", family->name,
                          metric_rows[family->metric].help, family->name, types[kind_of(family)]);
        add_series(out, registry, order.at[i]);
        previous = family;
    }
    array_free(&order);
}

void registry_free(struct registry *registry)
{
    dictionary_free(&registry->keys);
    dictionary_free(&registry->facets);
    array_free(&registry->series);
    array_free(&registry->family_sizes);
    array_free(&registry->values);
    array_free(&registry->routes);
    array_free(&registry->kept_values);
}
