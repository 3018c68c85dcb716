/* The one table of metrics, which the workload view and Prometheus both go by. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum metric {
    /* Of a request. */
    METRIC_END_TO_END,
    METRIC_PROMPT_TOKENS,
    METRIC_TOTAL_TOKENS,
    METRIC_FINISHED,
    METRIC_FAILED,

    /* Of a request in one stage and replica. */
    METRIC_QUEUE_WAIT,
    METRIC_IN_QUEUE,
    METRIC_KV_WAIT,
    METRIC_GENERATION_TIME,
    METRIC_TOKENS_IN,
    METRIC_TOKENS_OUT,
    METRIC_TOKEN_RATE,
    METRIC_AUDIO_FRAMES,
    METRIC_AUDIO_DURATION,
    METRIC_AUDIO_RTF,
    METRIC_AUDIO_SKIPPED,
    METRIC_IMAGES,
    METRIC_PIXELS,
    METRIC_VIDEO_FRAMES,
    METRIC_STEPS,
    METRIC_PREPROCESS,
    METRIC_EXECUTION,
    METRIC_EXECUTION_PER_STEP,
    METRIC_FORWARD,
    METRIC_DENOISE_STEP,
    METRIC_VAE_DECODE,
    METRIC_KV_LOAD,
    METRIC_POSTPROCESS,
    METRIC_WAITING,
    METRIC_PEAK_MEMORY,

    /* Of a stream of chunks. */
    METRIC_FIRST_CHUNK,
    METRIC_FIRST_AUDIO,
    METRIC_FIRST_IMAGE,
    METRIC_CHUNK_GAP,
    METRIC_UNDERRUN,
    METRIC_CONTINUOUS,

    /* Of a hop that says how large it is. */
    METRIC_TRANSFERS,
    METRIC_TRANSFER_BYTES,
    METRIC_TRANSFER_TX,
    METRIC_TRANSFER_IN_FLIGHT,
    METRIC_TRANSFER_RX,
    METRIC_TRANSFER_TIME,
    METRIC_TRANSFER_RATE,

    /* Of any trace. */
    METRIC_INTERVAL,
    METRIC_HOP,
    METRIC_SPAN,
    METRIC_SPAN_ITEMS,
    METRIC_GAUGE,
    METRIC_REQUESTS_RUNNING,
    METRIC_REQUESTS_WAITING,

    /* Of a pool, then of a scheduler. */
    METRIC_POOL_CAPACITY,
    METRIC_POOL_USED,
    METRIC_POOL_USAGE,
    METRIC_POOL_AVAILABLE,
    METRIC_POOL_EVICTABLE,
    METRIC_POOL_HELD,
    METRIC_KV_USED,
    METRIC_KV_USAGE,
    METRIC_MAX_USAGE,
    METRIC_ROUNDED_USAGE,
    METRIC_SESSIONS,
    METRIC_SESSION_REQUESTS,

    /* Of hoptrace itself. */
    METRIC_STORED,
    METRIC_EXPIRED,
    METRIC_LOST,
    METRIC_UNCOUNTED,
    METRIC_SKIPPED_LINES,
    METRIC_COLLECTOR_LIVE,
    METRIC_SPOOL_BYTES,
    METRIC_READABLE,
    METRIC_OVERTAKEN,
    METRIC_PARTIAL,
    METRIC_FOLDED,
    METRICS,
};

/* What tells one metric's observations apart. */
enum trait {
    TRAIT_MODEL,
    TRAIT_STAGE, /* of a hop or a stream, the sender's, as is the replica */
    TRAIT_REPLICA,
    TRAIT_TO_STAGE,
    TRAIT_TO_REPLICA,
    TRAIT_NAME,
    TRAIT_DETAIL,
    TRAIT_RANK,
    TRAIT_TP_RANK,
    TRAIT_PP_RANK,
    TRAIT_DP_RANK,
    TRAITS,
};

enum metric_kind {
    KIND_HISTOGRAM,
    KIND_COUNTER,
    KIND_GAUGE,
};

/* Whose names a family has; a mask. */
enum name_set {
    NAMES_OWN = 1,
    NAMES_VLLM_OMNI = 2,
    NAMES_SGLANG = 4,
};

struct label {
    const char *name;
    enum trait trait;
};

/* A metric under one name in Prometheus. */
struct family {
    enum metric metric;
    const char *name;
    const struct label *labels; /* ends with a NULL name */
    const double *bounds;       /* of a histogram; ends with infinity */
    double scale;               /* from the metric's unit to the family's */
    const char *only;           /* the name, a pool's, that an observation must have; or NULL */
    bool adds_up;               /* a gauge that is the sum over the traits it has no label for */
};

struct metric_row {
    const char *field; /* in the workload view, or NULL */
    enum metric_kind kind;
    bool is_additive; /* its total means something */
    const char *help;
};

extern const struct metric_row metric_rows[METRICS];

/* A metric's own family comes before its others. */
extern const struct family families[];
extern const size_t family_count;

enum name_set family_set(const struct family *family);

/* Parses a list such as "vllm-omni,sglang"; 0 if it has an unknown name. */
unsigned name_sets_of(const char *list);
