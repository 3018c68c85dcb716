/* Trace and span ids, derived so that hosts agree on them and a second export repeats them. */
#pragma once

#include "storage/text.h"

struct trace_id {
    uint64_t high, low;
};

struct request_ids {
    struct trace_id trace;
    uint64_t root;
    uint64_t seed; /* for the ids of its other spans */
};

/* The SHA-256 of the run's id, a NUL and the request's id, cut into these three. */
struct request_ids ids_of_request(struct text run, struct text request);

/* Every bit of the result depends on every bit of both. It is never 0, which is no valid id. */
static inline uint64_t id_with(uint64_t id, uint64_t word)
{
    id = (id ^ id >> 31) * UINT64_C(0x9e3779b97f4a7c15) + word;
    id = (id ^ id >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    id = (id ^ id >> 27) * UINT64_C(0x94d049bb133111eb);
    return id ? id ^ id >> 31 : 1;
}

uint64_t id_with_text(uint64_t id, struct text text);

struct traceparent {
    struct trace_id trace;
    uint64_t parent;
    uint8_t flags;
};

/* False unless it is as W3C Trace Context has it. */
bool traceparent_parse(struct text text, struct traceparent *result);
