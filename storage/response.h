/* Where a request's end-to-end time stops: nobody waits for what goes on after the response. */
#pragma once

#include "storage/pairing.h"

/* `events` are the occurrence's own. */
static inline int64_t occurrence_until_ns(const struct catalog *catalog,
                                          const struct occurrence *occurrence,
                                          const struct event *events)
{
    for (size_t i = occurrence->answered ? occurrence->events : 0; i-- > 0;) {
        if (text_equals(catalog_text(catalog, catalog->shapes.at[events[i].shape].name),
                        TEXT(RESPONSE_EVENT)))
            return events[i].time_ns;
    }
    return occurrence->end_ns;
}
