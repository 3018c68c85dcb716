/* The arithmetic of one stage's share of a request. */
#include "tools/metrics/works.h"

#include <math.h>

/* Fields that are observed as they are. */
static const struct {
    enum number_field field;
    enum metric metric;
} plain_metrics[] = {
    {FIELD_QUEUE_WAIT_MS, METRIC_QUEUE_WAIT}, {FIELD_TOKENS_IN, METRIC_TOKENS_IN},
    {FIELD_TOKENS_OUT, METRIC_TOKENS_OUT},    {FIELD_VIDEO_FRAMES, METRIC_VIDEO_FRAMES},
    {FIELD_PREPROCESS_S, METRIC_PREPROCESS},  {FIELD_EXECUTION_S, METRIC_EXECUTION},
    {FIELD_FORWARD_S, METRIC_FORWARD},        {FIELD_VAE_DECODE_S, METRIC_VAE_DECODE},
    {FIELD_KV_LOAD_S, METRIC_KV_LOAD},        {FIELD_POSTPROCESS_S, METRIC_POSTPROCESS},
    {FIELD_WAITING, METRIC_WAITING},          {FIELD_PEAK_MEMORY_MB, METRIC_PEAK_MEMORY},
};

void works_name_replica(struct works *works, uint32_t stage, uint32_t replica)
{
    int64_t *named = replica ? dictionary_slot(&works->replicas, stage, TEXT("")) : NULL;

    if (named)
        *named = !*named || *named == replica ? (int64_t)replica : -1;
}

static void fill_replica(const struct works *works, uint32_t stage, uint32_t *replica)
{
    uint32_t number = works->replicas.entries.count && !*replica
                          ? dictionary_find(&works->replicas, stage, TEXT(""))
                          : 0;

    if (number && *dictionary_value(&works->replicas, number) > 0)
        *replica = (uint32_t)*dictionary_value(&works->replicas, number);
}

void works_fill_replicas(const struct works *works, struct observation *where)
{
    uint32_t *traits = where->facet.traits;

    fill_replica(works, traits[TRAIT_STAGE], &traits[TRAIT_REPLICA]);
    fill_replica(works, traits[TRAIT_TO_STAGE], &traits[TRAIT_TO_REPLICA]);
}

struct work *works_at(struct works *works, const struct observation *where)
{
    const uint32_t *traits = where->facet.traits;
    uint32_t number = dictionary_add(
        &works->numbers, (uint64_t)traits[TRAIT_STAGE] << 32 | traits[TRAIT_REPLICA], TEXT(""));
    struct work *work;

    if (number <= works->list.count)
        return &works->list.at[number - 1];
    work = array_push(&works->list);
    *work = (struct work){.where = *where,
                          .generation_ms = NAN,
                          .in_queue_ms = NAN,
                          .streamed_s = NAN,
                          .streamed_frames = NAN};
    work->where.facet = (struct facet){.traits = {[TRAIT_MODEL] = traits[TRAIT_MODEL],
                                                  [TRAIT_STAGE] = traits[TRAIT_STAGE],
                                                  [TRAIT_REPLICA] = traits[TRAIT_REPLICA]}};
    fields_clear(&work->fields);
    return work;
}

void works_clear(struct works *works)
{
    if (works->list.count)
        dictionary_clear(&works->numbers);
    if (works->replicas.entries.count)
        dictionary_clear(&works->replicas);
    works->list.count = 0;
}

void works_free(struct works *works)
{
    array_free(&works->list);
    dictionary_free(&works->numbers);
    dictionary_free(&works->replicas);
}

static double either(double first, double second)
{
    return isnan(first) ? second : first;
}

static double positive(double value)
{
    return value > 0 ? value : NAN;
}

static void add_detailed(struct observer *observer, const struct work *work, enum metric metric,
                         double value, uint32_t detail)
{
    struct observation where = work->where;

    where.facet.traits[TRAIT_DETAIL] = detail;
    observer_add(observer, &where, metric, value);
}

static void observe_audio(const struct work *work, struct observer *observer, double generation_ms,
                          bool is_whole)
{
    const struct fields *fields = &work->fields;
    double given_s = fields_audio_s(fields, NULL);
    double seconds = either(positive(given_s), either(work->streamed_s, given_s));
    double frames = fields->numbers[FIELD_AUDIO_FRAMES];

    /* Stages of other kinds often carry the audio fields too, as zeros. */
    bool is_audio = fields->words[FIELD_UNIT] ? fields_say(fields, observer, FIELD_UNIT, "audio")
                                              : !isnan(seconds);

    if (seconds > 0 || is_audio)
        observer_add(observer, &work->where, METRIC_AUDIO_FRAMES,
                     either(positive(frames), either(work->streamed_frames, frames)));
    observer_add(observer, &work->where, METRIC_AUDIO_DURATION, positive(seconds));
    observer_add(observer, &work->where, METRIC_AUDIO_RTF, generation_ms / 1e3 / positive(seconds));
    if (is_whole && is_audio && !(seconds > 0))
        add_detailed(observer, work, METRIC_AUDIO_SKIPPED, 1,
                     observer_word(observer, TEXT("no_audio_data")));
}

static void observe_images(const struct work *work, struct observer *observer)
{
    const double *numbers = work->fields.numbers;
    bool says_image = fields_say(&work->fields, observer, FIELD_UNIT, "image");
    double images = either(numbers[FIELD_IMAGES], says_image ? numbers[FIELD_UNIT_COUNT] : NAN);
    double pixels = positive(numbers[FIELD_PIXELS]);
    double steps = positive(numbers[FIELD_STEPS]);
    bool is_image = work->fields.words[FIELD_UNIT] ? says_image : images > 0 || pixels > 0;

    observer_add(observer, &work->where, METRIC_STEPS, steps);
    observer_add(observer, &work->where, METRIC_EXECUTION_PER_STEP,
                 numbers[FIELD_EXECUTION_S] / steps);
    observer_add(observer, &work->where, METRIC_IMAGES, images);
    if (!is_image)
        return;
    observer_add(observer, &work->where, METRIC_PIXELS, pixels);
    observer_add(observer, &work->where, METRIC_DENOISE_STEP, numbers[FIELD_FORWARD_S] / steps);
    observer_add(observer, &work->where, METRIC_FIRST_IMAGE,
                 positive(numbers[FIELD_FIRST_IMAGE_MS]));
}

void work_observe(const struct work *work, struct observer *observer, bool is_whole)
{
    const struct fields *fields = &work->fields;
    double generation_ms = either(fields->numbers[FIELD_GENERATION_MS], work->generation_ms);

    for (size_t i = 0; i < COUNT_OF(plain_metrics); i++)
        observer_add(observer, &work->where, plain_metrics[i].metric,
                     fields->numbers[plain_metrics[i].field]);
    observer_add(observer, &work->where, METRIC_IN_QUEUE,
                 either(fields->numbers[FIELD_IN_QUEUE_MS], work->in_queue_ms));
    add_detailed(observer, work, METRIC_KV_WAIT, fields->numbers[FIELD_KV_WAIT_S],
                 fields->words[FIELD_CONNECTOR]);
    add_detailed(observer, work, METRIC_GENERATION_TIME, generation_ms,
                 fields->words[FIELD_STAGE_TYPE]);
    observer_add(observer, &work->where, METRIC_TOKEN_RATE,
                 fields->numbers[FIELD_TOKENS_OUT] * 1e3 / positive(generation_ms));
    observe_audio(work, observer, generation_ms, is_whole);
    observe_images(work, observer);
}
