/* Sorting more than memory is to hold, with and without room for a temporary file. */
#include "tests/unit/unit.h"

#include <sys/resource.h>

#include "storage/sorting.h"

struct item {
    int64_t keys[2];
    size_t number, bytes;
    unsigned char filler[];
};

static bool precedes(const struct item *a, const struct item *b)
{
    return a->keys[0] != b->keys[0]   ? a->keys[0] < b->keys[0]
           : a->keys[1] != b->keys[1] ? a->keys[1] < b->keys[1]
                                      : a->number < b->number;
}

/* Returns how many runs went to the file. Some items are larger than a read. */
static size_t sort_and_check(size_t count)
{
    CLEANUP(sorting_free) struct sorting sorting = {.keys = 2};
    struct item last = {{INT64_MIN, 0}, 0, 0};
    uint64_t random = 9;
    size_t seen = 0, in_file = 0;

    for (size_t i = 0; i < count; i++) {
        size_t bytes = i % 5000 ? next_random(&random) % 400 : 100000;
        struct item *item = sorting_add(&sorting, sizeof(*item) + bytes);

        *item =
            (struct item){{(int64_t)(next_random(&random) % 99) - 50, (int64_t)i % 7}, i, bytes};
        memset(item->filler, (int)(i % 251), bytes);
    }
    for (const struct item *item; (item = sorting_next(&sorting)); last = *item, seen++) {
        assert_true(precedes(&last, item));
        assert_true(!item->bytes || item->filler[item->bytes - 1] == item->number % 251);
    }
    assert_int_equal(seen, count);
    assert_null(sorting_next(&sorting));
    for (size_t i = 0; i < sorting.runs.count; i++)
        in_file += !sorting.runs.at[i].held;
    return in_file;
}

TEST(a_few_records_need_no_file)
{
    for (size_t count = 0; count < 70; count++)
        assert_int_equal(sort_and_check(count), 0);
}

TEST(many_records_come_back_whole_and_in_a_stable_order)
{
    assert_true(sort_and_check(200000) > 2);
}

TEST(what_the_file_has_no_room_for_stays_in_memory)
{
    struct rlimit before;

    getrlimit(RLIMIT_FSIZE, &before);
    for (size_t runs = 0; runs < 2; runs++) {
        size_t in_file;

        setrlimit(RLIMIT_FSIZE, &(struct rlimit){(runs * 4 + 1) << 20, before.rlim_max});
        in_file = sort_and_check(200000);
        setrlimit(RLIMIT_FSIZE, &before);
        assert_true(runs ? in_file >= 1 && in_file <= 2 : in_file <= 1);
    }
}

TEST(a_limit_that_allows_no_file_raises_no_signal)
{
    struct rlimit before;
    size_t in_file;

    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, before.rlim_max});
    in_file = sort_and_check(200000);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(in_file, 0);
}

RUN_TESTS(cmocka_unit_test(a_few_records_need_no_file),
          cmocka_unit_test(many_records_come_back_whole_and_in_a_stable_order),
          cmocka_unit_test(what_the_file_has_no_room_for_stays_in_memory),
          cmocka_unit_test(a_limit_that_allows_no_file_raises_no_signal))
