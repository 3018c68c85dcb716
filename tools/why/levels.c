/* A gauge holds its value until the next, so even one that is seldom set has a level at any time.
 */
#include "tools/why/levels.h"

#include "tools/metrics/gauges.h"

enum {
    LEVELS_MAX = 1 << 14
};

#define LEAST_DEVIATIONS 1.0
#define LEAST_CHANGE 0.2

/* From this time on, so many requests run; before it they have run for so long, together. */
struct turn {
    int64_t time_ns;
    double running, exposure;
};

struct gathering {
    struct levels *levels;
    const struct view *view;
    ARRAY(struct turn) turns[COHORTS];
    struct buffer key;
};

static void find_turns(struct gathering *gathering, const struct causes *causes, enum cohort cohort)
{
    CLEANUP(order_free) struct order changes = {0};
    struct turn turn = {0};

    for (size_t i = 0; i < causes->timings.count; i++) {
        const struct timing *timing = &causes->timings.at[i];

        if (timing->cohort == cohort) {
            order_add(&changes, timing->start_ns, 1);
            order_add(&changes, timing->start_ns + timing->duration_ns, -1);
        }
    }
    order_sort(&changes);
    for (size_t i = 0; i < changes.count; i++) {
        turn.exposure += turn.running * (double)(changes.at[i].key - turn.time_ns);
        turn.running += (double)changes.at[i].row;
        turn.time_ns = changes.at[i].key;
        *array_push(&gathering->turns[cohort]) = turn;
    }
}

static double exposure_until(const struct gathering *gathering, enum cohort cohort, int64_t time_ns)
{
    const struct turn *turns = gathering->turns[cohort].at;
    size_t low = 0;

    for (size_t high = gathering->turns[cohort].count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (turns[middle].time_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? turns[low - 1].exposure +
                     turns[low - 1].running * (double)(time_ns - turns[low - 1].time_ns)
               : 0;
}

static void hold_until(const struct gathering *gathering, struct level *level, int64_t time_ns)
{
    for (enum cohort cohort = COHORT_MEDIAN; time_ns >= level->time_ns && cohort < COHORTS;
         cohort++) {
        double exposure = exposure_until(gathering, cohort, time_ns);
        double weight = exposure - level->exposures[cohort];
        struct weighing *weighing = &level->weighings[cohort];

        level->exposures[cohort] = exposure;
        if (!isfinite(level->value) || weight <= 0)
            continue;
        weighing->weight += weight;
        weighing->total += weight * level->value;
        weighing->squares += weight * level->value * level->value;
    }
}

/* NULL if there are too many. */
static struct level *find_level(struct gathering *gathering, const struct entry *entry)
{
    struct levels *levels = gathering->levels;
    struct buffer *key = &gathering->key;
    uint32_t number;

    key->count = 0;
    buffer_add(key, entry->stage);
    buffer_add_byte(key, '\0');
    buffer_add(key, entry->name);
    number = dictionary_find(&levels->numbers, entry->process, buffer_text(key));
    if (!number && levels->list.count < LEVELS_MAX) {
        number = dictionary_add(&levels->numbers, entry->process, buffer_text(key));
        *array_push(&levels->list) = (struct level){.number = number - 1,
                                                    .process = entry->process,
                                                    .stage = text_copy(entry->stage),
                                                    .name = text_copy(entry->name),
                                                    .time_ns = INT64_MIN,
                                                    .value = NAN};
    }
    return number ? &levels->list.at[number - 1] : NULL;
}

static int take_value(struct entry *entry, void *context)
{
    struct gathering *gathering = context;
    struct levels *levels = gathering->levels;
    struct level *level = find_level(gathering, entry);

    if (!level) {
        levels->left_out++;
        return 0;
    }
    hold_until(gathering, level, entry->time_ns);
    if (entry->time_ns >= level->time_ns) {
        level->time_ns = entry->time_ns;
        level->value = entry->value;
    }
    if (levels->on_value && view_wants_entry(gathering->view, entry))
        levels->on_value(level->number, entry, levels->context);
    return 0;
}

static void judge(const struct gathering *gathering, struct level *level)
{
    const struct process *process = &gathering->view->trace->processes.at[level->process];
    const struct weighing *slow = &level->weighings[COHORT_SLOW];
    const struct weighing *usual = &level->weighings[COHORT_MEDIAN];
    double change, deviation;

    hold_until(gathering, level,
               process->ended_ns != HT_NO_VALUE ? process->ended_ns : process->last.time_ns);
    level->slow = slow->weight > 0 ? slow->total / slow->weight : NAN;
    level->usual = usual->weight > 0 ? usual->total / usual->weight : NAN;
    change = fabs(level->slow - level->usual);
    if (!(change > LEAST_CHANGE * fmax(fabs(level->slow), fabs(level->usual))))
        return;
    /* A gauge that is usually constant would be infinitely far off. */
    deviation = fmax(sqrt(fmax(usual->squares / usual->weight - level->usual * level->usual, 0)),
                     fmax(fabs(level->slow), fabs(level->usual)) / 100);
    level->deviations = change >= LEAST_DEVIATIONS * deviation ? change / deviation : 0;
}

static int compare_levels(const void *first, const void *second)
{
    const struct level *a = first;
    const struct level *b = second;
    int order = COMPARE(b->deviations, a->deviations);

    order = order ? order : strcmp(a->stage, b->stage);
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : COMPARE(a->process, b->process);
}

int levels_gather(struct levels *levels, const struct causes *causes)
{
    struct gathering gathering = {.levels = levels, .view = causes->view};
    /* What held a request up may have been set in any stage, and before the window. */
    struct view_options everything = {.filter = {.since_ns = INT64_MIN, .until_ns = INT64_MAX}};
    struct view run = {
        .trace = causes->view->trace, .options = &everything, .run = causes->view->run};
    int error;

    find_turns(&gathering, causes, COHORT_MEDIAN);
    find_turns(&gathering, causes, COHORT_SLOW);
    error = gauges_scan(&run, (struct position){0}, take_value, &gathering);
    for (size_t i = 0; i < levels->list.count; i++)
        judge(&gathering, &levels->list.at[i]);
    array_sort(&levels->list, compare_levels);
    if (levels->left_out)
        view_warn(causes->view, "there are more than %s gauges; the later ones are left out",
                  grouped(LEVELS_MAX).text);
    for (enum cohort cohort = 0; cohort < COHORTS; cohort++)
        array_free(&gathering.turns[cohort]);
    buffer_free(&gathering.key);
    return error;
}

void levels_free(struct levels *levels)
{
    for (size_t i = 0; i < levels->list.count; i++) {
        free(levels->list.at[i].stage);
        free(levels->list.at[i].name);
    }
    array_free(&levels->list);
    dictionary_free(&levels->numbers);
}
