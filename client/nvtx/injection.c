/* The library that NVTX loads through NVTX_INJECTION64_PATH: ranges become spans, marks marks. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/nvtx/interface.h"
#include "client/nvtx/words.h"

#define ASCII(text)                                                          \
    (&(struct ht_nvtx_attributes){.size = sizeof(struct ht_nvtx_attributes), \
                                  .message_type = HT_NVTX_MESSAGE_ASCII,     \
                                  .message = (text)})
#define WIDE(text) ASCII(narrowed(text, &(struct narrow_text){{0}}))

struct pushed {
    hoptrace_span span;
    const struct word *domain;
    int level; /* within its domain */
};

/* One stack serves all domains, whose ranges may overlap. */
static _Thread_local struct local {
    struct pushed *stack;
    size_t depth, capacity;
    size_t unstacked; /* pushes that found no memory */
    uint32_t tid;
} local;

static struct {
    hoptrace_name domain, category, payload, thread, message;
} keys;

static pthread_key_t stack_owner;
static const char threads; /* owns the names of thread ids */

static hoptrace_attr word_attr(hoptrace_name key, const struct word *word)
{
    return word->is_exact ? hoptrace_symbol(key, word->name) : hoptrace_text(key, word->text);
}

static size_t add_payload(const struct ht_nvtx_attributes *given, hoptrace_attr *attr)
{
    switch (given->payload_type) {
    case HT_NVTX_PAYLOAD_UINT64: /* past the range of an attribute, it is left to MessagePack */
    case HT_NVTX_PAYLOAD_INT64:
        *attr = hoptrace_int(keys.payload, given->payload.int64);
        return given->payload_type == HT_NVTX_PAYLOAD_INT64 || given->payload.int64 >= 0;
    case HT_NVTX_PAYLOAD_UINT32:
        *attr = hoptrace_int(keys.payload, given->payload.uint32);
        return 1;
    case HT_NVTX_PAYLOAD_INT32:
        *attr = hoptrace_int(keys.payload, given->payload.int32);
        return 1;
    case HT_NVTX_PAYLOAD_DOUBLE:
        *attr = hoptrace_double(keys.payload, given->payload.real);
        return 1;
    case HT_NVTX_PAYLOAD_FLOAT:
        *attr = hoptrace_double(keys.payload, given->payload.single);
        return 1;
    default:
        return 0;
    }
}

static size_t describe(const struct word *domain, const struct ht_nvtx_attributes *given,
                       hoptrace_attr *attrs)
{
    const struct word *category = given->category ? word_assigned(domain, given->category) : NULL;
    const struct word *thread;
    size_t count = 0;

    if (!local.tid)
        local.tid = (uint32_t)syscall(SYS_gettid);
    if (domain)
        attrs[count++] = word_attr(keys.domain, domain);
    if (given->category)
        attrs[count++] = category ? word_attr(keys.category, category)
                                  : hoptrace_int(keys.category, given->category);
    if ((thread = word_assigned(&threads, local.tid)))
        attrs[count++] = word_attr(keys.thread, thread);
    return count + add_payload(given, &attrs[count]);
}

static struct word message_of(const struct ht_nvtx_attributes *given, struct narrow_text *narrow)
{
    if (given->message && given->message_type == HT_NVTX_MESSAGE_REGISTERED)
        return *(const struct word *)given->message;
    if (given->message && given->message_type == HT_NVTX_MESSAGE_ASCII)
        return word_for(given->message);
    if (given->message && given->message_type == HT_NVTX_MESSAGE_WIDE)
        return word_for(narrowed(given->message, narrow));
    return (struct word){0, true, ""};
}

static hoptrace_span record(enum hoptrace_kind kind, uint32_t flags, const struct word *domain,
                            const struct ht_nvtx_attributes *given)
{
    static const struct ht_nvtx_attributes none;
    unsigned char packed[] = "\x81\xa7payload\xcf--------"; /* {"payload": a uint64} */
    hoptrace_attr attrs[5];
    hoptrace_span span = {0};
    struct hoptrace_record made = {sizeof(made), kind, flags, .attrs = attrs, .span = &span};
    struct narrow_text narrow;
    struct word message;

    if (!hoptrace_enabled())
        return span;
    given = given && given->size >= sizeof(*given) ? given : &none;
    message = message_of(given, &narrow);
    made.name = message.name;
    made.n_attrs = describe(domain, given, attrs);
    if (!message.is_exact)
        attrs[made.n_attrs++] = hoptrace_text(keys.message, message.text);
    if (given->payload_type == HT_NVTX_PAYLOAD_UINT64 && given->payload.int64 < 0) {
        made.msgpack = packed;
        made.msgpack_bytes = sizeof(packed) - 1;
        memcpy(packed + made.msgpack_bytes - 8, &(uint64_t){htobe64(given->payload.uint64)}, 8);
    }
    hoptrace_emit(&made);
    return span;
}

static void mark_in(const struct word *domain, const struct ht_nvtx_attributes *given)
{
    record(HOPTRACE_MARK, 0, domain, given);
}

/* Such a range belongs to no thread, so it is nobody's parent or child. */
static uint64_t start_in(const struct word *domain, const struct ht_nvtx_attributes *given)
{
    return record(HOPTRACE_BEGIN, HOPTRACE_HAS_PARENT, domain, given).id;
}

static void end_in(const struct word *domain, uint64_t id)
{
    (void)domain;
    hoptrace_end((hoptrace_span){id, NULL}, HOPTRACE_NO_ITEMS, NULL, 0);
}

static struct pushed *innermost(const struct word *domain)
{
    for (size_t i = local.depth; i-- > 0;) {
        if (local.stack[i].domain == domain)
            return &local.stack[i];
    }
    return NULL;
}

static bool grow_stack(void)
{
    size_t capacity = 2 * local.capacity + 16;
    struct pushed *stack = realloc(local.stack, capacity * sizeof(*stack));

    if (!stack)
        return false;
    local.stack = stack;
    local.capacity = capacity;
    pthread_setspecific(stack_owner, stack);
    return true;
}

static void free_stack(void *stack)
{
    free(stack);
    local = (struct local){0};
}

/* Pushes are followed while recording is off too, so that each pop finds its own. */
static int push_in(const struct word *domain, const struct ht_nvtx_attributes *given)
{
    const struct pushed *outer = innermost(domain);
    int level = outer ? outer->level + 1 : 0;

    if (local.unstacked || (local.depth == local.capacity && !grow_stack())) {
        local.unstacked++;
        hoptrace_emit(
            &(struct hoptrace_record){sizeof(struct hoptrace_record), .kind = HOPTRACE_REJECTED});
        return -1;
    }
    local.stack[local.depth++] =
        (struct pushed){record(HOPTRACE_BEGIN, 0, domain, given), domain, level};
    return level;
}

static int pop_in(const struct word *domain)
{
    struct pushed *pushed = local.unstacked ? NULL : innermost(domain);
    int level;

    local.unstacked -= local.unstacked > 0;
    if (!pushed)
        return -1;
    hoptrace_end(pushed->span, HOPTRACE_NO_ITEMS, NULL, 0);
    level = pushed->level;
    memmove(pushed, pushed + 1, (size_t)(local.stack + --local.depth - pushed) * sizeof(*pushed));
    return level;
}

static void mark_ex(const struct ht_nvtx_attributes *given)
{
    mark_in(NULL, given);
}

static void mark_ascii(const char *text)
{
    mark_in(NULL, ASCII(text));
}

static void mark_wide(const wchar_t *text)
{
    mark_in(NULL, WIDE(text));
}

static uint64_t start_ex(const struct ht_nvtx_attributes *given)
{
    return start_in(NULL, given);
}

static uint64_t start_ascii(const char *text)
{
    return start_in(NULL, ASCII(text));
}

static uint64_t start_wide(const wchar_t *text)
{
    return start_in(NULL, WIDE(text));
}

static void end_range(uint64_t id)
{
    end_in(NULL, id);
}

static int push_ex(const struct ht_nvtx_attributes *given)
{
    return push_in(NULL, given);
}

static int push_ascii(const char *text)
{
    return push_in(NULL, ASCII(text));
}

static int push_wide(const wchar_t *text)
{
    return push_in(NULL, WIDE(text));
}

static int pop_range(void)
{
    return pop_in(NULL);
}

static void name_category_ascii_in(const void *domain, uint32_t number, const char *text)
{
    word_assign(domain, number, text);
}

static void name_category_wide_in(const void *domain, uint32_t number, const wchar_t *text)
{
    struct narrow_text narrow;

    word_assign(domain, number, narrowed(text, &narrow));
}

static void name_category_ascii(uint32_t number, const char *text)
{
    word_assign(NULL, number, text);
}

static void name_category_wide(uint32_t number, const wchar_t *text)
{
    name_category_wide_in(NULL, number, text);
}

static void name_thread_ascii(uint32_t tid, const char *text)
{
    word_assign(&threads, tid, text);
}

static void name_thread_wide(uint32_t tid, const wchar_t *text)
{
    name_category_wide_in(&threads, tid, text);
}

static const struct word *create_domain_ascii(const char *text)
{
    return word_kept(text ? text : "");
}

static const struct word *create_domain_wide(const wchar_t *text)
{
    struct narrow_text narrow;

    return word_kept(narrowed(text, &narrow));
}

static const struct word *register_ascii(const struct word *domain, const char *text)
{
    (void)domain;
    return create_domain_ascii(text);
}

static const struct word *register_wide(const struct word *domain, const wchar_t *text)
{
    (void)domain;
    return create_domain_wide(text);
}

static void forget_tid(void)
{
    local.tid = 0;
}

__attribute__((constructor)) static void start(void)
{
    keys.domain = hoptrace_intern("domain");
    keys.category = hoptrace_intern("category");
    keys.payload = hoptrace_intern("payload");
    keys.thread = hoptrace_intern("thread");
    keys.message = hoptrace_intern("message");
    pthread_key_create(&stack_owner, free_stack);
    pthread_atfork(NULL, NULL, forget_tid);
}

HOPTRACE_API int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t id));

/* NVTX is all in its headers, so each library that uses it calls this for a table of its own. */
int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t id))
{
    static const struct {
        unsigned module, index;
        ht_nvtx_function function;
    } functions[] = {
#define ROW(module, index, theirs, ours) {HT_NVTX_MODULE_##module, index, (ht_nvtx_function)(ours)},
        HT_NVTX_FUNCTIONS(ROW)};
    const struct ht_nvtx_callbacks *callbacks = export_table(HT_NVTX_TABLE_CALLBACKS);

    if (!callbacks || callbacks->size < sizeof(*callbacks))
        return 0;
    for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++) {
        ht_nvtx_function **table = NULL;
        unsigned count = 0;

        if (callbacks->module_table(functions[i].module, &table, &count) &&
            functions[i].index < count && table[functions[i].index])
            *table[functions[i].index] = functions[i].function;
    }
    return 1;
}
