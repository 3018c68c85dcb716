/* The metrics, and their names, labels and buckets in Prometheus. */
#include "tools/metrics/table.h"

#include <math.h>

#include "storage/text.h"

const struct metric_row metric_rows[METRICS] = {
    [METRIC_END_TO_END] = {"e2e_total_ms", KIND_HISTOGRAM, true,
                           "From admission to a successful terminal response."},
    [METRIC_PROMPT_TOKENS] = {NULL, KIND_COUNTER, true, "Tokens that first stages took in."},
    [METRIC_TOTAL_TOKENS] = {"e2e_total_tokens", KIND_COUNTER, true, NULL},
    [METRIC_FINISHED] = {"finished", KIND_COUNTER, true,
                         "Requests that ended, by why; a failure is an abort."},
    [METRIC_FAILED] = {"failed", KIND_COUNTER, true, "Requests that failed, by reason."},
    [METRIC_QUEUE_WAIT] = {"queue_wait_ms", KIND_HISTOGRAM, true,
                           "How long a request waited to be submitted."},
    [METRIC_IN_QUEUE] = {"stage_in_queue_ms", KIND_HISTOGRAM, true,
                         "How long a request waited in a stage's scheduler."},
    [METRIC_KV_WAIT] = {"kv_wait_s", KIND_HISTOGRAM, true,
                        "How long a request waited for its KV cache."},
    [METRIC_GENERATION_TIME] = {"stage_gen_time_ms", KIND_HISTOGRAM, true,
                                "How long a stage worked on a request."},
    [METRIC_TOKENS_IN] = {"num_tokens_in", KIND_COUNTER, true, "Tokens that stages took in."},
    [METRIC_TOKENS_OUT] = {"num_tokens_out", KIND_COUNTER, true, "Tokens that stages generated."},
    [METRIC_TOKEN_RATE] = {"tokens_per_s", KIND_HISTOGRAM, false,
                           "A request's generated tokens over its generation time."},
    [METRIC_AUDIO_FRAMES] = {"audio_generated_frames", KIND_COUNTER, true,
                             "Audio frames generated."},
    [METRIC_AUDIO_DURATION] = {"audio_duration_s", KIND_HISTOGRAM, true,
                               "The length of a request's audio."},
    [METRIC_AUDIO_RTF] = {"audio_rtf", KIND_HISTOGRAM, false,
                          "Generation time over the audio's length."},
    [METRIC_AUDIO_SKIPPED] = {"audio_skipped", KIND_COUNTER, true,
                              "Requests for which an audio stage gave no audio."},
    [METRIC_IMAGES] = {"image_count", KIND_COUNTER, true, "Images generated."},
    [METRIC_PIXELS] = {"image_pixels", KIND_HISTOGRAM, true, "The pixels of a request's images."},
    [METRIC_VIDEO_FRAMES] = {"video_frames", KIND_COUNTER, true, "Video frames generated."},
    [METRIC_STEPS] = {"num_inference_steps", KIND_HISTOGRAM, true, "A request's diffusion steps."},
    [METRIC_PREPROCESS] = {"preprocess_time_s", KIND_HISTOGRAM, true, "Diffusion preprocessing."},
    [METRIC_EXECUTION] = {"diffusion_engine_exec_time_s", KIND_HISTOGRAM, true,
                          "Execution in the diffusion engine."},
    [METRIC_EXECUTION_PER_STEP] = {"diffusion_exec_per_step_s", KIND_HISTOGRAM, false,
                                   "Diffusion execution over its steps."},
    [METRIC_FORWARD] = {"forward_time_s", KIND_HISTOGRAM, true, "The denoising loop."},
    [METRIC_DENOISE_STEP] = {"denoise_step_latency_s", KIND_HISTOGRAM, false,
                             "An image's denoising loop over its steps."},
    [METRIC_VAE_DECODE] = {"vae_decode_time_s", KIND_HISTOGRAM, true, "VAE decoding."},
    [METRIC_KV_LOAD] = {"kv_recv_time_s", KIND_HISTOGRAM, true,
                        "Loading the KV cache for diffusion."},
    [METRIC_POSTPROCESS] = {"postprocess_time_s", KIND_HISTOGRAM, true,
                            "Diffusion postprocessing."},
    [METRIC_WAITING] = {"scheduler_num_waiting_reqs", KIND_GAUGE, false,
                        "Requests that wait in a stage's scheduler."},
    [METRIC_PEAK_MEMORY] = {"peak_memory_mb", KIND_GAUGE, false, "Peak GPU memory."},
    [METRIC_FIRST_CHUNK] = {"first_chunk_ms", KIND_HISTOGRAM, false,
                            "From a request's start to a stream's first chunk."},
    [METRIC_FIRST_AUDIO] = {NULL, KIND_HISTOGRAM, false,
                            "From a request's start to its first audio."},
    [METRIC_FIRST_IMAGE] = {NULL, KIND_HISTOGRAM, false,
                            "From a request's start to its first image."},
    [METRIC_CHUNK_GAP] = {"chunk_gap_ms", KIND_HISTOGRAM, true,
                          "From one chunk of a stream to the next."},
    [METRIC_UNDERRUN] = {"audio_underrun_s", KIND_HISTOGRAM, false,
                         "The longest that playback of a stream would have stalled."},
    [METRIC_CONTINUOUS] = {"audio_continuity_ok", KIND_COUNTER, true,
                           "Audio streams with an underrun of at most 100 ms."},
    [METRIC_TRANSFERS] = {"transfers", KIND_COUNTER, true, NULL},
    [METRIC_TRANSFER_BYTES] = {"transfer_size_bytes", KIND_HISTOGRAM, true,
                               "The size of a transfer."},
    [METRIC_TRANSFER_TX] = {"transfer_tx_ms", KIND_HISTOGRAM, true,
                            "Encoding and submitting a transfer."},
    [METRIC_TRANSFER_IN_FLIGHT] = {"transfer_in_flight_ms", KIND_HISTOGRAM, true,
                                   "From a transfer's send to its receive."},
    [METRIC_TRANSFER_RX] = {"transfer_rx_ms", KIND_HISTOGRAM, true, "Decoding a transfer."},
    [METRIC_TRANSFER_TIME] = {"transfer_total_ms", KIND_HISTOGRAM, true, NULL},
    [METRIC_TRANSFER_RATE] = {"transfer_mbps", KIND_HISTOGRAM, false, NULL},
    [METRIC_INTERVAL] = {NULL, KIND_HISTOGRAM, true, "Intervals within a stage."},
    [METRIC_HOP] = {NULL, KIND_HISTOGRAM, true,
                    "Latencies between stages; an early hop counts as 0."},
    [METRIC_SPAN] = {NULL, KIND_HISTOGRAM, true, "Finished spans."},
    [METRIC_SPAN_ITEMS] = {NULL, KIND_COUNTER, true, "What finished spans say they processed."},
    [METRIC_GAUGE] = {NULL, KIND_GAUGE, false, "A gauge's latest value."},
    [METRIC_REQUESTS_RUNNING] = {NULL, KIND_GAUGE, false, "Requests that are running."},
    [METRIC_REQUESTS_WAITING] = {NULL, KIND_GAUGE, false, "Requests that wait to be scheduled."},
    [METRIC_POOL_CAPACITY] = {NULL, KIND_GAUGE, false, "A pool's size."},
    [METRIC_POOL_USED] = {NULL, KIND_GAUGE, false, "What is neither available nor evictable."},
    [METRIC_POOL_USAGE] = {NULL, KIND_GAUGE, false, "The used share of a pool."},
    [METRIC_POOL_AVAILABLE] = {NULL, KIND_GAUGE, false, "What is free in a pool."},
    [METRIC_POOL_EVICTABLE] = {NULL, KIND_GAUGE, false, "What a cache could give back to a pool."},
    [METRIC_POOL_HELD] = {NULL, KIND_GAUGE, false, "What streaming sessions hold of a pool."},
    [METRIC_KV_USED] = {NULL, KIND_GAUGE, false,
                        "Used tokens of the full or the SWA pool, whichever has more."},
    [METRIC_KV_USAGE] = {NULL, KIND_GAUGE, false, "The higher usage of the full and the SWA pool."},
    [METRIC_MAX_USAGE] = {NULL, KIND_GAUGE, false,
                          "The highest usage of the full, SWA and Mamba pools."},
    [METRIC_ROUNDED_USAGE] = {NULL, KIND_GAUGE, false,
                              "The highest usage of the full, SWA and Mamba pools, rounded."},
    [METRIC_SESSIONS] = {NULL, KIND_GAUGE, false, "Streaming sessions."},
    [METRIC_SESSION_REQUESTS] = {NULL, KIND_GAUGE, false,
                                 "Request slots that streaming sessions hold."},
    [METRIC_STORED] = {NULL, KIND_COUNTER, true,
                       "Events, spans and gauge values stored, with those that have expired."},
    [METRIC_EXPIRED] = {NULL, KIND_COUNTER, true,
                        "Events, spans and gauge values that retention has deleted."},
    [METRIC_LOST] = {NULL, KIND_COUNTER, true, "What hoptrace lost or shortened, by cause."},
    [METRIC_UNCOUNTED] = {NULL, KIND_GAUGE, false,
                          "1 if there is a loss of that cause that could not be counted."},
    [METRIC_SKIPPED_LINES] = {NULL, KIND_COUNTER, true, "Bad lines of imported files."},
    [METRIC_COLLECTOR_LIVE] = {NULL, KIND_GAUGE, false, "1 while a collector writes the trace."},
    [METRIC_SPOOL_BYTES] = {NULL, KIND_GAUGE, false, "What waits in the spool to be loaded."},
    [METRIC_READABLE] = {NULL, KIND_GAUGE, false,
                         "0 while the trace cannot be read, and the other figures stand still."},
    [METRIC_OVERTAKEN] = {NULL, KIND_COUNTER, true,
                          "Readings that found rows expired before they were counted here."},
    [METRIC_PARTIAL] = {NULL, KIND_COUNTER, true,
                        "Requests that ended with their start expired or too far back."},
    [METRIC_FOLDED] =
        {NULL, KIND_COUNTER, true,
         "Observations past the limit on series: counted under (other), or of gauges left out."},
};

static const double slow[] = {0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, INFINITY};
static const double fast[] = {0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                              0.5,   1,     2.5,  5,     10,   60,  INFINITY};
static const double wide[] = {1e-5, 2.5e-5, 1e-4, 2.5e-4, 0.001, 0.0025, 0.005,
                              0.01, 0.025,  0.05, 0.1,    0.25,  0.5,    1,
                              2.5,  5,      10,   30,     60,    300,    INFINITY};
static const double ratios[] = {0.1, 0.25, 0.5, 0.75, 0.9, 1, 1.25, 1.5, 2, 5, 10, INFINITY};
static const double sizes[] = {0x1p10, 0x1p12, 0x1p14, 0x1p16, 0x1p18,  0x1p20,
                               0x1p22, 0x1p24, 0x1p26, 0x1p28, INFINITY};
static const double areas[] = {0x1p16, 0x1p18, 0x1p19, 0x1p20, 0x1p21,
                               0x1p22, 0x1p23, 0x1p24, 0x1p26, INFINITY};
static const double steps[] = {1, 2, 4, 8, 16, 20, 25, 30, 40, 50, 100, INFINITY};
static const double rates[] = {1, 5, 10, 25, 50, 100, 250, 500, 1000, 5000, INFINITY};

/* clang-format off */
#define MODEL {"model_name", TRAIT_MODEL}
#define STAGE MODEL, {"stage", TRAIT_STAGE}
#define REPLICA STAGE, {"replica", TRAIT_REPLICA}
#define PARALLEL {"tp_rank", TRAIT_TP_RANK}, {"pp_rank", TRAIT_PP_RANK}, {"dp_rank", TRAIT_DP_RANK}
#define RANKS REPLICA, {"rank", TRAIT_RANK}, PARALLEL
#define ROUTE MODEL, {"from_stage", TRAIT_STAGE}, {"from_replica", TRAIT_REPLICA}, \
              {"to_stage", TRAIT_TO_STAGE}, {"to_replica", TRAIT_TO_REPLICA}
#define NAME(label) {label, TRAIT_NAME}
#define DETAIL(label) {label, TRAIT_DETAIL}
#define STREAM REPLICA, {"to_stage", TRAIT_TO_STAGE}, DETAIL("modality")
#define BY(...) (const struct label[]){__VA_ARGS__, {NULL, 0}}
#define ALONE (const struct label[]){{NULL, 0}}

#define OWN(metric, name, labels, bounds, scale) \
    {METRIC_##metric, "hoptrace_" name, labels, bounds, scale, NULL, false}
#define OMNI(metric, name, labels, bounds, scale) \
    {METRIC_##metric, "vllm_omni:" name, labels, bounds, scale, NULL, false}
#define OMNI_SUM(metric, name, labels) \
    {METRIC_##metric, "vllm_omni:" name, labels, NULL, 1, NULL, true}
#define SGLANG(metric, name, pool) \
    {METRIC_##metric, "sglang:" name, BY(REPLICA, PARALLEL), NULL, 1, pool, false}

#define MS 1e-3
#define NS 1e-9

const struct family families[] = {
    OWN(INTERVAL, "interval_seconds", BY(REPLICA, NAME("interval")), wide, NS),
    OWN(HOP, "hop_seconds", BY(ROUTE, NAME("kind")), wide, NS),
    OWN(SPAN, "span_seconds", BY(REPLICA, NAME("name"), DETAIL("device")), wide, NS),
    OWN(SPAN_ITEMS, "span_items_total", BY(REPLICA, NAME("name"), DETAIL("device")), NULL, 1),
    OWN(GAUGE, "value", BY(RANKS, NAME("name")), NULL, 1),

    OWN(END_TO_END, "request_seconds", BY(MODEL), wide, MS),
    OWN(FINISHED, "requests_finished_total", BY(MODEL, DETAIL("finished_reason")), NULL, 1),
    OWN(FAILED, "requests_failed_total", BY(MODEL, DETAIL("reason")), NULL, 1),
    OWN(QUEUE_WAIT, "queue_wait_seconds", BY(REPLICA), wide, MS),
    OWN(IN_QUEUE, "stage_in_queue_seconds", BY(REPLICA), wide, MS),
    OWN(KV_WAIT, "kv_wait_seconds", BY(REPLICA, DETAIL("connector_type")), wide, 1),
    OWN(GENERATION_TIME, "generation_seconds", BY(REPLICA), wide, MS),
    OWN(TOKENS_IN, "tokens_in_total", BY(REPLICA), NULL, 1),
    OWN(TOKENS_OUT, "tokens_out_total", BY(REPLICA), NULL, 1),
    OWN(TOKEN_RATE, "tokens_per_second", BY(REPLICA), rates, 1),
    OWN(AUDIO_FRAMES, "audio_frames_total", BY(REPLICA), NULL, 1),
    OWN(AUDIO_DURATION, "audio_duration_seconds", BY(REPLICA), slow, 1),
    OWN(AUDIO_RTF, "audio_rtf", BY(REPLICA), ratios, 1),
    OWN(AUDIO_SKIPPED, "audio_skipped_total", BY(REPLICA, DETAIL("reason")), NULL, 1),
    OWN(IMAGES, "images_total", BY(REPLICA), NULL, 1),
    OWN(PIXELS, "image_pixels", BY(REPLICA), areas, 1),
    OWN(VIDEO_FRAMES, "video_frames_total", BY(REPLICA), NULL, 1),
    OWN(STEPS, "diffusion_steps", BY(REPLICA), steps, 1),
    OWN(PREPROCESS, "diffusion_preprocess_seconds", BY(REPLICA), fast, 1),
    OWN(EXECUTION, "diffusion_exec_seconds", BY(REPLICA), slow, 1),
    OWN(EXECUTION_PER_STEP, "diffusion_exec_per_step_seconds", BY(REPLICA), fast, 1),
    OWN(FORWARD, "diffusion_forward_seconds", BY(REPLICA), slow, 1),
    OWN(DENOISE_STEP, "denoise_step_seconds", BY(REPLICA), fast, 1),
    OWN(VAE_DECODE, "vae_decode_seconds", BY(REPLICA), slow, 1),
    OWN(KV_LOAD, "diffusion_kv_load_seconds", BY(REPLICA), fast, 1),
    OWN(POSTPROCESS, "diffusion_postprocess_seconds", BY(REPLICA), fast, 1),
    OWN(WAITING, "stage_waiting_requests", BY(REPLICA), NULL, 1),
    OWN(REQUESTS_RUNNING, "requests_running", BY(REPLICA), NULL, 1),
    OWN(REQUESTS_WAITING, "requests_waiting", BY(REPLICA), NULL, 1),
    OWN(PEAK_MEMORY, "peak_memory_bytes", BY(REPLICA), NULL, 0x1p20),
    OWN(FIRST_CHUNK, "first_chunk_seconds", BY(STREAM), wide, MS),
    OWN(CHUNK_GAP, "chunk_gap_seconds", BY(STREAM), wide, MS),
    OWN(UNDERRUN, "audio_underrun_seconds", BY(STREAM), fast, 1),
    OWN(CONTINUOUS, "audio_continuous_total", BY(STREAM), NULL, 1),
    OWN(TRANSFER_BYTES, "transfer_size_bytes", BY(ROUTE), sizes, 1),
    OWN(TRANSFER_TX, "transfer_tx_seconds", BY(ROUTE), wide, MS),
    OWN(TRANSFER_IN_FLIGHT, "transfer_in_flight_seconds", BY(ROUTE), wide, MS),
    OWN(TRANSFER_RX, "transfer_rx_seconds", BY(ROUTE), wide, MS),

    OWN(POOL_CAPACITY, "pool_capacity", BY(RANKS, NAME("pool")), NULL, 1),
    OWN(POOL_USED, "pool_used", BY(RANKS, NAME("pool")), NULL, 1),
    OWN(POOL_USAGE, "pool_usage_ratio", BY(RANKS, NAME("pool")), NULL, 1),
    OWN(POOL_AVAILABLE, "pool_available", BY(RANKS, NAME("pool")), NULL, 1),
    OWN(POOL_EVICTABLE, "pool_evictable", BY(RANKS, NAME("pool")), NULL, 1),
    OWN(POOL_HELD, "pool_session_held", BY(RANKS, NAME("pool")), NULL, 1),
    OWN(KV_USED, "kv_used_tokens", BY(RANKS), NULL, 1),
    OWN(KV_USAGE, "kv_usage_ratio", BY(RANKS), NULL, 1),
    OWN(MAX_USAGE, "max_pool_usage_ratio", BY(RANKS), NULL, 1),
    OWN(SESSIONS, "streaming_sessions", BY(RANKS), NULL, 1),
    OWN(SESSION_REQUESTS, "session_held_requests", BY(RANKS), NULL, 1),

    OWN(STORED, "stored_total", ALONE, NULL, 1),
    OWN(EXPIRED, "expired_total", ALONE, NULL, 1),
    OWN(LOST, "lost_total", BY(NAME("cause")), NULL, 1),
    OWN(UNCOUNTED, "uncounted_loss", BY(NAME("cause")), NULL, 1),
    OWN(SKIPPED_LINES, "skipped_lines_total", ALONE, NULL, 1),
    OWN(COLLECTOR_LIVE, "collector_live", ALONE, NULL, 1),
    OWN(SPOOL_BYTES, "spool_waiting_bytes", ALONE, NULL, 1),
    OWN(READABLE, "trace_readable", ALONE, NULL, 1),
    OWN(OVERTAKEN, "overtaken_total", ALONE, NULL, 1),
    OWN(PARTIAL, "partial_requests_total", ALONE, NULL, 1),
    OWN(FOLDED, "folded_total", ALONE, NULL, 1),

    OMNI_SUM(REQUESTS_RUNNING, "num_requests_running", BY(MODEL)),
    OMNI_SUM(REQUESTS_WAITING, "num_requests_waiting", BY(MODEL)),
    OMNI(FINISHED, "requests_success_total", BY(MODEL, DETAIL("finished_reason")), NULL, 1),
    OMNI(FAILED, "requests_failed_total", BY(MODEL, DETAIL("reason")), NULL, 1),
    OMNI(PROMPT_TOKENS, "prompt_tokens_total", BY(MODEL), NULL, 1),
    OMNI(TOKENS_OUT, "generation_tokens_total", BY(MODEL), NULL, 1),
    OMNI(IMAGES, "image_count_total", BY(MODEL), NULL, 1),
    OMNI(END_TO_END, "e2e_request_latency_s", BY(MODEL), slow, MS),
    OMNI(QUEUE_WAIT, "request_queue_wait_s", BY(MODEL), slow, MS),
    OMNI(STEPS, "num_inference_steps", BY(MODEL), steps, 1),
    OMNI(PIXELS, "image_pixels", BY(MODEL), areas, 1),
    OMNI(GENERATION_TIME, "stage_gen_time_s", BY(STAGE, DETAIL("stage_type")), slow, MS),
    OMNI_SUM(WAITING, "stage_waiting_requests", BY(STAGE)),
    OMNI(PEAK_MEMORY, "peak_memory_mb", BY(STAGE), NULL, 1),
    OMNI(IN_QUEUE, "stage_in_queue_s", BY(STAGE), fast, MS),
    OMNI(KV_WAIT, "kv_wait_s", BY(MODEL, DETAIL("connector_type")), slow, 1),
    OMNI(FIRST_AUDIO, "audio_ttfp_s", BY(REPLICA), slow, MS),
    OMNI(AUDIO_DURATION, "audio_duration_s", BY(REPLICA), slow, 1),
    OMNI(AUDIO_RTF, "audio_rtf", BY(REPLICA), ratios, 1),
    OMNI(UNDERRUN, "audio_underrun_s", BY(REPLICA), fast, 1),
    OMNI(AUDIO_FRAMES, "audio_frames_total", BY(REPLICA), NULL, 1),
    OMNI(CONTINUOUS, "audio_continuity_ok_total", BY(REPLICA, NAME("threshold_ms")), NULL, 1),
    OMNI(AUDIO_SKIPPED, "audio_skipped_requests_total", BY(REPLICA, DETAIL("reason")), NULL, 1),
    OMNI(EXECUTION, "diffusion_exec_s", BY(REPLICA), slow, 1),
    OMNI(FORWARD, "diffusion_forward_s", BY(REPLICA), slow, 1),
    OMNI(VAE_DECODE, "vae_decode_s", BY(REPLICA), slow, 1),
    OMNI(FIRST_IMAGE, "image_ttfp_s", BY(REPLICA), slow, MS),
    OMNI(EXECUTION_PER_STEP, "diffusion_exec_per_step_s", BY(REPLICA), fast, 1),
    OMNI(PREPROCESS, "diffusion_preprocess_s", BY(REPLICA), fast, 1),
    OMNI(POSTPROCESS, "diffusion_postprocess_s", BY(REPLICA), fast, 1),
    OMNI(KV_LOAD, "diffusion_kv_load_s", BY(REPLICA), fast, 1),
    OMNI(DENOISE_STEP, "denoise_step_latency_s", BY(REPLICA), fast, 1),
    OMNI(TRANSFER_BYTES, "transfer_size_bytes", BY(ROUTE), sizes, 1),
    OMNI(TRANSFER_TX, "transfer_tx_s", BY(ROUTE), fast, MS),
    OMNI(TRANSFER_RX, "transfer_rx_s", BY(ROUTE), fast, MS),
    OMNI(TRANSFER_IN_FLIGHT, "transfer_in_flight_s", BY(ROUTE), fast, MS),

    SGLANG(POOL_CAPACITY, "max_total_num_tokens", "full"),
    SGLANG(KV_USED, "num_used_tokens", NULL),
    SGLANG(ROUNDED_USAGE, "token_usage", NULL),
    SGLANG(POOL_USAGE, "full_token_usage", "full"),
    SGLANG(POOL_USAGE, "swa_token_usage", "swa"),
    SGLANG(POOL_USAGE, "mamba_usage", "mamba"),
    SGLANG(POOL_AVAILABLE, "kv_available_tokens", "full"),
    SGLANG(POOL_EVICTABLE, "kv_evictable_tokens", "full"),
    SGLANG(POOL_USED, "kv_used_tokens", "full"),
    SGLANG(POOL_AVAILABLE, "swa_available_tokens", "swa"),
    SGLANG(POOL_EVICTABLE, "swa_evictable_tokens", "swa"),
    SGLANG(POOL_USED, "swa_used_tokens", "swa"),
    SGLANG(POOL_AVAILABLE, "mamba_available_tokens", "mamba"),
    SGLANG(POOL_EVICTABLE, "mamba_evictable_tokens", "mamba"),
    SGLANG(POOL_USED, "mamba_used_tokens", "mamba"),
};
/* clang-format on */

const size_t family_count = COUNT_OF(families);

static const struct {
    const char *option;
    const char *prefix;
    enum name_set set;
} name_sets[] = {
    {"hoptrace", "hoptrace_", NAMES_OWN},
    {"vllm-omni", "vllm_omni:", NAMES_VLLM_OMNI},
    {"sglang", "sglang:", NAMES_SGLANG},
};

enum name_set family_set(const struct family *family)
{
    for (size_t i = 0; i < COUNT_OF(name_sets); i++) {
        if (strncmp(family->name, name_sets[i].prefix, strlen(name_sets[i].prefix)) == 0)
            return name_sets[i].set;
    }
    return NAMES_OWN;
}

unsigned name_sets_of(const char *list)
{
    unsigned sets = NAMES_OWN;

    for (const char *at = list; at && *at; at += *at == ',') {
        struct text name = {at, strcspn(at, ",")};
        size_t i = 0;

        while (i < COUNT_OF(name_sets) && !text_equals(name, text_of(name_sets[i].option)))
            i++;
        if (i == COUNT_OF(name_sets))
            return 0;
        sets |= name_sets[i].set;
        at += name.bytes;
    }
    return sets;
}
