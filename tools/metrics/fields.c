/* Reads the reserved fields in one pass over an event's metadata. */
#include "tools/metrics/fields.h"

#include <math.h>

#include "storage/json.h"

#define DEFAULT_SAMPLE_RATE 24000.0

enum field_type {
    TYPE_AMOUNT, /* a number, 0 or more */
    TYPE_LEVEL,  /* a number, of which a negative one is 0 */
    TYPE_CHANGE, /* any number */
    TYPE_RATE,
    TYPE_WORD,
    TYPE_GROUP, /* an object with more fields */
    TYPE_DURATIONS,
};

#define FIELD(name, type, field) {name, sizeof(name) - 1, TYPE_##type, field}

static const struct field_row {
    const char *name;
    size_t bytes;
    enum field_type type;
    int field;
} field_rows[] = {
    FIELD("queue_wait_ms", AMOUNT, FIELD_QUEUE_WAIT_MS),
    FIELD("stage_in_queue_ms", AMOUNT, FIELD_IN_QUEUE_MS),
    FIELD("kv_wait_s", AMOUNT, FIELD_KV_WAIT_S),
    FIELD("stage_gen_time_ms", AMOUNT, FIELD_GENERATION_MS),
    FIELD("num_tokens_in", AMOUNT, FIELD_TOKENS_IN),
    FIELD("num_tokens_out", AMOUNT, FIELD_TOKENS_OUT),
    FIELD("audio_generated_frames", AMOUNT, FIELD_AUDIO_FRAMES),
    FIELD("audio_frames", AMOUNT, FIELD_AUDIO_FRAMES),
    FIELD("audio_duration_s", AMOUNT, FIELD_AUDIO_S),
    FIELD("audio_added_s", CHANGE, FIELD_AUDIO_ADDED_S),
    FIELD("output_unit_count", AMOUNT, FIELD_UNIT_COUNT),
    FIELD("image_count", AMOUNT, FIELD_IMAGES),
    FIELD("image_pixels", AMOUNT, FIELD_PIXELS),
    FIELD("image_time_to_first_output_ms", AMOUNT, FIELD_FIRST_IMAGE_MS),
    FIELD("video_frames", AMOUNT, FIELD_VIDEO_FRAMES),
    FIELD("num_inference_steps", AMOUNT, FIELD_STEPS),
    FIELD("preprocess_time_s", AMOUNT, FIELD_PREPROCESS_S),
    FIELD("diffusion_engine_exec_time_s", AMOUNT, FIELD_EXECUTION_S),
    FIELD("forward_time_s", AMOUNT, FIELD_FORWARD_S),
    FIELD("vae_decode_time_s", AMOUNT, FIELD_VAE_DECODE_S),
    FIELD("kv_recv_time_s", AMOUNT, FIELD_KV_LOAD_S),
    FIELD("postprocess_time_s", AMOUNT, FIELD_POSTPROCESS_S),
    FIELD("scheduler_num_waiting_reqs", LEVEL, FIELD_WAITING),
    FIELD("peak_memory_mb", AMOUNT, FIELD_PEAK_MEMORY_MB),
    FIELD("size_bytes", AMOUNT, FIELD_BYTES),
    FIELD("rx_transfer_bytes", AMOUNT, FIELD_BYTES),
    FIELD("tx_time_ms", AMOUNT, FIELD_TX_MS),
    FIELD("rx_decode_time_ms", AMOUNT, FIELD_RX_MS),
    FIELD("output_sample_rate", RATE, FIELD_SAMPLE_RATE),
    FIELD("audio_sample_rate", RATE, FIELD_SAMPLE_RATE + 1),
    FIELD("sample_rate", RATE, FIELD_SAMPLE_RATE + 2),
    FIELD("sampling_rate", RATE, FIELD_SAMPLE_RATE + 3),
    FIELD("sr", RATE, FIELD_SAMPLE_RATE + 4),
    FIELD("replica_id", WORD, FIELD_REPLICA),
    FIELD("output_unit_type", WORD, FIELD_UNIT),
    FIELD("stage_type", WORD, FIELD_STAGE_TYPE),
    FIELD("connector_type", WORD, FIELD_CONNECTOR),
    FIELD("modality", WORD, FIELD_MODALITY),
    FIELD("finish_reason", WORD, FIELD_FINISH_REASON),
    FIELD("failure_reason", WORD, FIELD_FAILURE_REASON),
    FIELD("success", WORD, FIELD_SUCCESS),
    FIELD("diffusion_metrics", GROUP, 0),
    FIELD("pipeline_timings", GROUP, 0),
    FIELD("stage_durations", DURATIONS, 0),
};

void fields_clear(struct fields *fields)
{
    for (size_t i = 0; i < NUMBER_FIELDS; i++)
        fields->numbers[i] = NAN;
    memset(fields->words, 0, sizeof(fields->words));
}

/* Also a number as text, or the first positive one in a list. A rate of 0 stands for none. */
static double read_rate(struct observer *observer, struct text key, struct text value)
{
    const char *end = value.at + value.bytes;
    double rate = NAN;

    for (const char *at = value.at; at < end && !(rate >= 1) && *at != '{'; at++) {
        struct text item = {at, 0};

        for (; at < end && !strchr("[],\"{", *at); at++)
            item.bytes++;
        rate = item.bytes ? json_as_number(item) : rate;
        if (at < end && *at == '{')
            break;
    }
    if (rate >= 1)
        return floor(rate);
    if (rate != 0 && !text_equals(value, TEXT("null")))
        observer_note_wrong(observer, key, value);
    return NAN;
}

static void set_number(double *number, double value)
{
    *number = isnan(value) ? *number : value;
}

static double sum_with_suffix(struct observer *observer, struct text object, struct text suffix)
{
    struct text key, value;
    double total = NAN;

    while (json_next_member(&object, &key, &value)) {
        double seconds;

        if (key.bytes < suffix.bytes ||
            !text_equals((struct text){key.at + key.bytes - suffix.bytes, suffix.bytes}, suffix))
            continue;
        seconds = observer_number(observer, key, value, 0);
        set_number(&total, isnan(total) ? seconds : total + seconds);
    }
    return total;
}

static const struct field_row *find_row(struct text key)
{
    for (const struct field_row *row = field_rows; row < field_rows + COUNT_OF(field_rows); row++) {
        if (row->bytes == key.bytes && memcmp(row->name, key.at, key.bytes) == 0)
            return row;
    }
    return NULL;
}

static void read_field(struct fields *fields, struct observer *observer,
                       const struct field_row *row, struct text value)
{
    struct text key = {row->name, row->bytes};
    uint32_t word;
    double level;

    switch (row->type) {
    case TYPE_AMOUNT:
        set_number(&fields->numbers[row->field], observer_number(observer, key, value, 0));
        break;
    case TYPE_LEVEL:
    case TYPE_CHANGE:
        level = observer_number(observer, key, value, -INFINITY);
        set_number(&fields->numbers[row->field], row->type == TYPE_LEVEL && level < 0 ? 0 : level);
        break;
    case TYPE_RATE:
        set_number(&fields->numbers[row->field], read_rate(observer, key, value));
        break;
    case TYPE_WORD:
        if ((word = observer_json(observer, value)))
            fields->words[row->field] = word;
        break;
    case TYPE_DURATIONS:
        set_number(&fields->numbers[FIELD_VAE_DECODE_S],
                   sum_with_suffix(observer, value, TEXT(".vae.decode")));
        set_number(&fields->numbers[FIELD_FORWARD_S],
                   sum_with_suffix(observer, value, TEXT(".diffuse")));
        break;
    case TYPE_GROUP:
        break;
    }
}

static void read_group(struct fields *fields, struct observer *observer, struct text group)
{
    struct text key, value;

    while (json_next_member(&group, &key, &value)) {
        const struct field_row *row = find_row(key);

        if (row)
            read_field(fields, observer, row, value);
    }
}

/* What the metadata says outright wins over what its nested objects say, in any order. */
void fields_read(struct fields *fields, struct observer *observer, struct text metadata)
{
    struct fields nested;
    struct text key, value;
    bool has_nested = false;

    while (json_next_member(&metadata, &key, &value)) {
        const struct field_row *row = find_row(key);

        if (!row)
            continue;
        if (row->type >= TYPE_GROUP && !has_nested)
            fields_clear(&nested);
        has_nested |= row->type >= TYPE_GROUP;
        if (row->type == TYPE_GROUP)
            read_group(&nested, observer, value);
        else
            read_field(row->type == TYPE_DURATIONS ? &nested : fields, observer, row, value);
    }
    if (!has_nested)
        return;
    /* A count of steps that was never set is commonly 0. */
    if (fields->numbers[FIELD_STEPS] == 0)
        fields->numbers[FIELD_STEPS] = NAN;
    fields_update(&nested, fields);
    *fields = nested;
}

void fields_update(struct fields *fields, const struct fields *newer)
{
    double added_s = fields->numbers[FIELD_AUDIO_ADDED_S] + newer->numbers[FIELD_AUDIO_ADDED_S];

    for (size_t i = 0; i < NUMBER_FIELDS; i++)
        set_number(&fields->numbers[i], newer->numbers[i]);
    set_number(&fields->numbers[FIELD_AUDIO_ADDED_S], added_s);
    for (size_t i = 0; i < WORD_FIELDS; i++)
        fields->words[i] = newer->words[i] ? newer->words[i] : fields->words[i];
}

bool fields_say(const struct fields *fields, const struct observer *observer, enum word_field field,
                const char *text)
{
    return text_equals(observer_text(observer, fields->words[field]), text_of(text));
}

static double given_rate(const struct fields *fields)
{
    for (size_t i = FIELD_SAMPLE_RATE; fields && i <= FIELD_LAST_SAMPLE_RATE; i++) {
        if (!isnan(fields->numbers[i]))
            return fields->numbers[i];
    }
    return NAN;
}

double fields_sample_rate(const struct fields *fields, const struct fields *otherwise)
{
    double rate = DEFAULT_SAMPLE_RATE;

    set_number(&rate, given_rate(otherwise));
    set_number(&rate, given_rate(fields));
    return rate;
}

double fields_audio_s(const struct fields *fields, const struct fields *otherwise)
{
    double given_s = fields->numbers[FIELD_AUDIO_S];
    double frames = fields->numbers[FIELD_AUDIO_FRAMES];

    if (isnan(given_s) && fields->numbers[FIELD_AUDIO_ADDED_S] >= 0)
        given_s = fields->numbers[FIELD_AUDIO_ADDED_S];
    return given_s > 0 || isnan(frames) ? given_s : frames / fields_sample_rate(fields, otherwise);
}
