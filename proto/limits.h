/* Every limit on what hoptrace records and reads; docs/limits.md says what happens past each. */
#pragma once

enum {
    HT_CHANNEL_NAME_MAX_BYTES = 64,
    HT_PROCESSES_MAX = 1024, /* recording at one time on one channel */
    HT_RINGS_MAX = 4096,

    HT_NAME_MAX_BYTES = 1024,
    HT_NAMES_MAX = 65535, /* in one process */
    HT_NAME_LOG_MAX_BYTES = 4 << 20,
    HT_LABELS_MAX_BYTES = 1 << 20, /* every value that a process ever sets */
    HT_LABEL_KEYS_MAX = 256,
    HT_COMMAND_MAX_BYTES = 4096,

    HT_REQUEST_ID_MAX_BYTES = 1024,
    HT_METADATA_MAX_BYTES = 60 << 10,
    HT_METADATA_MAX_DEPTH = 24, /* msgpack-c decodes 32 levels, and a tensor summary adds two */
    HT_BATCH_MAX_BYTES = 192 << 10,
    HT_OPEN_SPANS_MAX = 64, /* that can be implicit parents on one C thread */

    HT_GPU_SPANS_MAX = 4096,   /* open, or waiting for the GPU, in one CUDA context */
    HT_GPU_TICKETS_MAX = 1024, /* of one context, whose work has yet to finish */

    HT_NVTX_NAMES_MAX = 4096, /* messages of one process that are their spans' names */

    HT_RING_MIN_BYTES = 32 << 10,
    HT_RING_MAX_BYTES = 16 << 20,

    HT_LINE_MAX_BYTES = 16 << 20,
    HT_JSON_MAX_DEPTH = 512, /* SQLite's JSON functions stop at 1000 */
    /* A name or id in a file. A recorded one whose every byte is spelled out as \xNN still fits. */
    HT_FILE_NAME_MAX_BYTES = 4 * HT_NAME_MAX_BYTES,
    HT_FILE_RUNS_MAX = 1 << 16,      /* distinct (run, host) in one import */
    HT_FILE_PROCESSES_MAX = 1 << 20, /* likewise */

    HT_SHAPES_MAX = 1 << 18, /* distinct (stage, name, peer) in one trace at one time */
    HT_SHAPES_MAX_BYTES = 32 << 20,
    HT_LIVE_PAIRED_MAX = 500000,   /* events, and spans, of one request that a collector pairs */
    HT_KEPT_OPEN_SPANS_MAX = 1024, /* of one process, that outlast retention */
    HT_KEPT_PROCESSES_MAX = 4096,  /* that have ended, and whose rows have all expired */
};
