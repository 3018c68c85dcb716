/* Writes a message at a time: as a line each, or in binary, where they add up to one message. */
#include "tools/formats/otlp/export.h"

#include <errno.h>

#include "storage/failure.h"
#include "tools/formats/otlp/json.h"
#include "tools/formats/otlp/sweep.h"

enum {
    STEP_BYTES = 4 << 20,
    /* As JSON that is up to three times as much, and a Collector reads lines of up to 1 MiB. */
    MESSAGE_BYTES = 256 << 10,
};

static int write_bundle(struct bundle *bundle, struct output *output, bool is_binary)
{
    CLEANUP(buffer_free) struct buffer message = {0};
    int error = 0;

    for (size_t next = 0; !error && next < bundle->spans.count;) {
        next = bundle_pack(bundle, next, MESSAGE_BYTES, &message);
        if (is_binary) {
            buffer_add(&output->pending, buffer_text(&message));
        } else {
            otlp_add_json(&output->pending, buffer_text(&message));
            buffer_add_byte(&output->pending, '\n');
        }
        error = output_pass(output);
    }
    return error;
}

static int export(struct view *view, bool is_binary)
{
    CLEANUP(given_resource_free) struct given_resource given = {0};
    CLEANUP(bundle_free) struct bundle bundle = {0};
    CLEANUP(sweep_free) struct sweep sweep = {0};
    struct sweep_step step = {view, &bundle, &given, STEP_BYTES, .is_final = true};
    int error = given_resource_read(&given);

    if (is_binary && view->output->is_terminal)
        return fail(EDOM, "this format is binary, so give --out FILE");
    while (!error && !sweep.has_caught_up) {
        error = sweep_advance(&sweep, &step);
        if (!error)
            error = write_bundle(&bundle, view->output, is_binary);
        sweep_show_progress(&sweep, view->options->progress);
    }
    if (!error) {
        sweep_warn_of_traceparents(&sweep, view->options);
        sweep_tell_omissions(view, view->options->warn);
    }
    return error;
}

int export_otlp(struct view *view)
{
    const char *dot = strrchr(view->output->name, '.');

    return export(view, dot && (strcmp(dot, ".pb") == 0 || strcmp(dot, ".binpb") == 0));
}

int export_otlp_proto(struct view *view)
{
    return export(view, true);
}
