/* Completes a record from a call's arguments and its context, and emits it. */
#pragma once

#include "client/python/convert.h"
#include "client/python/pack.h"

/* Uses the request id or ids, stage, device and metadata among `given`. Counts a rejection if one
 * cannot be converted. */
void submit(struct hoptrace_record *record, PyObject *const given[PARAMETERS],
            const struct extra_key *extras, size_t extra_count);

/* The given stage, or with NULL the context's; 0 leaves it to the thread or the process. */
hoptrace_name submit_stage(PyObject *given);

/* For the end of a span, which has no context. */
void submit_with_metadata(struct hoptrace_record *record, PyObject *metadata,
                          const struct extra_key *extras, size_t extra_count);

/* A tuple of the ids that an iterable gives, or of a single one. A new reference, or NULL. */
PyObject *batch_of(PyObject *request_ids);
