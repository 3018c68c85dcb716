/* LTTng-UST's side of the comparison: the same fields, with names as interned integers. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench

#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/bench/lttng_probes.h"

#if !defined(LTTNG_PROBES_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define LTTNG_PROBES_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(bench, event,
    LTTNG_UST_TP_ARGS(const char *, request, uint16_t, stage, uint16_t, name, uint16_t, peer,
                      int64_t, chunk),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_string(request_id, request)
        lttng_ust_field_integer(uint16_t, stage, stage)
        lttng_ust_field_integer(uint16_t, name, name)
        lttng_ust_field_integer(uint16_t, peer, peer)
        lttng_ust_field_integer(int64_t, chunk_id, chunk)))

LTTNG_UST_TRACEPOINT_EVENT(bench, begin,
    LTTNG_UST_TP_ARGS(uint16_t, name),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(uint16_t, name, name)))

LTTNG_UST_TRACEPOINT_EVENT(bench, end,
    LTTNG_UST_TP_ARGS(int64_t, items),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int64_t, items, items)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
