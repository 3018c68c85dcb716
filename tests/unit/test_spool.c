/* Writing the spool through both back ends, and taking over a torn one. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/drain.h"

enum {
    BATCHES = 700, /* more parts than one write takes */
    PAYLOAD_BYTES = 24,
    BATCH_BYTES = sizeof(struct ht_batch) + PAYLOAD_BYTES,
    WHOLE_BYTES = sizeof(struct ht_spool_header) + (size_t)BATCHES * BATCH_BYTES,
};

static uint64_t position_after(uint64_t batches)
{
    return ht_ring_after(HT_RING_ORIGIN,
                         (struct ht_stretch){(uint32_t)batches * PAYLOAD_BYTES, (uint32_t)batches});
}

static int write_segment(struct spool *spool, enum io_choice choice)
{
    static const char payload[PAYLOAD_BYTES] = "a record";
    static struct ht_batch batches[BATCHES];
    static struct iovec parts[2 * BATCHES];
    struct ht_spool_header header = {.magic = HT_SPOOL_MAGIC, .header_bytes = sizeof(header)};
    int fd = spool_create_segment(spool, 1, &header);
    struct io io;

    for (size_t i = 0; i < BATCHES; i++) {
        batches[i] = (struct ht_batch){.type = HT_BATCH_RECORDS,
                                       .bytes = PAYLOAD_BYTES,
                                       .generation = 9,
                                       .records = 1,
                                       .offset = position_after(i)};
        ht_batch_seal(&batches[i], payload);
        parts[2 * i] = (struct iovec){&batches[i], sizeof(batches[i])};
        parts[2 * i + 1] = (struct iovec){(void *)payload, PAYLOAD_BYTES};
    }
    assert_int_equal(io_open(&io, choice), 0);
    assert_int_equal(io_write_all(&io, fd, parts, COUNT_OF(parts), sizeof(header)), 0);
    io_close(&io);
    return fd;
}

static void check_take_over(struct spool *spool, int fd, off_t torn_bytes)
{
    static struct roster roster;
    struct ht_ring_header ring = {0};
    struct feed feed = {.ring.header = &ring, .generation = 9, .tail = HT_RING_ORIGIN};
    struct spool_position end = {.segment = 1};
    uint64_t whole = BATCHES - (torn_bytes > 0);
    struct stat status;
    bool ended;

    roster.feeds.at = &feed;
    roster.feeds.count = 1;
    assert_int_equal(ftruncate(fd, WHOLE_BYTES - torn_bytes), 0);
    assert_int_equal(drain_take_over(spool, &roster, &end, &ended), 0);
    assert_false(ended);
    assert_int_equal(ht_unseal(ring.tail), position_after(whole));
    assert_int_equal(end.offset, sizeof(struct ht_spool_header) + whole * BATCH_BYTES);
    assert_true(fstat(fd, &status) == 0 && status.st_size == end.offset);
    roster.feeds.at = NULL;
}

TEST(a_tear_anywhere_in_a_batch_is_cut_and_the_ring_resumes_before_it)
{
    char trace[] = "/tmp/hoptrace-unit-XXXXXX";
    struct spool spool;
    struct spool second;

    close(mkstemp(trace));
    assert_int_equal(spool_open(&spool, trace), 0);
    assert_int_equal(spool_open(&second, trace), -EBUSY);
    assert_int_equal(spool_state_of(trace), SPOOL_LIVE);
    for (off_t torn_bytes = 0; torn_bytes <= BATCH_BYTES; torn_bytes++) {
        int fd = write_segment(&spool, torn_bytes % 2 ? IO_POLL : IO_AUTO);

        check_take_over(&spool, fd, torn_bytes);
        close(fd);
    }
    spool_close(&spool);
    assert_int_equal(spool_state_of(trace), SPOOL_ABANDONED);
    assert_int_equal(spool_open(&spool, trace), 0);
    spool_remove_segments(&spool, INT64_MAX);
    spool_close(&spool);
    assert_int_equal(spool_state_of(trace), SPOOL_ABSENT);
    unlink(trace);
}

RUN_TESTS(cmocka_unit_test(a_tear_anywhere_in_a_batch_is_cut_and_the_ring_resumes_before_it))
