/* cmocka, with the headers that it needs before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka has a fail() of its own; nothing here calls it. */
#undef fail

#define TEST(name) static void name(void **state __attribute__((unused)))

#define RUN_TESTS(...)                                    \
    int main(void)                                        \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

#define assert_text(actual, expected)                                  \
    do {                                                               \
        struct text found = (actual);                                  \
        assert_int_equal(found.bytes, sizeof(expected) - 1);           \
        assert_memory_equal(found.at, expected, sizeof(expected) - 1); \
    } while (0)

/* The same numbers in every run. */
static inline uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 20;
}
