/* The reserved fields of workload marks, terminal responses, sends and receives. */
#pragma once

#include "tools/metrics/observer.h"

#define WORKLOAD_EVENT "workload"

enum number_field {
    FIELD_QUEUE_WAIT_MS,
    FIELD_IN_QUEUE_MS,
    FIELD_KV_WAIT_S,
    FIELD_GENERATION_MS,
    FIELD_TOKENS_IN,
    FIELD_TOKENS_OUT,
    FIELD_AUDIO_FRAMES,
    FIELD_AUDIO_S,
    FIELD_AUDIO_ADDED_S, /* the one that marks add to, rather than replace */
    FIELD_UNIT_COUNT,
    FIELD_IMAGES,
    FIELD_PIXELS,
    FIELD_FIRST_IMAGE_MS,
    FIELD_VIDEO_FRAMES,
    FIELD_STEPS,
    FIELD_PREPROCESS_S,
    FIELD_EXECUTION_S,
    FIELD_FORWARD_S,
    FIELD_VAE_DECODE_S,
    FIELD_KV_LOAD_S,
    FIELD_POSTPROCESS_S,
    FIELD_WAITING,
    FIELD_PEAK_MEMORY_MB,
    FIELD_BYTES,
    FIELD_TX_MS,
    FIELD_RX_MS,
    FIELD_SAMPLE_RATE, /* five of them, the first of which wins */
    FIELD_LAST_SAMPLE_RATE = FIELD_SAMPLE_RATE + 4,
    NUMBER_FIELDS,
};

enum word_field {
    FIELD_REPLICA,
    FIELD_UNIT,
    FIELD_STAGE_TYPE,
    FIELD_CONNECTOR,
    FIELD_MODALITY,
    FIELD_FINISH_REASON,
    FIELD_FAILURE_REASON,
    FIELD_SUCCESS,
    WORD_FIELDS,
};

/* What is not given is NaN, or 0. */
struct fields {
    double numbers[NUMBER_FIELDS];
    uint32_t words[WORD_FIELDS];
};

void fields_clear(struct fields *fields);

/* Adds to cleared fields, or to those of the other end of a hop. */
void fields_read(struct fields *fields, struct observer *observer, struct text metadata);
void fields_update(struct fields *fields, const struct fields *newer);

bool fields_say(const struct fields *fields, const struct observer *observer, enum word_field field,
                const char *text);

/* Its own, or else the other's, which may be NULL, or else 24000. */
double fields_sample_rate(const struct fields *fields, const struct fields *otherwise);

/* The length that is given, or else that of the frames; NaN with neither. */
double fields_audio_s(const struct fields *fields, const struct fields *otherwise);
