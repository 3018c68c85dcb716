/* Writes OTLP spans into a bundle, one at a time, from one snapshot of a trace. */
#pragma once

#include "storage/backlog.h"
#include "tools/formats/otlp/attributes.h"
#include "tools/formats/otlp/bundle.h"
#include "tools/formats/otlp/fields.h"
#include "tools/formats/otlp/ids.h"
#include "tools/formats/otlp/variables.h"
#include "tools/views/view.h"

/* What the spans of one trace have in common. */
struct context {
    struct trace_id trace;
    uint8_t flags;
    struct slice state;  /* the tracestate, in the encoder's `states` */
    struct text request; /* absent for none */
};

struct span_head {
    const struct context *context;
    uint64_t id;
    uint64_t parent; /* 0 for none */
    bool parent_is_remote;
    struct text name;
    struct text role; /* what it is in hoptrace's terms */
    enum span_kind kind;
    int64_t start_ns;
    int64_t end_ns;
    uint32_t shape; /* these two give its resource */
    uint32_t thread;
};

/* The caller sets the first five, and zeroes the rest. */
struct encoder {
    struct view *view;
    struct backlog *backlog;
    struct bundle *bundle;
    const struct given_resource *given;
    bool is_final; /* nothing waits for a later snapshot, not even the open spans */

    int64_t bad_traceparents;
    uint32_t resource; /* of the span being written */
    struct attribute_writer attributes;
    struct dictionary resources; /* by process and stage */
    ARRAY(uint64_t) process_seeds;
    struct buffer states;
    struct buffer scratch[2];
};

/* After this come attributes, then metadata, events, links and a status, and then the end. */
void encoder_begin(struct encoder *encoder, const struct span_head *head);
void encoder_add_metadata(struct encoder *encoder, struct text older, struct text newer);
void encoder_add_event(struct encoder *encoder, const struct span_head *holder,
                       const struct request *request, const struct event *event);
void encoder_add_link(struct encoder *encoder, struct trace_id trace, uint64_t span,
                      struct text role);
void encoder_add_error(struct encoder *encoder, struct text message);
void encoder_end(struct encoder *encoder);

/* A recorded span: the head but for its context and ids; its attributes and metadata; its status.
 */
struct span_head encoder_head_of(const struct encoder *encoder, const struct span *span);
void encoder_add_facts(struct encoder *encoder, const struct span *span, struct text metadata);
void encoder_add_outcome(struct encoder *encoder, const struct span *span, struct text metadata);

/* Stands for the thread's run, host and pid. */
uint64_t encoder_process_seed(struct encoder *encoder, uint32_t thread);

/* The seed is a request's, or 0 for a loose span. */
static inline uint64_t encoder_span_id(struct encoder *encoder, uint64_t seed,
                                       const struct span *span)
{
    seed = id_with(seed, encoder_process_seed(encoder, span->thread));
    return id_with(id_with(seed, (uint64_t)span->id), (uint64_t)span->start_ns);
}

static inline bool encoder_wants(const struct encoder *encoder, const struct span *span)
{
    return view_wants(encoder->view, span->shape, span->start_ns);
}

/* It may be in the first or second scratch buffer. */
static inline struct text encoder_metadata(struct encoder *encoder, const struct request *request,
                                           const struct event *event, int scratch)
{
    return catalog_metadata(&encoder->view->trace->catalog, event->shape, event->chunk_id,
                            buffer_slice(request->metadata, event->metadata),
                            &encoder->scratch[scratch]);
}

static inline struct buffer *encoder_out(const struct encoder *encoder)
{
    return &encoder->bundle->bytes;
}

void encoder_free(struct encoder *encoder);
