/* Reads the OTEL_EXPORTER_OTLP_ variables, posts messages, and acts on each kind of answer. */
#include "tools/net/otlp_endpoint.h"

#include <errno.h>
#include <strings.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "storage/json.h"
#include "storage/json_scan.h"
#include "tools/formats/otlp/fields.h"
#include "tools/formats/otlp/json.h"
#include "tools/formats/otlp/variables.h"
#include "tools/formats/protobuf.h"

#define TIMEOUT_NS (10 * HT_SECOND)
#define TIMEOUT_MAX_NS (86400 * HT_SECOND)

enum {
    /* A Collector passes messages on by gRPC, which by default takes 4 MiB. */
    MESSAGE_MAX_BYTES = 3 << 20,
    HTTP_BAD_REQUEST = 400,
    HTTP_TOO_LARGE = 413,
};

struct variable {
    char name[64];
    const char *value; /* NULL if it is not set */
};

/* The one for traces comes before the one for all signals. */
static struct variable find_variable(const struct shipment *shipment, const char *suffix)
{
    static const char *const signals[] = {"TRACES_", ""};
    struct variable variable = {0};

    for (size_t i = 0; !variable.value && i < COUNT_OF(signals); i++) {
        snprintf(variable.name, sizeof(variable.name), "OTEL_EXPORTER_OTLP_%s%s", signals[i],
                 suffix);
        variable.value = credentials_get(shipment->credentials, variable.name);
    }
    return variable;
}

/* Whether it is the second word rather than the first. The specification has others ignored. */
static bool chooses(const struct shipment *shipment, const char *suffix, const char *usual,
                    const char *other)
{
    CLEANUP(buffer_free) struct buffer message = {0};
    struct variable variable = find_variable(shipment, suffix);

    if (!variable.value || strcasecmp(variable.value, usual) == 0)
        return false;
    if (strcasecmp(variable.value, other) == 0)
        return true;
    buffer_printf(&message, "%s is neither %s nor %s, so %s is used", variable.name, usual, other,
                  usual);
    shipment->view->warn(buffer_string(&message));
    return false;
}

static int read_timeout(const struct shipment *shipment, int64_t *timeout_ns)
{
    struct variable variable = find_variable(shipment, "TIMEOUT");
    int64_t ms = TIMEOUT_NS / HT_MS;

    if (variable.value && (!text_to_integer(text_of(variable.value), &ms) || ms < 0))
        return fail(EINVAL, "%s: give a whole number of milliseconds", variable.name);
    *timeout_ns = ms && ms < TIMEOUT_MAX_NS / HT_MS ? ms * HT_MS : TIMEOUT_MAX_NS;
    return 0;
}

static int add_headers(struct client *client, const struct shipment *shipment)
{
    CLEANUP(buffer_free) struct buffer value = {0};
    struct variable variable = find_variable(shipment, "HEADERS");
    struct text rest = text_of(variable.value);
    struct text name;
    int result;

    while ((result = variable_next_pair(&rest, &name, &value)) > 0) {
        if (client_add_header(client, name, buffer_text(&value), true))
            return fail(EINVAL, "%s: %s", variable.name, failure_message());
    }
    return result ? fail(EINVAL, "%s: write it as name=value,name=value", variable.name) : 0;
}

/* A URL with no path, or one that ends in a slash, is the base for all signals. */
static const char *traces_url(const char *given, struct buffer *url)
{
    const char *authority = strstr(given, "://");
    size_t end = strcspn(given, "?#");
    size_t path = authority ? (size_t)(authority + 3 - given) + strcspn(authority + 3, "/?#") : 0;

    buffer_add(url, (struct text){given, end});
    if (path && end >= path && (end == path || given[end - 1] == '/'))
        buffer_add(url, end == path ? TEXT("/v1/traces") : TEXT("v1/traces"));
    buffer_add(url, text_of(given + end));
    return buffer_string(url);
}

int otlp_endpoint_open(struct otlp_endpoint *endpoint, const struct shipment *shipment)
{
    CLEANUP(buffer_free) struct buffer url = {0};
    const struct ship_options *given = shipment->options;
    struct client_options options = {
        .url = traces_url(given->otlp, &url),
        .ca_file = given->ca_path ? given->ca_path : find_variable(shipment, "CERTIFICATE").value,
        .certificate_file = find_variable(shipment, "CLIENT_CERTIFICATE").value,
        .key_file = find_variable(shipment, "CLIENT_KEY").value,
        .give_up_ns = given->give_up_ns,
        .warn = shipment->view->warn};
    int error = read_timeout(shipment, &options.timeout_ns);

    endpoint->warn = options.warn;
    endpoint->wants_json = chooses(shipment, "PROTOCOL", "http/protobuf", "http/json");
    endpoint->wants_gzip = given->compresses || chooses(shipment, "COMPRESSION", "none", "gzip");
    endpoint->skips_refused = given->skips_refused;
    endpoint->message_max_bytes = MESSAGE_MAX_BYTES;
    if (!error)
        error = client_open(&endpoint->client, &options);
    return error ? error : add_headers(endpoint->client, shipment);
}

static bool has_type(const struct client_reply *reply, const char *type)
{
    return reply->type.bytes >= strlen(type) &&
           strncasecmp(reply->type.at, type, strlen(type)) == 0;
}

/* The last field with that number and type; all zeros if there is none. */
static struct protobuf_field find_field(struct text message, uint32_t number,
                                        enum protobuf_type type)
{
    struct protobuf_field found = {0};
    struct protobuf_field field;

    while (message.bytes && protobuf_next(&message, &field)) {
        if (field.number == number && field.type == type)
            found = field;
    }
    return found;
}

/* Absent unless the reply is JSON. */
static struct text stored_json(const struct client_reply *reply, struct buffer *stored)
{
    struct json_scanner scanner = json_scanner_of(reply->body);
    struct text source;

    return has_type(reply, "application/json") && json_scan_value(&scanner, &source, stored)
               ? buffer_text(stored)
               : NO_TEXT;
}

/* It should be a google.rpc.Status, but a proxy on the way answers as it likes. */
static void explain(const struct client_reply *reply, struct buffer *reason)
{
    CLEANUP(buffer_free) struct buffer stored = {0};
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct text message =
        has_type(reply, "application/x-protobuf")
            ? find_field(reply->body, STATUS_MESSAGE, PROTOBUF_BYTES).bytes
            : json_as_text(json_member(stored_json(reply, &stored), TEXT("message")), &scratch);

    buffer_add(reason, message.bytes ? message : reply->body);
}

/* Returns the number of rejected spans. */
static int64_t read_partial_success(const struct otlp_endpoint *endpoint,
                                    const struct client_reply *reply, struct buffer *notice)
{
    CLEANUP(buffer_free) struct buffer stored = {0};
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct text partial = stored_json(reply, &stored);
    struct text message;
    int64_t rejected = 0;

    if (partial.at) {
        partial = json_member(partial, TEXT("partialSuccess"));
        if (!text_to_integer(json_as_text(json_member(partial, TEXT("rejectedSpans")), &scratch),
                             &rejected))
            rejected = 0;
        message = json_as_text(json_member(partial, TEXT("errorMessage")), &scratch);
    } else {
        partial = find_field(reply->body, RESPONSE_PARTIAL_SUCCESS, PROTOBUF_BYTES).bytes;
        rejected = (int64_t)find_field(partial, PARTIAL_REJECTED_SPANS, PROTOBUF_VARINT).value;
        message = find_field(partial, PARTIAL_ERROR_MESSAGE, PROTOBUF_BYTES).bytes;
    }
    client_add_reason(endpoint->client, message, notice);
    return rejected > 0 ? rejected : 0;
}

static int take_success(struct otlp_endpoint *endpoint, const struct client_reply *reply,
                        int64_t spans)
{
    CLEANUP(buffer_free) struct buffer notice = {0};
    CLEANUP(buffer_free) struct buffer message = {0};
    const char *name = client_name(endpoint->client);
    int64_t rejected = read_partial_success(endpoint, reply, &notice);

    /* A tracing system's web interface answers any path with its front page. */
    if (has_type(reply, "text/html") && reply->body.bytes)
        return fail(EPROTO, "%s: it answers with a web page; OTLP/HTTP is usually on port 4318",
                    name);
    rejected = rejected < spans ? rejected : spans;
    endpoint->took_last = true;
    endpoint->accepted_spans += spans - rejected;
    endpoint->rejected_spans += rejected;
    if (rejected && !notice.count)
        buffer_add(&notice, TEXT("it gives no reason"));
    if (!notice.count || text_equals(buffer_text(&notice), buffer_text(&endpoint->last_notice)))
        return 0;
    if (rejected)
        buffer_printf(&message, "%s rejected %s of %s spans: %s", name, grouped(rejected).text,
                      grouped(spans).text, buffer_string(&notice));
    else
        buffer_printf(&message, "%s says: %s", name, buffer_string(&notice));
    endpoint->warn(buffer_string(&message));
    endpoint->last_notice.count = 0;
    buffer_add(&endpoint->last_notice, buffer_text(&notice));
    return 0;
}

/* Bad data must not be sent again, nor block all that follows. But unless the message before was
 * accepted, the fault is more likely in the settings, and then nothing is given up. */
static int take_refusal(struct otlp_endpoint *endpoint, int status, int64_t spans)
{
    CLEANUP(buffer_free) struct buffer message = {0};

    if (status != HTTP_BAD_REQUEST && status != HTTP_TOO_LARGE)
        return -EPROTO;
    if (!endpoint->took_last && !endpoint->skips_refused)
        return fail(EPROTO, "%s; if the spans are at fault, --skip-refused goes on without them",
                    failure_message());
    endpoint->took_last = false;
    endpoint->refused_spans += spans;
    buffer_printf(&message, "%s; %s %s given up", failure_message(), grouped(spans).text,
                  plural(spans, "span is", "spans are"));
    endpoint->warn(buffer_string(&message));
    return 0;
}

static int post(struct otlp_endpoint *endpoint, struct client_reply *reply)
{
    struct client_request request = {.type = "application/x-protobuf",
                                     .body = buffer_text(&endpoint->message),
                                     .gzip = endpoint->wants_gzip,
                                     .explain = explain};

    if (endpoint->wants_json) {
        endpoint->json.count = 0;
        otlp_add_json(&endpoint->json, request.body);
        request.type = "application/json";
        request.body = buffer_text(&endpoint->json);
    }
    return client_post(endpoint->client, &request, reply);
}

int otlp_endpoint_send(struct otlp_endpoint *endpoint, struct bundle *bundle)
{
    int error = 0;

    for (size_t first = 0; !error && first < bundle->spans.count;) {
        size_t end = bundle_pack(bundle, first, endpoint->message_max_bytes, &endpoint->message);
        int64_t spans = (int64_t)(end - first);
        struct client_reply reply;

        error = post(endpoint, &reply);
        if (error == -EPROTO && reply.status == HTTP_TOO_LARGE && spans > 1) {
            endpoint->message_max_bytes = endpoint->message.count / 2;
            error = 0;
            continue;
        }
        if (error == -EPROTO)
            error = take_refusal(endpoint, reply.status, spans);
        else if (!error)
            error = take_success(endpoint, &reply, spans);
        first = end;
    }
    return error;
}

void otlp_endpoint_close(struct otlp_endpoint *endpoint)
{
    client_close(endpoint->client);
    buffer_free(&endpoint->message);
    buffer_free(&endpoint->json);
    buffer_free(&endpoint->last_notice);
}
