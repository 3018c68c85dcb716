/* Held requests come in runs of ids, each noted by how it differs from the one before. */
#include "tools/net/otlp_place.h"

#include <errno.h>

#include "storage/failure.h"

enum {
    HELD_MAX = 1 << 26
};

static const struct {
    const char *name;
    size_t offset;
} watermark_fields[] = {
    {"event", offsetof(struct watermark, rows.event)},
    {"gauge", offsetof(struct watermark, rows.gauge)},
    {"finish", offsetof(struct watermark, rows.finish)},
    {"request", offsetof(struct watermark, rows.request)},
    {"chunk", offsetof(struct watermark, rows.chunk)},
    {"ended_ns", offsetof(struct watermark, ended_ns)},
};

/* A numbered set of integers in a bookmark. */
struct group {
    const char *name;
    size_t number;
};

struct name {
    char text[64];
};

static struct name name_of(struct group group, const char *field)
{
    struct name name;

    snprintf(name.text, sizeof(name.text), "%s%.0zu.%s", group.name, group.number, field);
    return name;
}

static int64_t get(const struct bookmark *bookmark, struct group group, const char *field)
{
    return bookmark_get(bookmark, name_of(group, field).text);
}

static void set(struct bookmark *bookmark, struct group group, const char *field, int64_t value)
{
    if (value)
        bookmark_set(bookmark, name_of(group, field).text, value);
}

static uint64_t *field_of(struct watermark *watermark, size_t index)
{
    return (uint64_t *)((char *)watermark + watermark_fields[index].offset);
}

static struct watermark get_watermark(const struct bookmark *bookmark, struct group group,
                                      struct watermark base)
{
    for (size_t i = 0; i < COUNT_OF(watermark_fields); i++)
        *field_of(&base, i) += (uint64_t)get(bookmark, group, watermark_fields[i].name);
    return base;
}

static void set_watermark(struct bookmark *bookmark, struct group group, struct watermark base,
                          struct watermark watermark)
{
    for (size_t i = 0; i < COUNT_OF(watermark_fields); i++)
        set(bookmark, group, watermark_fields[i].name,
            (int64_t)(*field_of(&watermark, i) - *field_of(&base, i)));
}

static struct name name_of_half(struct group run, size_t index)
{
    char field[32];

    snprintf(field, sizeof(field), "half%zu", index + 1);
    return name_of(run, field);
}

/* Only the last request of a run can have any. */
static bool load_halves(struct id_list *halves, const struct bookmark *bookmark, struct group run)
{
    int64_t id;

    while ((id = bookmark_get(bookmark, name_of_half(run, halves->count).text))) {
        if (id <= (halves->count ? halves->at[halves->count - 1] : 0))
            return false;
        *array_push(halves) = id;
    }
    return true;
}

static bool load_held(struct sweep *sweep, const struct bookmark *bookmark)
{
    struct held_request held = {0};

    for (struct group run = {"held", 1}; get(bookmark, run, "first"); run.number++) {
        int64_t first = get(bookmark, run, "first");
        int64_t more = get(bookmark, run, "more");

        if (first <= held.id || first > sweep->to.rows.request || more < 0 ||
            more > HELD_MAX - (int64_t)sweep->held.count || !time_is_storable(first))
            return false;
        held.from = get_watermark(bookmark, run, held.from);
        held.debt.has_top = get(bookmark, run, "owes_top");
        for (int64_t i = 0; i <= more; i++) {
            held.id = first + i;
            *array_push(&sweep->held) = held;
        }
        if (!load_halves(&sweep->held.at[sweep->held.count - 1].debt.halves, bookmark, run))
            return false;
    }
    return true;
}

int otlp_place_load(struct sweep *sweep, const struct bookmark *bookmark)
{
    int64_t phase = bookmark_get(bookmark, "phase");

    sweep_free(sweep);
    sweep->from = get_watermark(bookmark, (struct group){"from", 0}, (struct watermark){0});
    sweep->to = get_watermark(bookmark, (struct group){"ahead", 0}, sweep->from);
    sweep->expired =
        get_watermark(bookmark, (struct group){"expired", 0}, (struct watermark){0}).rows;
    sweep->after = bookmark_get(bookmark, "after");
    for (struct group floor = {"process", 1}; get(bookmark, floor, "key"); floor.number++)
        *dictionary_slot(&sweep->floors, (uint64_t)get(bookmark, floor, "key"), TEXT("")) =
            get(bookmark, floor, "floor_ns");
    if (phase < SWEEP_AT_REST || phase > SWEEP_OPEN_SPANS || !load_held(sweep, bookmark))
        return fail(EINVAL, "%s: it is damaged; remove it to ship from the start",
                    bookmark_path(bookmark));
    sweep->phase = (enum sweep_phase)phase;
    return 0;
}

static bool continues(const struct held_request *held, const struct held_request *next)
{
    return next->id == held->id + 1 && next->debt.has_top == held->debt.has_top &&
           !held->debt.halves.count && memcmp(&next->from, &held->from, sizeof(held->from)) == 0;
}

static void store_held(const struct sweep *sweep, struct bookmark *bookmark)
{
    const struct held_request *held = sweep->held.at;
    struct group run = {"held", 1};

    for (size_t first = 0, last = 0; first < sweep->held.count; first = ++last, run.number++) {
        while (last + 1 < sweep->held.count && continues(&held[last], &held[last + 1]))
            last++;
        set(bookmark, run, "first", held[first].id);
        set(bookmark, run, "more", (int64_t)(last - first));
        set(bookmark, run, "owes_top", held[first].debt.has_top);
        for (size_t i = 0; i < held[last].debt.halves.count; i++)
            bookmark_set(bookmark, name_of_half(run, i).text, held[last].debt.halves.at[i]);
        set_watermark(bookmark, run, first ? held[first - 1].from : (struct watermark){0},
                      held[first].from);
    }
}

void otlp_place_store(const struct sweep *sweep, struct bookmark *bookmark)
{
    bookmark_clear(bookmark);
    set_watermark(bookmark, (struct group){"from", 0}, (struct watermark){0}, sweep->from);
    set_watermark(bookmark, (struct group){"ahead", 0}, sweep->from, sweep->to);
    set_watermark(bookmark, (struct group){"expired", 0}, (struct watermark){0},
                  (struct watermark){.rows = sweep->expired});
    bookmark_set(bookmark, "phase", sweep->phase);
    bookmark_set(bookmark, "after", sweep->after);
    for (size_t i = 0; i < sweep->floors.entries.count; i++) {
        struct group floor = {"process", i + 1};

        set(bookmark, floor, "key", (int64_t)sweep->floors.entries.at[i].tag);
        set(bookmark, floor, "floor_ns", sweep->floors.entries.at[i].value);
    }
    store_held(sweep, bookmark);
}
