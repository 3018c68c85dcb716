/* Ring and control segments. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/channel.h"
#include "proto/ring.h"

enum {
    RING_BYTES = 64 << 10
};

static char name[64];

static void choose_name(const char *prefix)
{
    snprintf(name, sizeof(name), "%sunit-%d", prefix, getpid());
}

TEST(a_write_across_the_end_is_contiguous_for_the_reader)
{
    struct ht_ring writer;
    struct ht_ring reader;
    struct ht_ring wrong;

    choose_name("/hoptrace.");
    assert_int_equal(ht_ring_create(&writer, name, RING_BYTES), 0);
    assert_int_equal(ht_ring_create(&wrong, name, RING_BYTES), -EEXIST);
    assert_int_equal(ht_ring_open(&wrong, name, 2 * RING_BYTES), -EBADMSG);
    assert_int_equal(ht_ring_open(&reader, name, RING_BYTES), 0);
    shm_unlink(name);
    memcpy(ht_ring_at(&writer, 3 * RING_BYTES / 8 - 1), "01234567abcdefgh", 17);
    assert_string_equal((char *)ht_ring_at(&reader, RING_BYTES / 8 - 1), "01234567abcdefgh");
    assert_string_equal((char *)reader.data, "abcdefgh");
    ht_ring_unmap(&writer);
    ht_ring_unmap(&reader);
}

TEST(a_channel_is_private_and_goes_with_its_last_user)
{
    struct ht_channel first;
    struct ht_channel second;
    struct stat status;
    int fd;

    choose_name("");
    assert_int_equal(ht_channel_map(&first, name, false), -ENOENT);
    assert_int_equal(ht_channel_map(&first, name, true), 0);
    assert_int_equal(ht_channel_map(&second, name, false), 0);
    fd = ht_channel_open(&first);
    assert_int_equal(fstat(fd, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    ht_channel_abandon(&first);
    ht_channel_remove_if_unused(&first);
    assert_true(fstat(fd, &status) == 0 && status.st_nlink == 1);
    ht_channel_abandon(&second);
    ht_channel_remove_if_unused(&second);
    assert_true(fstat(fd, &status) == 0 && status.st_nlink == 0);
    close(fd);
}

TEST(a_channel_of_another_version_is_refused)
{
    struct ht_channel ours;
    struct ht_channel theirs;

    choose_name("");
    assert_int_equal(ht_channel_map(&theirs, name, true), 0);
    theirs.control->magic += UINT64_C(1) << 48;
    assert_int_equal(ht_channel_map(&ours, name, true), -EPROTO);
    ht_channel_remove(&theirs);
    assert_int_equal(theirs.control->turned_away, 1);
    assert_int_equal(ht_channel_map(&ours, "../escape", true), -EINVAL);
}

RUN_TESTS(cmocka_unit_test(a_write_across_the_end_is_contiguous_for_the_reader),
          cmocka_unit_test(a_channel_is_private_and_goes_with_its_last_user),
          cmocka_unit_test(a_channel_of_another_version_is_refused))
