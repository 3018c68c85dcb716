/* Perfetto's wire format: one sequence of packets, with the names that recur interned. */
#pragma once

#include "storage/dictionary.h"

/* All zeros but `out` at first. */
struct packets {
    struct buffer *out;
    struct buffer event; /* built apart, since the names that it interns must go out first */
    struct dictionary interned;
    struct buffer scratch;
    uint64_t last_track;
};

enum track_event_type {
    TRACK_EVENT_BEGIN = 1,
    TRACK_EVENT_END = 2,
    TRACK_EVENT_INSTANT = 3,
    TRACK_EVENT_COUNTER = 4,
};

/* Call it first. */
void packets_start(struct packets *packets, int64_t start_ns);
void packets_free(struct packets *packets);

/* These return the new track. Those with one parent and name are shown as one. 0 is no parent. */
uint64_t packets_add_track(struct packets *packets, uint64_t parent, struct text name);
uint64_t packets_add_counter(struct packets *packets, uint64_t parent, struct text name);
uint64_t packets_add_thread(struct packets *packets, int32_t pid, int32_t tid, struct text name);
uint64_t packets_add_process(struct packets *packets, int32_t pid);
void packets_name_process(struct packets *packets, uint64_t track, int32_t pid, struct text name,
                          struct text command);

/* An event is begun, given its arguments, and then put on a track. */
void packets_begin_event(struct packets *packets, struct text category, struct text name);
void packets_begin_passing_event(struct packets *packets, struct text category,
                                 struct text name_that_does_not_recur);
void packets_add_text(struct packets *packets, struct text key, struct text value);
void packets_add_symbol(struct packets *packets, struct text key, struct text recurring_value);
void packets_add_integer(struct packets *packets, struct text key, int64_t value);
void packets_add_json(struct packets *packets, struct text key, struct text stored);

/* An arrow runs from the earlier to the later of the two events that name it. */
void packets_add_flow(struct packets *packets, uint64_t flow, bool is_end);
void packets_put_event(struct packets *packets, enum track_event_type type, uint64_t track,
                       int64_t time_ns);

void packets_put_value(struct packets *packets, uint64_t counter, int64_t time_ns, double value);
