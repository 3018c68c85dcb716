/* Polls the queue of ended slots, from a thread of its own or from a flush. */
#include "client/cuda/resolver.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "proto/clock.h"

#define TICK_MIN_NS HT_MS
#define TICK_MAX_NS (8 * HT_MS)
#define FLUSH_TICK_NS (100 * HT_US)
#define LINGER_NS HT_SECOND /* so that steady work never has to wake the thread */
#define OPEN_SCAN_NS HT_SECOND
#define EXIT_PATIENCE_NS (5 * HT_SECOND)

enum {
    BUSY_STREAMS_MAX = 64
};

struct queue {
    struct hoptrace_cuda_slot *first, **end;
};

/* What recording threads touch. The lock is never held across a call into CUDA. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t bell;
    struct queue queue;
    uint64_t turns;
    bool has_thread, has_exit_handler;
    _Atomic bool is_awake, is_closed;
} inbox = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .queue.end = &inbox.queue.first};

/* Whoever holds this lock is the resolver. */
static struct {
    pthread_mutex_t mutex;
    struct queue queue;
    int64_t open_scan_ns;
} resolver = {PTHREAD_MUTEX_INITIALIZER, .queue.end = &resolver.queue.first};

struct pass {
    struct ht_cuda_visit visit;
    /* A stream works in order, so after one slot that is not ready its others need no query. */
    const struct hoptrace_cuda_slot *busy[BUSY_STREAMS_MAX];
    size_t busy_count;
};

static int visit_context(struct ht_cuda_visit *visit, struct ht_cuda_context *context)
{
    int error;

    if (visit->context == context)
        return 0;
    ht_cuda_leave(visit);
    if (!(error = ht_cuda_enter(visit, context)))
        ht_cuda_relax(visit);
    return error;
}

static int query(const struct ht_cuda_visit *visit, struct CUevent_st *event)
{
    unsigned result = visit->calls->event_query(event);

    return result == HT_CUDA_NOT_READY ? -EAGAIN : result ? -EIO : 0;
}

static int place_start(const struct ht_cuda_visit *visit, struct hoptrace_cuda_slot *slot)
{
    int error;

    if (slot->placement.time_ns)
        return 0;
    error = ht_anchors_place(&slot->context->anchors, visit->calls, slot->start, &slot->placement);
    if (!error && slot->placement.time_ns < slot->launch_ns)
        slot->placement.time_ns = slot->launch_ns;
    return error;
}

static bool is_behind_busy_slot(const struct pass *pass, const struct hoptrace_cuda_slot *slot)
{
    for (size_t i = 0; i < pass->busy_count; i++) {
        const struct hoptrace_cuda_slot *busy = pass->busy[i];

        if (busy->stream == slot->stream && busy->stream_owner == slot->stream_owner &&
            busy->context == slot->context)
            return true;
    }
    return false;
}

static int measure(struct pass *pass, struct hoptrace_cuda_slot *slot, int64_t *duration_ns)
{
    const struct ht_cuda_visit *visit = &pass->visit;
    int error = slot->has_failed ? -EIO : visit_context(&pass->visit, slot->context);
    float ms;

    if (error || (error = query(visit, slot->end)) || (error = place_start(visit, slot)))
        return error;
    if (visit->calls->event_elapsed(&ms, slot->start, slot->end))
        return -EIO;
    *duration_ns = ms > 0 ? (int64_t)((double)ms * HT_MS + 0.5) : 0;
    return 0;
}

static void retire(struct hoptrace_cuda_slot *slot, int64_t duration_ns)
{
    slot->finish(slot, duration_ns);
    slot->placement = (struct ht_placement){0};
    ht_slot_give_back(slot);
}

static void take_inbox(void)
{
    pthread_mutex_lock(&inbox.mutex);
    if (inbox.queue.first) {
        *resolver.queue.end = inbox.queue.first;
        resolver.queue.end = inbox.queue.end;
        inbox.queue = (struct queue){NULL, &inbox.queue.first};
    }
    pthread_mutex_unlock(&inbox.mutex);
}

/* Returns whether any slot was finished. A new stream may get the handle of one that was destroyed
 * while busy, so now and then a pass is thorough and asks about every slot. */
static bool resolve(bool is_thorough)
{
    struct hoptrace_cuda_slot **link = &resolver.queue.first;
    struct pass pass = {0};
    bool has_finished = false;

    take_inbox();
    while (*link) {
        struct hoptrace_cuda_slot *slot = *link;
        int64_t duration_ns = HOPTRACE_NEVER_TIMED;

        if (is_behind_busy_slot(&pass, slot)) {
            link = &slot->next;
        } else if (measure(&pass, slot, &duration_ns) == -EAGAIN) {
            if (!is_thorough && pass.busy_count < BUSY_STREAMS_MAX)
                pass.busy[pass.busy_count++] = slot;
            link = &slot->next;
        } else {
            *link = slot->next;
            retire(slot, duration_ns);
            has_finished = true;
        }
    }
    resolver.queue.end = link;
    ht_cuda_leave(&pass.visit);
    return has_finished;
}

static void place_if_started(struct ht_cuda_visit *visit, struct hoptrace_cuda_slot *slot)
{
    if (!slot->placement.time_ns && visit_context(visit, slot->context) == 0 &&
        query(visit, slot->start) == 0)
        place_start(visit, slot);
}

/* A long span's start is placed while an anchor is near it. */
static void place_long_spans(void)
{
    HT_CUDA_VISIT(visit);

    for (struct ht_cuda_context *context = ht_cuda_contexts(); context; context = context->next) {
        for (struct hoptrace_cuda_slot *slot = ht_slots_of(context); slot; slot = slot->sibling) {
            if (atomic_load_explicit(&slot->open_id, memory_order_acquire))
                place_if_started(&visit, slot);
        }
    }
    for (struct hoptrace_cuda_slot *slot = resolver.queue.first; slot; slot = slot->next) {
        if (!slot->has_failed)
            place_if_started(&visit, slot);
    }
}

static bool tick(int64_t now_ns)
{
    bool has_finished = false;
    bool is_thorough;

    pthread_mutex_lock(&resolver.mutex);
    is_thorough = now_ns >= resolver.open_scan_ns;
    if (!inbox.is_closed)
        has_finished = resolve(is_thorough);
    if (!inbox.is_closed && is_thorough) {
        place_long_spans();
        resolver.open_scan_ns = now_ns + OPEN_SCAN_NS;
    }
    pthread_mutex_unlock(&resolver.mutex);
    return has_finished;
}

/* A thread that took its slot before the test below is seen by it; a later one sees the flag. */
static void sleep_unless_needed(void)
{
    pthread_mutex_lock(&inbox.mutex);
    inbox.is_awake = false;
    if (ht_slots_are_in_use())
        inbox.is_awake = true;
    while (!inbox.is_awake)
        pthread_cond_wait(&inbox.bell, &inbox.mutex);
    pthread_mutex_unlock(&inbox.mutex);
}

static void *run(void *unused)
{
    int64_t busy_ns = ht_clock_ns(CLOCK_MONOTONIC);
    int64_t tick_ns = TICK_MIN_NS;

    pthread_setname_np(pthread_self(), "hoptrace-cuda");
    while (!inbox.is_closed) {
        int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC);

        if (tick(now_ns)) {
            busy_ns = now_ns;
            tick_ns = TICK_MIN_NS;
        } else if (now_ns - busy_ns > LINGER_NS) {
            sleep_unless_needed();
            busy_ns = ht_clock_ns(CLOCK_MONOTONIC);
        } else if (tick_ns < TICK_MAX_NS) {
            tick_ns *= 2;
        }
        ht_clock_sleep(tick_ns);
    }
    return unused;
}

/* Registered after CUDA's own handlers, so it runs before them. A span whose kernel hangs is left
 * open, and reported as unfinished. */
static void close_at_exit(void)
{
    if (ht_cuda_is_inherited())
        return;
    hoptrace_cuda_flush(hoptrace_enabled() ? EXIT_PATIENCE_NS : 0);
    pthread_mutex_lock(&resolver.mutex);
    inbox.is_closed = true;
    pthread_mutex_unlock(&resolver.mutex);
}

static bool start_thread(void)
{
    sigset_t all, old;
    pthread_t thread;
    int error;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    error = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (!error)
        pthread_detach(thread);
    return !error;
}

bool ht_resolver_wake(void)
{
    if (!inbox.is_awake) {
        pthread_mutex_lock(&inbox.mutex);
        inbox.has_exit_handler = inbox.has_exit_handler || atexit(close_at_exit) == 0;
        inbox.has_thread = inbox.has_thread || start_thread();
        inbox.is_awake = inbox.has_thread;
        pthread_cond_signal(&inbox.bell);
        pthread_mutex_unlock(&inbox.mutex);
    }
    return !inbox.is_closed;
}

void ht_resolver_submit(struct hoptrace_cuda_slot *slot)
{
    slot->next = NULL;
    pthread_mutex_lock(&inbox.mutex);
    slot->turn = ++inbox.turns;
    *inbox.queue.end = slot;
    inbox.queue.end = &slot->next;
    pthread_mutex_unlock(&inbox.mutex);
}

static size_t resolve_up_to(uint64_t turn, bool is_thorough)
{
    size_t waiting = 0;

    pthread_mutex_lock(&resolver.mutex);
    if (!inbox.is_closed)
        resolve(is_thorough);
    for (struct hoptrace_cuda_slot *slot = resolver.queue.first; slot && slot->turn <= turn;
         slot = slot->next)
        waiting++;
    pthread_mutex_unlock(&resolver.mutex);
    return waiting;
}

size_t hoptrace_cuda_flush(int64_t timeout_ns)
{
    HT_KEEP_ERRNO;
    int64_t began_ns = ht_clock_ns(CLOCK_MONOTONIC);
    uint64_t turn;

    if (ht_cuda_is_inherited() || !ht_cuda_contexts())
        return 0;
    pthread_mutex_lock(&inbox.mutex);
    turn = inbox.turns;
    pthread_mutex_unlock(&inbox.mutex);
    while (resolve_up_to(turn, false)) {
        if (inbox.is_closed ||
            (timeout_ns >= 0 && ht_clock_ns(CLOCK_MONOTONIC) - began_ns >= timeout_ns))
            return resolve_up_to(turn, true);
        ht_clock_sleep(FLUSH_TICK_NS);
    }
    return 0;
}

static bool has_events(struct ht_cuda_context *context)
{
    const struct hoptrace_cuda_slot *slot = ht_slots_of(context);

    while (slot && !slot->start)
        slot = slot->sibling;
    return slot;
}

static void release_context(struct ht_cuda_context *context)
{
    HT_CUDA_VISIT(visit);
    bool is_alive = visit_context(&visit, context) == 0;

    for (struct hoptrace_cuda_slot *slot = ht_slots_of(context); slot; slot = slot->sibling) {
        if (atomic_exchange(&slot->open_id, 0))
            retire(slot, HOPTRACE_NEVER_TIMED);
        if (is_alive && slot->start)
            visit.calls->event_destroy(slot->start);
        if (is_alive && slot->end)
            visit.calls->event_destroy(slot->end);
        slot->start = slot->end = NULL;
    }
    if (is_alive)
        ht_anchors_destroy(&context->anchors, visit.calls);
}

void ht_resolver_release(void)
{
    hoptrace_cuda_flush(EXIT_PATIENCE_NS);
    pthread_mutex_lock(&resolver.mutex);
    take_inbox();
    while (resolver.queue.first) {
        struct hoptrace_cuda_slot *slot = resolver.queue.first;

        resolver.queue.first = slot->next;
        retire(slot, HOPTRACE_NEVER_TIMED);
    }
    resolver.queue.end = &resolver.queue.first;
    /* One that was released before may since have been destroyed, and its handle with it. */
    for (struct ht_cuda_context *context = ht_cuda_contexts(); context; context = context->next) {
        if (has_events(context))
            release_context(context);
    }
    pthread_mutex_unlock(&resolver.mutex);
}
