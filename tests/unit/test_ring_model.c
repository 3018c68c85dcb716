/* The real producer and the real drain, in seeded random turns, against a list of what was taken.
 */
#include "tests/unit/unit.h"

#include <hoptrace.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/drain.h"
#include "collector/lease.h"

enum {
    SEEDS = 12,
    TURNS = 400,
    SESSION = 7,
};

struct world {
    uint64_t random;
    char trace[32];
    struct lease lease;
    struct spool spool;
    struct io io;
    struct drain drain;

    ARRAY(bool) is_owed; /* by number: the ring took it, and the spool has yet to give it back */
    int64_t next;        /* the numbers rise, from ring to ring too */
    int64_t found;
    struct spool_position read;
    int drops, rationed, kills;
};

static uint64_t below(struct world *world, uint64_t limit)
{
    return next_random(&world->random) % limit;
}

static size_t text_bytes_of(int64_t number)
{
    return (size_t)(number % 53 ? number * 7 % 300 : number * 7919 % 20000);
}

static uint64_t count_drops(const struct world *world)
{
    uint64_t count = 0;

    for (size_t i = 0; i < HT_LOSS_CAUSES; i++)
        count += world->lease.channel.control->slots[0].lost[i];
    return count;
}

static void emit(struct world *world)
{
    static char text[20001];
    int64_t number = (int64_t)world->is_owed.count;
    hoptrace_attr attr = hoptrace_text(hoptrace_intern("text"), text);
    uint64_t drops = count_drops(world);

    memset(text, 'a' + (int)(number % 26), text_bytes_of(number));
    text[text_bytes_of(number)] = '\0';
    hoptrace_sent(attr.key, NULL, number, &attr, 1);
    *array_push(&world->is_owed) = count_drops(world) == drops;
    world->drops += count_drops(world) != drops;
}

static void check_batch(struct world *world, const struct ht_batch *batch, struct text payload)
{
    struct ht_reader reader = {(const unsigned char *)payload.at,
                               (const unsigned char *)payload.at + payload.bytes};
    int64_t before = world->found;
    struct ht_decoded record;
    struct ht_detail detail;
    const char *text;

    for (; ht_record_next(&reader, &record) > 0; world->found++) {
        assert_in_range(record.words[0], world->next, world->is_owed.count - 1);
        assert_true(world->is_owed.at[record.words[0]]);
        world->is_owed.at[record.words[0]] = false;
        world->next = record.words[0] + 1;
        assert_int_equal(ht_detail_next(&record.details, &detail, &text), 1);
        assert_int_equal(detail.bytes, text_bytes_of(record.words[0]));
        assert_true(!detail.bytes || (text[0] == 'a' + record.words[0] % 26 &&
                                      memcmp(text, text + 1, detail.bytes - 1U) == 0));
    }
    assert_ptr_equal(reader.at, reader.end);
    assert_int_equal(world->found - before, batch->records);
}

/* As the loader does: reads on, and removes the segments that it has left behind. */
static void load(struct world *world)
{
    CLEANUP(buffer_free) struct buffer payload = {0};
    struct ht_spool_header header;
    struct ht_batch batch;

    for (;; world->read = (struct spool_position){world->read.segment + 1, sizeof(header)}) {
        int fd = spool_open_segment(&world->spool, world->read.segment, &header);

        while (spool_read_batch(&world->spool, fd, &world->read.offset, &batch, &payload) ==
               SPOOL_BATCH) {
            if (batch.type == HT_BATCH_RECORDS)
                check_batch(world, &batch, buffer_text(&payload));
        }
        close(fd);
        if (world->read.segment == world->drain.written.segment)
            break;
    }
    spool_remove_segments(&world->spool, world->read.segment);
}

static void drain(struct world *world)
{
    roster_update(world->drain.roster, 0, false);
    assert_int_equal(drain_round(&world->drain), 0);
    assert_true(world->drain.roster->closing || world->spool.bytes <= SPOOL_LIMIT_MIN_BYTES);
    world->rationed += world->drain.roster->by_slot[0].is_behind;
}

/* A kill in the middle of a round: some of it is written, and the tail has not moved. */
static void kill_and_take_over(struct world *world)
{
    struct drain *old = &world->drain;
    struct spool_position start = old->written;
    struct feed feed;
    bool ended;

    roster_update(old->roster, 0, false);
    if (old->roster->feeds.count != 1)
        return;
    feed = old->roster->feeds.at[0];
    drain(world);
    start.offset =
        start.segment == old->written.segment ? start.offset : (int64_t)sizeof(old->header);
    atomic_store(&feed.ring.header->tail, ht_seal(feed.tail));
    if (below(world, 2))
        assert_int_equal(
            ftruncate(old->fd, start.offset + (int64_t)below(world, (uint64_t)(old->written.offset -
                                                                               start.offset + 1))),
            0);
    roster_free(old->roster);
    old->roster = roster_new(&world->lease.channel, SESSION, world->lease.lock_fd);
    old->roster->resumed = true;
    roster_update(old->roster, 0, false);
    assert_int_equal(drain_take_over(&world->spool, old->roster, &old->written, &ended), 0);
    assert_int_equal(drain_next_segment(old), 0);
    world->kills++;
}

static void begin(struct world *world, uint64_t seed)
{
    char channel[32];

    *world =
        (struct world){.random = seed, .trace = "/tmp/hoptrace-unit-XXXXXX", .lease = NO_LEASE};
    snprintf(channel, sizeof(channel), HT_PRIVATE_PREFIX "unit-%d", getpid());
    close(mkstemp(world->trace));
    assert_int_equal(spool_open(&world->spool, world->trace), 0);
    assert_int_equal(io_open(&world->io, seed % 2 ? IO_POLL : IO_AUTO), 0);
    assert_int_equal(lease_take(&world->lease, channel, true), 0);
    world->drain = (struct drain){
        .roster = roster_new(&world->lease.channel, SESSION, world->lease.lock_fd),
        .io = &world->io,
        .spool = &world->spool,
        .spool_limit_bytes = SPOOL_LIMIT_MIN_BYTES,
        .header = {.magic = HT_SPOOL_MAGIC, .header_bytes = sizeof(struct ht_spool_header)},
        .fd = -1};
    assert_int_equal(drain_next_segment(&world->drain), 0);
    world->read = world->drain.written;
    lease_switch_on(&world->lease,
                    &(struct lease_terms){.session = SESSION,
                                          .budget_bytes = UINT64_C(256) << (10 + seed % 3 * 3)},
                    world->trace);
    assert_int_equal(hoptrace_attach(channel), 0);
}

static void end(struct world *world)
{
    world->drain.roster->closing = true;
    drain(world);
    load(world);
    assert_int_equal(hoptrace_attach(NULL), 0);
    roster_free(world->drain.roster);
    lease_end_session(&world->lease);
    lease_release(&world->lease);
    drain_free(&world->drain);
    io_close(&world->io);
    spool_remove_segments(&world->spool, INT64_MAX);
    spool_close(&world->spool);
    unlink(world->trace);
}

TEST(the_spool_gives_back_exactly_what_the_ring_took_in_order)
{
    static struct world world;
    int drops = 0, rationed = 0, kills = 0;

    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        begin(&world, seed);
        for (int turn = 0; turn < TURNS; turn++) {
            uint64_t choice = below(&world, 100);

            for (uint64_t count = below(&world, UINT64_C(2) << below(&world, 12)); count--;)
                emit(&world);
            if (choice < 60)
                drain(&world);
            else if (choice < 70)
                kill_and_take_over(&world);
            else if (choice < 73)
                load(&world);
        }
        end(&world);
        assert_int_equal(world.found + world.drops, world.is_owed.count);
        drops += world.drops;
        rationed += world.rationed;
        kills += world.kills;
        array_free(&world.is_owed);
    }
    assert_true(drops > 0 && rationed > 0 && kills > 0);
}

TEST(no_change_to_one_byte_of_a_head_passes_for_a_position)
{
    const struct ht_ring ring = {.data_bytes = HT_RING_MAX_BYTES};
    const uint64_t head = ht_ring_after(HT_RING_ORIGIN, (struct ht_stretch){4000, 100});
    struct ht_stretch stretch;

    assert_true(ht_ring_stretch(&ring, HT_RING_ORIGIN, ht_unseal(ht_seal(head)), &stretch));
    assert_true(stretch.bytes == 4000 && stretch.records == 100);
    for (int shift = 0; shift < 64; shift += 8) {
        for (uint64_t change = 1; change < 256; change++)
            assert_false(ht_ring_stretch(&ring, HT_RING_ORIGIN,
                                         ht_unseal(ht_seal(head) ^ change << shift), &stretch));
    }
}

RUN_TESTS(cmocka_unit_test(the_spool_gives_back_exactly_what_the_ring_took_in_order),
          cmocka_unit_test(no_change_to_one_byte_of_a_head_passes_for_a_position))
