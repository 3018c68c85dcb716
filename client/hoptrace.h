/* libhoptrace: records marks, spans, gauges and hops into shared memory.
 *
 * There is no init call. Recording is on while a collector serves the channel named by
 * HOPTRACE_CHANNEL, and otherwise a call costs a load and a branch. Every function may be called
 * from any thread and after fork, leaves errno alone, and copies what it is given. */
#ifndef HOPTRACE_H
#define HOPTRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HOPTRACE_API __attribute__((visibility("default")))

/* As chunk_id: the hop carries the whole payload, not one chunk of a stream. */
#define HOPTRACE_NO_CHUNK INT64_MIN
/* As items: the span does not say how much it processed. */
#define HOPTRACE_NO_ITEMS INT64_MIN
/* As the duration_ns of HOPTRACE_MEASURED: the span's length will never be known. */
#define HOPTRACE_NEVER_TIMED INT64_MIN

/* From hoptrace_intern; valid in this process and those it forks. 0 is no name. */
typedef uint32_t hoptrace_name;

/* An open span. Pass it by value; all zeros is a span that was not recorded. */
typedef struct hoptrace_span {
    uint64_t id;
    uint64_t *place;
} hoptrace_span;

enum hoptrace_attr_type {
    HOPTRACE_ATTR_INT = 1,
    HOPTRACE_ATTR_DOUBLE,
    HOPTRACE_ATTR_TEXT,
    HOPTRACE_ATTR_SYMBOL,
};

/* One key of an event's metadata. Make it with hoptrace_int and its siblings. */
typedef struct hoptrace_attr {
    hoptrace_name key;
    uint32_t type;
    union {
        int64_t integer;
        double real;
        const char *text;
        hoptrace_name symbol;
    } value;
} hoptrace_attr;

HOPTRACE_API bool hoptrace_enabled(void);

/* Moves the process to another channel, or with NULL to none. Returns 0 or -errno: -EINVAL for a
 * bad name, -EACCES for another user's channel, -EPROTO for one of another hoptrace version.
 * Another thread's call that overlaps this one may find recording off. */
HOPTRACE_API int hoptrace_attach(const char *channel);

/* The same text always gives the same name. It takes a lock, so keep the result. Works while off;
 * not for signal handlers. */
HOPTRACE_API hoptrace_name hoptrace_intern(const char *text);

/* A thread's stage overrides the process's. NULL clears either. */
HOPTRACE_API void hoptrace_set_stage(const char *stage);
HOPTRACE_API void hoptrace_set_thread_stage(const char *stage);

/* Labels describe the whole process; a key's last value counts. */
HOPTRACE_API void hoptrace_set_label(const char *key, const char *value);
/* Takes the form of HOPTRACE_LABELS, "replica=0,model=tts", where numbers keep their type. */
HOPTRACE_API void hoptrace_set_labels(const char *list);

/* Call it before _exit, or reports will say that the process died. exit() needs no such call. */
HOPTRACE_API void hoptrace_exiting(void);

HOPTRACE_API hoptrace_attr hoptrace_int(hoptrace_name key, int64_t value);
HOPTRACE_API hoptrace_attr hoptrace_double(hoptrace_name key, double value);
HOPTRACE_API hoptrace_attr hoptrace_text(hoptrace_name key, const char *value);
HOPTRACE_API hoptrace_attr hoptrace_symbol(hoptrace_name key, hoptrace_name value);

/* In the recording calls, request_id and attrs may be NULL. */
HOPTRACE_API void hoptrace_mark(hoptrace_name name, const char *request_id,
                                const hoptrace_attr *attrs, size_t n_attrs);

/* The parent is the newest span that this thread began and nobody has ended. */
HOPTRACE_API hoptrace_span hoptrace_begin(hoptrace_name name, const char *request_id);

/* Any thread may end a span, once. A forked child's end of its parent's span is ignored. */
HOPTRACE_API void hoptrace_end(hoptrace_span span, int64_t items, const hoptrace_attr *attrs,
                               size_t n_attrs);
HOPTRACE_API void hoptrace_gauge(hoptrace_name name, double value, const hoptrace_attr *attrs,
                                 size_t n_attrs);
HOPTRACE_API void hoptrace_sent(hoptrace_name to_stage, const char *request_id, int64_t chunk_id,
                                const hoptrace_attr *attrs, size_t n_attrs);
HOPTRACE_API void hoptrace_received(hoptrace_name from_stage, const char *request_id,
                                    int64_t chunk_id, const hoptrace_attr *attrs, size_t n_attrs);

enum hoptrace_kind {
    HOPTRACE_REJECTED, /* records nothing, and counts a call that a binding could not convert */
    HOPTRACE_MARK,
    HOPTRACE_SENT,
    HOPTRACE_RECEIVED,
    HOPTRACE_GAUGE,
    HOPTRACE_BEGIN,
    HOPTRACE_END,
    HOPTRACE_SPAN, /* a finished span; without HOPTRACE_HAS_TIME it ends now */
    /* Ends a span that another clock timed, such as a device's: timestamp_ns replaces its start,
     * and duration_ns is its length. HOPTRACE_NEVER_TIMED removes it, and counts it as lost. */
    HOPTRACE_MEASURED,
};

enum hoptrace_flag {
    HOPTRACE_HAS_TIME = 1,   /* use timestamp_ns, exactly, instead of the present */
    HOPTRACE_HAS_PARENT = 2, /* use parent, and keep the span out of this thread's nesting */
    HOPTRACE_TRUNCATED = 4,  /* the caller cut the metadata; mark it so */
    HOPTRACE_MONOTONIC = 8,  /* with HOPTRACE_HAS_TIME: timestamp_ns is from CLOCK_MONOTONIC */
};

/* Set size to sizeof(struct hoptrace_record) and leave unused fields 0. Later versions append. */
struct hoptrace_record {
    size_t size;
    uint32_t kind;
    uint32_t flags;
    hoptrace_name name;  /* of a hop: the other stage */
    hoptrace_name stage; /* 0: the thread's or the process's */
    int64_t timestamp_ns;
    const char *request_id;
    const hoptrace_attr *attrs;
    size_t n_attrs;
    const void *msgpack; /* a MessagePack map, added to the metadata */
    size_t msgpack_bytes;

    int64_t chunk_id; /* SENT, RECEIVED */
    double value;     /* GAUGE */

    hoptrace_span *span;            /* BEGIN and SPAN write it, unless NULL; ends read it */
    hoptrace_span parent;           /* BEGIN, SPAN */
    int64_t duration_ns;            /* SPAN, MEASURED */
    int64_t items;                  /* END, SPAN, MEASURED */
    const char *const *request_ids; /* BEGIN, SPAN: the members of a batch */
    size_t n_request_ids;
    hoptrace_name device; /* BEGIN, SPAN */
    uint32_t reserved;
};

HOPTRACE_API void hoptrace_emit(const struct hoptrace_record *record);

/* The rest puts the test for "off" into the caller. Each name is still a real function. */

HOPTRACE_API extern const uint32_t *hoptrace_gate;

static inline bool hoptrace_inline_enabled(void)
{
    return __atomic_load_n(__atomic_load_n(&hoptrace_gate, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
}

#define HOPTRACE_INLINE_ATTR(name, value_type, attr_type, member)                           \
    static inline hoptrace_attr hoptrace_inline_##name(hoptrace_name key, value_type value) \
    {                                                                                       \
        hoptrace_attr attr = {key, attr_type, {0}};                                         \
        attr.value.member = value;                                                          \
        return attr;                                                                        \
    }
HOPTRACE_INLINE_ATTR(int, int64_t, HOPTRACE_ATTR_INT, integer)
HOPTRACE_INLINE_ATTR(double, double, HOPTRACE_ATTR_DOUBLE, real)
HOPTRACE_INLINE_ATTR(text, const char *, HOPTRACE_ATTR_TEXT, text)
HOPTRACE_INLINE_ATTR(symbol, hoptrace_name, HOPTRACE_ATTR_SYMBOL, symbol)
#undef HOPTRACE_INLINE_ATTR

static inline void hoptrace_inline_mark(hoptrace_name name, const char *request_id,
                                        const hoptrace_attr *attrs, size_t n_attrs)
{
    if (hoptrace_inline_enabled())
        hoptrace_mark(name, request_id, attrs, n_attrs);
}

static inline hoptrace_span hoptrace_inline_begin(hoptrace_name name, const char *request_id)
{
    hoptrace_span none = {0, NULL};

    return hoptrace_inline_enabled() ? hoptrace_begin(name, request_id) : none;
}

static inline void hoptrace_inline_end(hoptrace_span span, int64_t items,
                                       const hoptrace_attr *attrs, size_t n_attrs)
{
    if (span.id)
        hoptrace_end(span, items, attrs, n_attrs);
}

static inline void hoptrace_inline_gauge(hoptrace_name name, double value,
                                         const hoptrace_attr *attrs, size_t n_attrs)
{
    if (hoptrace_inline_enabled())
        hoptrace_gauge(name, value, attrs, n_attrs);
}

static inline void hoptrace_inline_sent(hoptrace_name to_stage, const char *request_id,
                                        int64_t chunk_id, const hoptrace_attr *attrs,
                                        size_t n_attrs)
{
    if (hoptrace_inline_enabled())
        hoptrace_sent(to_stage, request_id, chunk_id, attrs, n_attrs);
}

static inline void hoptrace_inline_received(hoptrace_name from_stage, const char *request_id,
                                            int64_t chunk_id, const hoptrace_attr *attrs,
                                            size_t n_attrs)
{
    if (hoptrace_inline_enabled())
        hoptrace_received(from_stage, request_id, chunk_id, attrs, n_attrs);
}

#ifndef HOPTRACE_NO_INLINE
#define hoptrace_enabled() hoptrace_inline_enabled()
#define hoptrace_int(...) hoptrace_inline_int(__VA_ARGS__)
#define hoptrace_double(...) hoptrace_inline_double(__VA_ARGS__)
#define hoptrace_text(...) hoptrace_inline_text(__VA_ARGS__)
#define hoptrace_symbol(...) hoptrace_inline_symbol(__VA_ARGS__)
#define hoptrace_mark(...) hoptrace_inline_mark(__VA_ARGS__)
#define hoptrace_begin(...) hoptrace_inline_begin(__VA_ARGS__)
#define hoptrace_end(...) hoptrace_inline_end(__VA_ARGS__)
#define hoptrace_gauge(...) hoptrace_inline_gauge(__VA_ARGS__)
#define hoptrace_sent(...) hoptrace_inline_sent(__VA_ARGS__)
#define hoptrace_received(...) hoptrace_inline_received(__VA_ARGS__)
#endif

#ifdef __cplusplus
}
#endif

#endif
