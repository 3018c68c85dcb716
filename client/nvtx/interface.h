/* The part of NVTX's binary interface that a tool needs, so that building needs no toolkit.
 * tests/cuda/declarations.c checks it against the toolkit's headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    HT_NVTX_TABLE_CALLBACKS = 1,
    HT_NVTX_MODULE_CORE = 1,
    HT_NVTX_MODULE_CORE2 = 5,
};

enum ht_nvtx_message_type {
    HT_NVTX_MESSAGE_ASCII = 1,
    HT_NVTX_MESSAGE_WIDE,
    HT_NVTX_MESSAGE_REGISTERED,
};

enum ht_nvtx_payload_type {
    HT_NVTX_PAYLOAD_UINT64 = 1,
    HT_NVTX_PAYLOAD_INT64,
    HT_NVTX_PAYLOAD_DOUBLE,
    HT_NVTX_PAYLOAD_UINT32,
    HT_NVTX_PAYLOAD_INT32,
    HT_NVTX_PAYLOAD_FLOAT,
};

struct ht_nvtx_attributes {
    uint16_t version, size;
    uint32_t category;
    int32_t colour_type;
    uint32_t colour;
    int32_t payload_type, reserved;
    union {
        uint64_t uint64;
        int64_t int64;
        double real;
        uint32_t uint32;
        int32_t int32;
        float single;
    } payload;
    int32_t message_type;
    const void *message;
};

typedef void (*ht_nvtx_function)(void);

struct ht_nvtx_callbacks {
    size_t size;
    int (*module_table)(unsigned module, ht_nvtx_function ***table, unsigned *count);
};

/* Each function's module, its index and NVTX's name for it there, and ours. */
#define HT_NVTX_FUNCTIONS(X)                                 \
    X(CORE, 1, MarkEx, mark_ex)                              \
    X(CORE, 2, MarkA, mark_ascii)                            \
    X(CORE, 3, MarkW, mark_wide)                             \
    X(CORE, 4, RangeStartEx, start_ex)                       \
    X(CORE, 5, RangeStartA, start_ascii)                     \
    X(CORE, 6, RangeStartW, start_wide)                      \
    X(CORE, 7, RangeEnd, end_range)                          \
    X(CORE, 8, RangePushEx, push_ex)                         \
    X(CORE, 9, RangePushA, push_ascii)                       \
    X(CORE, 10, RangePushW, push_wide)                       \
    X(CORE, 11, RangePop, pop_range)                         \
    X(CORE, 12, NameCategoryA, name_category_ascii)          \
    X(CORE, 13, NameCategoryW, name_category_wide)           \
    X(CORE, 14, NameOsThreadA, name_thread_ascii)            \
    X(CORE, 15, NameOsThreadW, name_thread_wide)             \
    X(CORE2, 1, DomainMarkEx, mark_in)                       \
    X(CORE2, 2, DomainRangeStartEx, start_in)                \
    X(CORE2, 3, DomainRangeEnd, end_in)                      \
    X(CORE2, 4, DomainRangePushEx, push_in)                  \
    X(CORE2, 5, DomainRangePop, pop_in)                      \
    X(CORE2, 8, DomainNameCategoryA, name_category_ascii_in) \
    X(CORE2, 9, DomainNameCategoryW, name_category_wide_in)  \
    X(CORE2, 10, DomainRegisterStringA, register_ascii)      \
    X(CORE2, 11, DomainRegisterStringW, register_wide)       \
    X(CORE2, 12, DomainCreateA, create_domain_ascii)         \
    X(CORE2, 13, DomainCreateW, create_domain_wide)
