/* Links each event to the newest bundle of its request, thread and stage, or begins another. */
#include "tools/net/clickhouse/bundler.h"

#include "proto/clock.h"

/* As the table's partitions have it. */
static int64_t day_of(const struct feed_row *event)
{
    return event->time_ns / (86400 * HT_SECOND);
}

static uint32_t group_of(struct bundler *bundler, const struct feed_row *event, uint32_t stage)
{
    const struct bundle *recent =
        bundler->bundles.count ? &bundler->bundles.at[bundler->recent] : NULL;

    if (recent && recent->thread == event->thread && recent->stage == stage &&
        text_equals(event->request, dictionary_text(&bundler->groups, recent->group)))
        return recent->group;
    return dictionary_add(&bundler->groups, (uint64_t)event->thread << 32 | stage,
                          event->request.at ? event->request : TEXT(""));
}

/* Where the peer is, or would be added. */
static uint8_t place_of_peer(const struct bundle *bundle, uint32_t peer)
{
    uint8_t place = 0;

    while (place < bundle->peer_count && bundle->peers[place] != peer)
        place++;
    return place;
}

static bool has_room(const struct bundle *bundle, const struct feed_row *event, uint32_t peer)
{
    return bundle->count < BUNDLE_EVENTS && bundle->metadata_bytes < BUNDLE_METADATA_BYTES &&
           place_of_peer(bundle, peer) < BUNDLE_PEERS && bundle->day == day_of(event);
}

static struct bundle *bundle_for(struct bundler *bundler, const struct feed_row *event,
                                 const struct shape *shape)
{
    uint32_t group = group_of(bundler, event, shape->stage);
    int64_t *newest = dictionary_value(&bundler->groups, group); /* counted from 1 */
    uint32_t place = (uint32_t)bundler->events.count;

    if (!*newest || !has_room(&bundler->bundles.at[*newest - 1], event, shape->peer)) {
        *array_push(&bundler->bundles) =
            (struct bundle){group,          event->thread, shape->stage,
                            .first = place, .last = place, .day = day_of(event)};
        *newest = (int64_t)bundler->bundles.count;
    }
    bundler->recent = (size_t)*newest - 1;
    return &bundler->bundles.at[bundler->recent];
}

void bundler_add(struct bundler *bundler, const struct feed_row *event, const struct shape *shape,
                 struct text metadata)
{
    struct bundle *bundle = bundle_for(bundler, event, shape);
    uint32_t place = (uint32_t)bundler->events.count;
    uint8_t peer = place_of_peer(bundle, shape->peer);

    *array_push(&bundler->events) = (struct bundled_event){
        event->id,    event->time_ns, event->chunk_id, buffer_keep(&bundler->metadata, metadata),
        event->shape, .peer = peer};
    bundler->events.at[bundle->last].next = place;
    bundle->last = place;
    bundle->count++;
    bundle->metadata_bytes += metadata.bytes;
    if (peer == bundle->peer_count)
        bundle->peers[bundle->peer_count++] = shape->peer;
}

void bundler_clear(struct bundler *bundler)
{
    bundler->bundles.count = bundler->events.count = bundler->metadata.count = 0;
    dictionary_clear(&bundler->groups);
}

void bundler_free(struct bundler *bundler)
{
    array_free(&bundler->bundles);
    array_free(&bundler->events);
    buffer_free(&bundler->metadata);
    dictionary_free(&bundler->groups);
}
