/* Transfers, time to the first chunk, gaps, and audio underrun. */
#include "tools/metrics/streams.h"

#include <math.h>

#include "proto/clock.h"

#define CONTINUOUS_MS 100
#define SPELLED(number) #number
#define TEXT_OF(number) TEXT(SPELLED(number))

static double or_zero(double value)
{
    return isnan(value) ? 0 : value;
}

static void observe_transfer(struct observer *observer, struct observation where,
                             const struct pair *hop, const struct fields *fields)
{
    const double *numbers = fields->numbers;
    double in_flight_ms = NAN;
    double total_ms;

    if (isnan(numbers[FIELD_BYTES]) && isnan(numbers[FIELD_TX_MS]) && isnan(numbers[FIELD_RX_MS]))
        return;
    if (hop->first && hop->second)
        in_flight_ms = fmax(0, (double)(hop->second->time_ns - hop->first->time_ns) / HT_MS);
    total_ms = or_zero(numbers[FIELD_TX_MS]) + in_flight_ms + or_zero(numbers[FIELD_RX_MS]);
    where.facet.traits[TRAIT_DETAIL] =
        observer_word(observer, text_of(pairing_route(observer->pairing, hop->kind)->kind));
    observer_add(observer, &where, METRIC_TRANSFERS, 1);
    observer_add(observer, &where, METRIC_TRANSFER_BYTES, numbers[FIELD_BYTES]);
    observer_add(observer, &where, METRIC_TRANSFER_TX, numbers[FIELD_TX_MS]);
    observer_add(observer, &where, METRIC_TRANSFER_IN_FLIGHT, in_flight_ms);
    observer_add(observer, &where, METRIC_TRANSFER_RX, numbers[FIELD_RX_MS]);
    observer_add(observer, &where, METRIC_TRANSFER_TIME, total_ms);
    observer_add(observer, &where, METRIC_TRANSFER_RATE, numbers[FIELD_BYTES] * 8 / 1e3 / total_ms);
}

static void take_hop(struct streams *streams, struct observer *observer, struct works *works,
                     const struct request *request, const struct pair *hop)
{
    struct observation where = observer_at_hop(observer, hop);
    struct fields fields;

    works_fill_replicas(works, &where);
    fields_clear(&fields);
    if (hop->second)
        fields_read(&fields, observer, observer_metadata(observer, request, hop->second));
    if (hop->first)
        fields_read(&fields, observer, observer_metadata(observer, request, hop->first));
    observe_transfer(observer, where, hop, &fields);
    if (strcmp(pairing_route(observer->pairing, hop->kind)->kind, "stream_chunk") != 0)
        return;
    where.time_ns = hop->second ? hop->second->time_ns : where.time_ns;
    where.facet.traits[TRAIT_DETAIL] = fields.words[FIELD_MODALITY];
    where.facet.traits[TRAIT_TO_REPLICA] = 0;
    *array_push(streams) = (struct stream_chunk){
        .where = where,
        .route = hop->kind,
        .was_sent = hop->first,
        .was_received = hop->second,
        .audio_s = isnan(fields.numbers[FIELD_AUDIO_FRAMES])
                       ? fields.numbers[FIELD_AUDIO_S]
                       : fields_audio_s(&fields, &works_at(works, &where)->fields),
        .frames = fields.numbers[FIELD_AUDIO_FRAMES]};
}

static int compare_streams(const struct stream_chunk *a, const struct stream_chunk *b)
{
    if (a->route != b->route)
        return COMPARE(a->route, b->route);
    return COMPARE(a->where.facet.traits[TRAIT_DETAIL], b->where.facet.traits[TRAIT_DETAIL]);
}

/* Within a stream, those that were received come first. */
static int compare_chunks(const void *first, const void *second)
{
    const struct stream_chunk *a = first;
    const struct stream_chunk *b = second;
    int order = compare_streams(a, b);

    order = order ? order : COMPARE(b->was_received, a->was_received);
    order = order ? order : COMPARE(a->where.time_ns, b->where.time_ns);
    return order ? order : COMPARE(a->where.row, b->where.row);
}

/* NaN unless every chunk but the last says how long it plays. */
static double underrun_s(const struct stream_chunk *chunks, size_t count)
{
    double buffered_s = 0;
    double longest_s = 0;

    for (size_t i = 1; i < count; i++) {
        buffered_s += chunks[i - 1].audio_s;
        longest_s =
            fmax(longest_s, (double)(chunks[i].where.time_ns - chunks->where.time_ns) / HT_SECOND -
                                buffered_s);
    }
    return isnan(buffered_s) || isnan(chunks->audio_s) ? NAN : longest_s;
}

static void observe_whole_stream(struct observer *observer, struct observation where,
                                 const struct stream_chunk *chunks, size_t count, int64_t start_ns)
{
    struct text modality = observer_text(observer, where.facet.traits[TRAIT_DETAIL]);
    double first_ms = (double)(chunks->where.time_ns - start_ns) / HT_MS;
    double stall_s = underrun_s(chunks, count);

    observer_add(observer, &where, METRIC_FIRST_CHUNK, first_ms);
    if (text_equals(modality, TEXT("audio")) || !isnan(chunks->audio_s))
        observer_add(observer, &where, METRIC_FIRST_AUDIO, first_ms);
    else if (text_equals(modality, TEXT("image")))
        observer_add(observer, &where, METRIC_FIRST_IMAGE, first_ms);
    if (isnan(stall_s))
        return;
    observer_add(observer, &where, METRIC_UNDERRUN, stall_s);
    where.facet.traits[TRAIT_NAME] = observer_word(observer, TEXT_OF(CONTINUOUS_MS));
    observer_add(observer, &where, METRIC_CONTINUOUS, round(stall_s * 1e9) <= CONTINUOUS_MS * 1e6);
}

/* A stage may send the same audio to several others, so its longest stream counts. */
static void credit_sender(struct work *work, const struct stream_chunk *chunks, size_t count)
{
    double audio_s = 0;
    double frames = 0;

    for (size_t i = 0; i < count; i++) {
        audio_s += chunks[i].audio_s;
        frames += chunks[i].frames;
    }
    work->streamed_s = fmax(work->streamed_s, audio_s);
    work->streamed_frames = fmax(work->streamed_frames, frames);
}

static void observe_stream(struct observer *observer, struct works *works,
                           const struct stream_chunk *chunks, size_t count, int64_t start_ns)
{
    struct observation where = chunks->where;
    size_t sent = 0;
    size_t arrived = 0;

    while (sent < count && !chunks[sent].was_sent)
        sent++;
    where.facet = chunks[sent < count ? sent : 0].where.facet;
    /* With no receiver in the trace, the sends stand for the arrivals. */
    while (arrived < count && chunks[arrived].was_received == chunks->was_received)
        arrived++;
    if (start_ns != HT_NO_VALUE) {
        observe_whole_stream(observer, where, chunks, arrived, start_ns);
        credit_sender(works_at(works, &where), chunks, count);
    }
    for (size_t i = 1; i < arrived; i++) {
        where.time_ns = chunks[i].where.time_ns;
        where.row = chunks[i].where.row;
        observer_add(observer, &where, METRIC_CHUNK_GAP,
                     (double)(where.time_ns - chunks[i - 1].where.time_ns) / HT_MS);
    }
}

void streams_observe(struct streams *streams, struct observer *observer, struct works *works,
                     const struct request *request, int64_t start_ns)
{
    const struct pair_list *hops = pairing_hops(observer->pairing, request);

    streams->count = 0;
    for (size_t i = 0; i < hops->count; i++)
        take_hop(streams, observer, works, request, &hops->at[i]);
    array_sort(streams, compare_chunks);
    for (size_t first = 0, end = 0; first < streams->count; first = end) {
        while (end < streams->count && !compare_streams(&streams->at[first], &streams->at[end]))
            end++;
        observe_stream(observer, works, streams->at + first, end - first, start_ns);
    }
}
