/* Groups spans by their resource, so that a message has each resource once. */
#include "tools/formats/otlp/bundle.h"

#include "tools/formats/otlp/fields.h"
#include "tools/formats/protobuf.h"

static struct text span_at(const struct bundle *bundle, size_t index)
{
    size_t start = index ? bundle->spans.at[index - 1].end : 0;

    return (struct text){bundle->bytes.at + start, bundle->spans.at[index].end - start};
}

/* Returns the position in the order after the resource's last span. */
static size_t add_resource_spans(struct bundle *bundle, size_t position, struct buffer *out)
{
    const struct order *order = &bundle->order;
    uint32_t resource = (uint32_t)order->at[position].key;
    size_t resource_spans = protobuf_begin(out, EXPORT_RESOURCE_SPANS);
    size_t scope_spans;
    size_t scope;

    protobuf_add_bytes(out, RESOURCE_SPANS_RESOURCE, dictionary_text(&bundle->resources, resource));
    *dictionary_value(&bundle->resources, resource) = false;
    scope_spans = protobuf_begin(out, RESOURCE_SPANS_SCOPE_SPANS);
    scope = protobuf_begin(out, SCOPE_SPANS_SCOPE);
    protobuf_add_bytes(out, SCOPE_NAME, TEXT("hoptrace"));
    protobuf_add_bytes(out, SCOPE_VERSION, TEXT(HOPTRACE_VERSION));
    protobuf_end(out, scope);
    for (; position < order->count && order->at[position].key == resource; position++)
        protobuf_add_bytes(out, SCOPE_SPANS_SPANS,
                           span_at(bundle, (size_t)order->at[position].row));
    protobuf_end(out, scope_spans);
    protobuf_end(out, resource_spans);
    return position;
}

size_t bundle_pack(struct bundle *bundle, size_t first, size_t max_bytes, struct buffer *out)
{
    enum {
        SPAN_FRAME_BYTES = 4,
        RESOURCE_FRAME_BYTES = 64,
    };
    size_t bytes = 0;
    size_t end;

    bundle->order.count = out->count = 0;
    for (end = first; end < bundle->spans.count; end++) {
        uint32_t resource = bundle->spans.at[end].resource;
        int64_t *is_counted = dictionary_value(&bundle->resources, resource);

        bytes += span_at(bundle, end).bytes + SPAN_FRAME_BYTES;
        if (!*is_counted)
            bytes += dictionary_text(&bundle->resources, resource).bytes + RESOURCE_FRAME_BYTES;
        if (bytes > max_bytes && end > first)
            break;
        *is_counted = true;
        order_add(&bundle->order, resource, (int64_t)end);
    }
    order_sort(&bundle->order);
    for (size_t position = 0; position < bundle->order.count;)
        position = add_resource_spans(bundle, position, out);
    return end;
}

void bundle_empty(struct bundle *bundle)
{
    bundle->bytes.count = bundle->spans.count = 0;
    dictionary_clear(&bundle->resources);
}

void bundle_free(struct bundle *bundle)
{
    buffer_free(&bundle->bytes);
    array_free(&bundle->spans);
    dictionary_free(&bundle->resources);
    order_free(&bundle->order);
}
