/* The rules are SGLang's, with null where it would divide by zero. */
#include "tools/metrics/pools.h"

#include <math.h>
#include <stdio.h>

#include "storage/json.h"

enum {
    POOLS_MAX = 64
};

/* In a mark, these stand before its process's labels. */
static const struct label rank_fields[] = {
    {"replica_id", TRAIT_REPLICA}, {"rank", TRAIT_RANK},       {"tp_rank", TRAIT_TP_RANK},
    {"pp_rank", TRAIT_PP_RANK},    {"dp_rank", TRAIT_DP_RANK},
};

struct pool_mark {
    struct facet facet;
    uint32_t name;
    struct pool pool;
    double sessions, session_requests;
    bool says_hisparse;
};

static void read_member(struct pool_mark *mark, struct observer *observer, struct text key,
                        struct text value)
{
    struct pool_figures *given = &mark->pool.given;
    /* An allocator that releases too much makes the last two negative. */
    const struct {
        const char *name;
        double *number;
        double least;
    } numbers[] = {
        {"capacity", &given->capacity, 0},
        {"available", &given->available, 0},
        {"evictable", &given->evictable, 0},
        {"held", &given->held, 0},
        {"streaming_sessions", &mark->sessions, 0},
        {"session_requests", &mark->session_requests, 0},
        {"used", &given->used, -INFINITY},
        {"usage", &given->usage, -INFINITY},
    };

    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (text_equals(key, text_of(numbers[i].name)))
            *numbers[i].number = observer_number(observer, key, value, numbers[i].least);
    }
    for (size_t i = 0; i < COUNT_OF(rank_fields); i++) {
        if (text_equals(key, text_of(rank_fields[i].name)) && !text_equals(value, TEXT("null")))
            mark->facet.traits[rank_fields[i].trait] = observer_json(observer, value);
    }
    if (text_equals(key, TEXT("pool")))
        mark->name = observer_json(observer, value);
    else if (text_equals(key, TEXT("int8_checkpoints")))
        mark->pool.has_int8_checkpoints =
            text_equals(value, TEXT("true")) || json_as_number(value) > 0;
    else if (text_equals(key, TEXT("hisparse")))
        mark->says_hisparse = text_equals(value, TEXT("true")) || json_as_number(value) > 0;
}

static struct pool_mark read_mark(struct observer *observer, const struct entry *entry)
{
    struct pool_mark mark = {.pool = {.given = {NAN, NAN, NAN, NAN, NAN, NAN}, .is_fresh = true},
                             .sessions = NAN,
                             .session_requests = NAN};
    struct text rest = entry->metadata;
    int64_t wrong_values = observer->wrong_values;
    struct text key, value;

    memcpy(mark.facet.traits, observer_labels(observer, entry->process), sizeof(mark.facet.traits));
    mark.facet.traits[TRAIT_STAGE] = observer_word(observer, entry->stage);
    while (json_next_member(&rest, &key, &value))
        read_member(&mark, observer, key, value);
    /* An evictable size that is left out means none, but one that is wrong leaves the rest unknown.
     */
    if (observer->wrong_values > wrong_values && isnan(mark.pool.given.evictable) &&
        json_as_text(json_member(entry->metadata, TEXT("evictable")), &observer->scratch).at)
        mark.pool.given.available = NAN;
    if (mark.name)
        return mark;
    value = json_as_text(json_member(entry->metadata, TEXT("error")), &observer->scratch);
    if (value.at && !observer->first_error.count)
        buffer_add(&observer->first_error, value);
    else if (!value.at)
        observer_note_wrong(observer, TEXT("pool"), TEXT("null"));
    return mark;
}

static struct scheduler *find_scheduler(struct schedulers *schedulers,
                                        const struct observer *observer, const struct facet *facet,
                                        uint32_t process)
{
    CLEANUP(buffer_free) struct buffer key = {0};
    uint64_t tag = schedulers->limit ? 0 : process;
    struct scheduler *scheduler;
    uint32_t number;

    for (size_t i = 0; i < TRAITS; i++) {
        buffer_add(&key, observer_text(observer, facet->traits[i]));
        buffer_add_byte(&key, '\0');
    }
    if ((number = dictionary_find(&schedulers->numbers, tag, buffer_text(&key))))
        return &schedulers->list.at[number - 1];
    if (schedulers->limit && schedulers->list.count == schedulers->limit)
        return NULL;
    dictionary_add(&schedulers->numbers, tag, buffer_text(&key));
    scheduler = array_push(&schedulers->list);
    *scheduler = (struct scheduler){.process = process};
    for (size_t i = 0; i < TRAITS; i++)
        scheduler->traits[i] = text_copy(observer_text(observer, facet->traits[i]));
    return scheduler;
}

static void end_snapshot(const struct schedulers *schedulers, struct scheduler *scheduler)
{
    bool is_fresh = false;

    for (size_t i = 0; i < scheduler->pools.count; i++)
        is_fresh |= scheduler->pools.at[i].is_fresh;
    if (is_fresh)
        schedulers->on_snapshot(scheduler, schedulers->context);
    for (size_t i = 0; i < scheduler->pools.count; i++)
        scheduler->pools.at[i].is_fresh = false;
}

static size_t place_of(const struct scheduler *scheduler, const char *name)
{
    size_t place = 0;

    while (place < scheduler->pools.count && strcmp(scheduler->pools.at[place].name, name) != 0)
        place++;
    return place;
}

static void forget_pools(struct scheduler *scheduler)
{
    for (size_t i = 0; i < scheduler->pools.count; i++)
        free(scheduler->pools.at[i].name);
    array_free(&scheduler->pools);
    scheduler->says_hisparse = false;
    scheduler->sessions = scheduler->session_requests = NAN;
}

/* A process that takes another's place may have other pools. */
static void note_owner(const struct schedulers *schedulers, struct scheduler *scheduler,
                       const struct process *process)
{
    if (scheduler->recording == process->recording && scheduler->pid == process->pid)
        return;
    end_snapshot(schedulers, scheduler);
    forget_pools(scheduler);
    scheduler->recording = process->recording;
    scheduler->pid = process->pid;
}

bool schedulers_take(struct schedulers *schedulers, struct observer *observer,
                     const struct entry *entry)
{
    struct pool_mark mark = read_mark(observer, entry);
    struct scheduler *scheduler =
        mark.name ? find_scheduler(schedulers, observer, &mark.facet, entry->process) : NULL;
    size_t place;

    if (!scheduler)
        return !mark.name;
    note_owner(schedulers, scheduler, &observer->trace->processes.at[entry->process]);
    place = place_of(scheduler, observer_text(observer, mark.name).at);
    if (place == POOLS_MAX)
        return false;
    if (place == scheduler->pools.count)
        *array_push(&scheduler->pools) =
            (struct pool){.name = text_copy(observer_text(observer, mark.name))};
    if (scheduler->pools.at[place].is_fresh)
        end_snapshot(schedulers, scheduler);
    mark.pool.name = scheduler->pools.at[place].name;
    scheduler->pools.at[place] = mark.pool;
    scheduler->time_ns = entry->time_ns;
    scheduler->says_hisparse |= mark.says_hisparse || strncmp(mark.pool.name, "hisparse_", 9) == 0;
    if (!isnan(mark.sessions))
        scheduler->sessions = mark.sessions;
    if (!isnan(mark.session_requests))
        scheduler->session_requests = mark.session_requests;
    return true;
}

void schedulers_flush(struct schedulers *schedulers)
{
    for (size_t i = 0; i < schedulers->list.count; i++)
        end_snapshot(schedulers, &schedulers->list.at[i]);
}

void schedulers_free(struct schedulers *schedulers)
{
    for (size_t i = 0; i < schedulers->list.count; i++) {
        struct scheduler *scheduler = &schedulers->list.at[i];

        for (size_t trait = 0; trait < TRAITS; trait++)
            free(scheduler->traits[trait]);
        forget_pools(scheduler);
    }
    array_free(&schedulers->list);
    dictionary_free(&schedulers->numbers);
}

const struct pool *scheduler_pool(const struct scheduler *scheduler, const char *name)
{
    size_t place = place_of(scheduler, name);

    return place < scheduler->pools.count ? &scheduler->pools.at[place] : NULL;
}

struct pool_figures pool_figures_of(const struct scheduler *scheduler, const struct pool *pool)
{
    struct pool_figures figures = pool->given;
    bool is_full = strcmp(pool->name, "full") == 0;
    bool is_swa_hybrid =
        (is_full || strcmp(pool->name, "swa") == 0) && scheduler_pool(scheduler, "swa");
    double spare;

    /* Checkpoints in int8 have a pool of their own, so evicting them frees nothing here. */
    if (pool->has_int8_checkpoints)
        figures.evictable = 0;
    spare = figures.available + fmax(figures.evictable, 0);
    if (isnan(figures.used))
        figures.used = figures.capacity - spare;
    else if (isnan(figures.capacity))
        figures.capacity = figures.used + spare;
    /* HiSparse releases device tokens early while it backs them up to the host. */
    if (is_swa_hybrid && scheduler->says_hisparse && figures.used < 0)
        figures.used = 0;
    /* A model whose layers all have a sliding window has no full pool. */
    if (is_swa_hybrid && is_full && pool->given.capacity == 0)
        figures.used = figures.available = figures.usage = 0;
    if (isnan(figures.usage) && figures.capacity > 0)
        figures.usage = figures.used / figures.capacity;
    return figures;
}

/* Unlike fmax, it keeps an unknown. */
static double larger(double a, double b)
{
    return isnan(a) || a > b ? a : b;
}

struct scheduler_figures scheduler_figures_of(const struct scheduler *scheduler)
{
    const struct pool *full = scheduler_pool(scheduler, "full");
    const struct pool *swa = scheduler_pool(scheduler, "swa");
    const struct pool *mamba = scheduler_pool(scheduler, "mamba");
    struct pool_figures kv, window;

    if (!full && !swa)
        return (struct scheduler_figures){NAN, NAN,
                                          mamba ? pool_figures_of(scheduler, mamba).usage : NAN};
    kv = pool_figures_of(scheduler, full ? full : swa);
    window = swa ? pool_figures_of(scheduler, swa) : kv;
    kv.used = larger(kv.used, window.used);
    kv.usage = larger(kv.usage, window.usage);
    return (struct scheduler_figures){
        kv.used, kv.usage,
        mamba ? larger(kv.usage, pool_figures_of(scheduler, mamba).usage) : kv.usage};
}

/* As Python rounds: by the exact value, which a multiplication would not keep. */
static double to_hundredths(double value)
{
    char digits[400];

    snprintf(digits, sizeof(digits), "%.2f", value);
    return strtod(digits, NULL);
}

void scheduler_observe(const struct scheduler *scheduler, struct observer *observer)
{
    struct scheduler_figures figures = scheduler_figures_of(scheduler);
    struct observation where = {.time_ns = scheduler->time_ns};

    for (size_t i = 0; i < TRAITS; i++)
        where.facet.traits[i] = observer_word(observer, text_of(scheduler->traits[i]));
    observer_add(observer, &where, METRIC_KV_USED, figures.used);
    observer_add(observer, &where, METRIC_KV_USAGE, figures.token_usage);
    observer_add(observer, &where, METRIC_MAX_USAGE, figures.max_usage);
    observer_add(observer, &where, METRIC_ROUNDED_USAGE, to_hundredths(figures.max_usage));
    observer_add(observer, &where, METRIC_SESSIONS, scheduler->sessions);
    observer_add(observer, &where, METRIC_SESSION_REQUESTS, scheduler->session_requests);
    for (size_t i = 0; i < scheduler->pools.count; i++) {
        struct pool_figures pool = pool_figures_of(scheduler, &scheduler->pools.at[i]);

        where.facet.traits[TRAIT_NAME] =
            observer_word(observer, text_of(scheduler->pools.at[i].name));
        observer_add(observer, &where, METRIC_POOL_CAPACITY, pool.capacity);
        observer_add(observer, &where, METRIC_POOL_USED, pool.used);
        observer_add(observer, &where, METRIC_POOL_USAGE, pool.usage);
        observer_add(observer, &where, METRIC_POOL_AVAILABLE, pool.available);
        observer_add(observer, &where, METRIC_POOL_EVICTABLE, pool.evictable);
        observer_add(observer, &where, METRIC_POOL_HELD, pool.held);
    }
}
