/* ship --otlp: reads a step, lets go of the trace, sends, and only then moves the bookmark. So an
 * outage holds up no checkpoint, and a kill repeats at most one step. */
#include <errno.h>
#include <stdarg.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "tools/net/otlp_endpoint.h"
#include "tools/net/otlp_place.h"

#define INTERVAL_NS HT_SECOND

enum {
    STEP_BYTES = 2 << 20
};

struct shipper {
    const struct shipment *shipment;
    struct otlp_endpoint endpoint;
    struct bookmark *bookmark;
    struct given_resource given;
    struct bundle bundle;
    struct sweep sweep;
    int64_t identity;
    bool has_read;
    bool is_unreadable;
    bool has_warned_of_traceparents;
};

__attribute__((format(printf, 2, 3))) static void tell(void (*hear)(const char *message),
                                                       const char *format, ...)
{
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    hear(message);
}

static int load_place(struct shipper *shipper)
{
    shipper->identity = bookmark_get(shipper->bookmark, "trace");
    return otlp_place_load(&shipper->sweep, shipper->bookmark);
}

static int save_place(struct shipper *shipper)
{
    otlp_place_store(&shipper->sweep, shipper->bookmark);
    bookmark_set(shipper->bookmark, "trace", shipper->identity);
    return bookmark_save(shipper->bookmark);
}

static void meet(struct shipper *shipper, struct trace *trace)
{
    struct cursor cursor = {.seen = shipper->sweep.to.rows,
                            .identity = shipper->identity,
                            .has_begun = shipper->sweep.to.rows.chunk};

    if (cursor_meet(&cursor, trace)) {
        tell(shipper->shipment->say, "%s is not the trace that was shipped before; starting over",
             shipper->shipment->trace_path);
        sweep_free(&shipper->sweep);
    }
    shipper->identity = cursor.identity;
}

static int read_step(struct shipper *shipper)
{
    struct trace *trace = NULL;
    struct view view;
    int error = trace_open(&trace, shipper->shipment->trace_path);

    if (error)
        return error;
    meet(shipper, trace);
    view_init(&view, trace, shipper->shipment->view, NULL);
    if (!shipper->has_read)
        sweep_tell_omissions(&view, shipper->shipment->say);
    error =
        sweep_advance(&shipper->sweep, &(struct sweep_step){&view, &shipper->bundle,
                                                            &shipper->given, STEP_BYTES, false});
    view_free(&view);
    trace_close(trace);
    return error;
}

static void warn_of_findings(struct shipper *shipper)
{
    const struct shipment *shipment = shipper->shipment;
    struct sweep *sweep = &shipper->sweep;

    if (sweep->expired_events || sweep->has_expired_spans)
        tell(shipment->view->warn,
             "%s: retention overtook shipping: up to %s %s%s expired unsent; give the collector a "
             "larger --retain or --max-size",
             shipment->trace_path, grouped(sweep->expired_events).text,
             plural(sweep->expired_events, "event", "events"),
             sweep->has_expired_spans ? ", and an unknown number of spans," : "");
    sweep->expired_events = 0;
    sweep->has_expired_spans = false;
    if (sweep->bad_traceparents && !shipper->has_warned_of_traceparents) {
        sweep_warn_of_traceparents(sweep, shipment->view);
        shipper->has_warned_of_traceparents = true;
    }
}

/* A follower outlasts a trace that is locked, or is being replaced. */
static int take_step(struct shipper *shipper)
{
    const struct shipment *shipment = shipper->shipment;
    bool was_unreadable = shipper->is_unreadable;
    int error = read_step(shipper);

    shipper->is_unreadable = error;
    if (error && (!shipment->options->follows || !shipper->has_read))
        return error;
    if (error && !was_unreadable)
        tell(shipment->view->warn, "%s; shipping waits until it can be read", failure_message());
    if (error)
        return load_place(shipper);
    if (was_unreadable)
        tell(shipment->say, "%s can be read again", shipment->trace_path);
    shipper->has_read = true;
    warn_of_findings(shipper);
    if (!shipment->options->follows)
        sweep_show_progress(&shipper->sweep, shipment->view->progress);
    error = otlp_endpoint_send(&shipper->endpoint, &shipper->bundle);
    return error ? error : save_place(shipper);
}

static int ship(struct shipper *shipper)
{
    const struct ship_options *options = shipper->shipment->options;
    const struct sweep *sweep = &shipper->sweep;
    int64_t interval_ns = options->interval_ns ? options->interval_ns : INTERVAL_NS;
    /* One that an earlier run left half done says nothing of what the trace has now. */
    bool is_own_pass = sweep->phase == SWEEP_AT_REST;
    int64_t due_ns = ht_clock_ns(CLOCK_MONOTONIC) + interval_ns;

    for (int error = take_step(shipper); !client_is_stopping() || error;
         error = take_step(shipper)) {
        int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC);

        if (error)
            return error;
        if (sweep->phase != SWEEP_AT_REST && !shipper->is_unreadable)
            continue;
        if (!options->follows && is_own_pass && (sweep->has_caught_up || sweep->is_live))
            return 0;
        if (options->follows && now_ns < due_ns && !client_pause(due_ns - now_ns))
            break;
        is_own_pass = true;
        due_ns = ht_clock_ns(CLOCK_MONOTONIC) + interval_ns;
    }
    return fail(EINTR, "interrupted");
}

static void summarize(const struct shipper *shipper)
{
    const struct otlp_endpoint *endpoint = &shipper->endpoint;
    const struct shipment *shipment = shipper->shipment;
    int64_t lost = endpoint->rejected_spans + endpoint->refused_spans;
    int64_t held = (int64_t)shipper->sweep.held.count;

    tell(shipment->say, "sent %s %s to %s", grouped(endpoint->accepted_spans).text,
         plural(endpoint->accepted_spans, "span", "spans"), client_name(endpoint->client));
    if (lost)
        tell(shipment->view->warn, "it would not take %s more", grouped(lost).text);
    if (held)
        tell(shipment->say, "%s %s under way, and left for the next time", grouped(held).text,
             plural(held, "request is", "requests are"));
}

static int open_shipper(struct shipper *shipper)
{
    const struct shipment *shipment = shipper->shipment;
    int error = otlp_endpoint_open(&shipper->endpoint, shipment);

    if (!error)
        error = given_resource_read(&shipper->given);
    if (!error)
        error = bookmark_open(&shipper->bookmark,
                              &(struct bookmark_place){shipment->options->state_path,
                                                       shipment->trace_path, "otlp",
                                                       client_name(shipper->endpoint.client)});
    return error ? error : load_place(shipper);
}

int ship_otlp(const struct shipment *shipment)
{
    struct shipper shipper = {.shipment = shipment};
    int error = open_shipper(&shipper);

    if (!error && shipment->options->follows)
        tell(shipment->say, "shipping %s to %s", shipment->trace_path,
             client_name(shipper.endpoint.client));
    if (!error)
        error = ship(&shipper);
    if (!error || error == -EINTR || shipper.endpoint.accepted_spans)
        summarize(&shipper);
    if (!error && shipper.endpoint.refused_spans)
        error = fail(EPROTO, "not all of %s arrived", shipment->trace_path);
    sweep_free(&shipper.sweep);
    bundle_free(&shipper.bundle);
    given_resource_free(&shipper.given);
    bookmark_close(shipper.bookmark);
    otlp_endpoint_close(&shipper.endpoint);
    return error;
}
