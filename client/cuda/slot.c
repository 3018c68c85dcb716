/* Pools slots, and emits their records. Each context's pool grows to its limit as it is needed;
 * from then on a span allocates nothing. */
#include "client/cuda/slot.h"

#include <pthread.h>
#include <stdlib.h>

#include "client/thread.h"

enum {
    OWN_ATTRS_MAX = 8
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t slots_in_use;

hoptrace_name ht_cuda_word(enum ht_cuda_word word)
{
    static const char *const texts[HT_WORDS] = {
        [HT_WORD_STREAM] = "stream",
        [HT_WORD_LAUNCH_DELAY] = "launch_delay_ns",
        [HT_WORD_CLOCK_ERROR] = "clock_error_ns",
        [HT_WORD_SENT] = "cuda_ipc_sent",
        [HT_WORD_RECEIVED] = "cuda_ipc_received",
        [HT_WORD_TO_STAGE] = "to_stage",
        [HT_WORD_FROM_STAGE] = "from_stage",
        [HT_WORD_CHUNK_ID] = "chunk_id",
        [HT_WORD_SIZE] = "size_bytes",
        [HT_WORD_QUEUE] = "queue_ns",
        [HT_WORD_OPEN] = "open_ns",
        [HT_WORD_GPU_WAIT] = "gpu_wait_ns",
        [HT_WORD_BACKLOG] = "backlog_ns",
        [HT_WORD_DEVICE] = "device",
        [HT_WORD_USED] = "gpu_used_mb",
        [HT_WORD_TOTAL] = "gpu_total_mb",
    };
    static _Atomic hoptrace_name names[HT_WORDS];

    if (!names[word])
        names[word] = hoptrace_intern(texts[word]);
    return names[word];
}

static struct hoptrace_cuda_slot *take_or_add(struct ht_cuda_context *context)
{
    struct hoptrace_cuda_slot *slot;

    pthread_mutex_lock(&mutex);
    slot = context->free_slots;
    if (slot) {
        context->free_slots = slot->next;
    } else if (context->slot_count < HT_GPU_SPANS_MAX && (slot = calloc(1, sizeof(*slot)))) {
        slot->context = context;
        slot->sibling = context->slots;
        context->slots = slot;
        context->slot_count++;
    }
    slots_in_use += slot != NULL;
    pthread_mutex_unlock(&mutex);
    return slot;
}

struct hoptrace_cuda_slot *ht_slot_take(struct ht_cuda_visit *visit)
{
    struct hoptrace_cuda_slot *slot = take_or_add(visit->context);

    if (!slot) {
        ht_emit_loss(HT_LOSS_GPU_POOL_FULL);
        return NULL;
    }
    slot->has_failed = false;
    if (slot->end)
        return slot;
    ht_cuda_relax(visit);
    if ((slot->start || visit->calls->event_create(&slot->start, 0) == 0) &&
        visit->calls->event_create(&slot->end, 0) == 0)
        return slot;
    ht_slot_give_back(slot);
    ht_emit_loss(HT_LOSS_GPU_ERROR);
    return NULL;
}

void ht_slot_give_back(struct hoptrace_cuda_slot *slot)
{
    pthread_mutex_lock(&mutex);
    slot->next = slot->context->free_slots;
    slot->context->free_slots = slot;
    slots_in_use--;
    pthread_mutex_unlock(&mutex);
}

struct hoptrace_cuda_slot *ht_slots_of(struct ht_cuda_context *context)
{
    struct hoptrace_cuda_slot *slots;

    pthread_mutex_lock(&mutex);
    slots = context->slots;
    pthread_mutex_unlock(&mutex);
    return slots;
}

bool ht_slots_are_in_use(void)
{
    bool are_in_use;

    pthread_mutex_lock(&mutex);
    are_in_use = slots_in_use;
    pthread_mutex_unlock(&mutex);
    return are_in_use;
}

static size_t text_bytes(const hoptrace_attr *attr)
{
    return attr->type == HOPTRACE_ATTR_TEXT && attr->value.text
               ? strnlen(attr->value.text, HT_METADATA_MAX_BYTES) + 1
               : 0;
}

static bool reserve(struct ht_kept_record *kept, size_t bytes)
{
    void *memory;

    if (bytes <= kept->capacity_bytes)
        return true;
    if (!(memory = malloc(bytes)))
        return false;
    free(kept->memory);
    kept->memory = memory;
    kept->capacity_bytes = bytes;
    return true;
}

static const char *keep_text(char **at, const char *text, size_t bytes)
{
    char *copy = memcpy(*at, text, bytes - 1);

    copy[bytes - 1] = '\0';
    *at += bytes;
    return copy;
}

void ht_kept_copy(struct ht_kept_record *kept, const struct hoptrace_record *record)
{
    size_t count = record->attrs ? record->n_attrs : 0;
    size_t packed_bytes = record->msgpack ? record->msgpack_bytes : 0;
    size_t request_bytes = record->request_id ? strlen(record->request_id) + 1 : 0;
    size_t bytes = (OWN_ATTRS_MAX + count) * sizeof(hoptrace_attr) + packed_bytes + request_bytes;
    hoptrace_attr *attrs;
    char *at;

    kept->record = (struct hoptrace_record){.size = sizeof(*record),
                                            .flags = record->flags & HOPTRACE_TRUNCATED,
                                            .stage = record->stage,
                                            .items = record->items};
    for (size_t i = 0; i < count; i++)
        bytes += text_bytes(&record->attrs[i]);
    if (!reserve(kept, bytes)) {
        kept->record.flags |= HOPTRACE_TRUNCATED;
        return;
    }
    attrs = (hoptrace_attr *)kept->memory + OWN_ATTRS_MAX;
    at = (char *)(attrs + count);
    for (size_t i = 0; i < count; i++) {
        attrs[i] = record->attrs[i];
        if ((bytes = text_bytes(&attrs[i])))
            attrs[i].value.text = keep_text(&at, attrs[i].value.text, bytes);
    }
    kept->record.attrs = attrs;
    kept->record.n_attrs = count;
    if (request_bytes)
        kept->record.request_id = keep_text(&at, record->request_id, request_bytes);
    if (packed_bytes)
        kept->record.msgpack = memcpy(at, record->msgpack, packed_bytes);
    kept->record.msgpack_bytes = packed_bytes;
}

void ht_kept_prepend(struct ht_kept_record *kept, const hoptrace_attr *attrs, size_t count)
{
    if (!kept->record.attrs)
        return;
    kept->record.attrs =
        memcpy((hoptrace_attr *)kept->record.attrs - count, attrs, count * sizeof(*attrs));
    kept->record.n_attrs += count;
}
