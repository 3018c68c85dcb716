/* Records an imagined site, with something for every view: a speech server of four processes, a
 * training job and a video detector. Prints what it recorded, as JSON.
 *
 * Every process plays the whole story from one seed, and records only its own part. Times are the
 * story's, so hours of it take a minute. */
#include <err.h>
#include <hoptrace.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum actor {
    COORDINATOR,
    FRONTEND,
    ACOUSTIC,
    VOCODER,
    LOADER_WORKER,
    TRAINER,
    DETECTOR,
    ACTORS,
};

static const char *const stages[ACTORS] = {"coordinator",  "frontend", "acoustic", "vocoder",
                                           "train_worker", "train",    "detector"};

enum {
    BATCH_REQUESTS = 4,
    ROUND_US = 100000,
    ROUNDS_IN_STEP = 64,
    ID_BYTES = 32,
};

struct request {
    char id[ID_BYTES];
    int64_t now_ns;
};

static enum actor self;
static uint64_t random_state = 1;
static int64_t free_ns[ACTORS]; /* when each is done with what it has been given */
static int64_t records, spans, hops;

#define ATTRS(...)                           \
    .attrs = (hoptrace_attr[]){__VA_ARGS__}, \
    .n_attrs = sizeof((hoptrace_attr[]){__VA_ARGS__}) / sizeof(hoptrace_attr)
#define INTEGER(key, value) hoptrace_int(hoptrace_intern(key), value)
#define SYMBOL(key, value) hoptrace_symbol(hoptrace_intern(key), hoptrace_intern(value))
#define WITH(...) ((struct hoptrace_record){__VA_ARGS__})
#define PLAIN WITH(0)

static uint64_t random_bits(void)
{
    return random_state = random_state * 6364136223846793005U + 1442695040888963407U;
}

static int64_t below(int64_t limit)
{
    return (int64_t)(random_bits() >> 33) % limit;
}

/* One in a thousand is a stall. */
static int64_t about_us(int64_t mean_us)
{
    int64_t time_ns = mean_us * 500 + below(mean_us * 1000);

    return below(1000) ? time_ns : 20 * time_ns;
}

static void record(enum actor actor, enum hoptrace_kind kind, const char *name,
                   const struct request *request, struct hoptrace_record fields)
{
    records++;
    if (actor != self)
        return;
    fields.size = sizeof(fields);
    fields.kind = kind;
    fields.flags |= HOPTRACE_HAS_TIME;
    fields.name = hoptrace_intern(name);
    fields.timestamp_ns = request->now_ns;
    fields.request_id = request->id[0] ? request->id : NULL;
    hoptrace_emit(&fields);
}

static void mark(enum actor actor, const char *name, struct request *request, int64_t after_us,
                 struct hoptrace_record fields)
{
    request->now_ns += about_us(after_us);
    record(actor, HOPTRACE_MARK, name, request, fields);
}

static void hop(enum actor from, enum actor to, struct request *request,
                struct hoptrace_record fields)
{
    request->now_ns += about_us(10);
    record(from, HOPTRACE_SENT, stages[to], request, fields);
    request->now_ns += about_us(200);
    request->now_ns = free_ns[to] > request->now_ns ? free_ns[to] : request->now_ns;
    record(to, HOPTRACE_RECEIVED, stages[from], request, WITH(.chunk_id = fields.chunk_id));
    hops++;
}

/* A span, whose phases take equal parts of it. They end with NULL. */
static void work(enum actor actor, const char *name, struct request *request, int64_t mean_us,
                 const char *const *phases, struct hoptrace_record fields)
{
    struct request phase = *request;
    hoptrace_span span = {0};
    int64_t parts = 1;

    fields.span = &span;
    fields.duration_ns = about_us(mean_us);
    record(actor, HOPTRACE_SPAN, name, request, fields);
    while (phases && phases[parts - 1])
        parts++;
    for (; phases && *phases; phases++) {
        record(actor, HOPTRACE_SPAN, *phases, &phase,
               WITH(.flags = HOPTRACE_HAS_PARENT, .parent = span,
                    .duration_ns = fields.duration_ns / parts, .items = HOPTRACE_NO_ITEMS));
        phase.now_ns += fields.duration_ns / parts;
    }
    spans += parts;
    free_ns[actor] = request->now_ns += fields.duration_ns;
}

static void admit(struct request *request)
{
    mark(COORDINATOR, "request_admission", request, 10, PLAIN);
    hop(COORDINATOR, FRONTEND, request, WITH(.chunk_id = HOPTRACE_NO_CHUNK));
    mark(FRONTEND, "preprocess_start", request, 50, PLAIN);
    mark(FRONTEND, "preprocess_end", request, 3000, WITH(ATTRS(INTEGER("words", 5 + below(55)))));
    mark(FRONTEND, "stage_complete", request, 50, PLAIN);
    free_ns[FRONTEND] = request->now_ns;
    hop(FRONTEND, ACOUSTIC, request,
        WITH(.chunk_id = HOPTRACE_NO_CHUNK, ATTRS(INTEGER("size_bytes", 4096))));
    mark(ACOUSTIC, "scheduler_queue_enter", request, 50, PLAIN);
}

static void answer(struct request *request)
{
    int64_t chunks = 1 + below(6);
    struct request audio = *request;

    request->now_ns = free_ns[ACOUSTIC];
    mark(ACOUSTIC, "scheduler_prefill_start", request, 50, PLAIN);
    work(ACOUSTIC, "LLM", request, 4000, (const char *[]){"attention", NULL}, WITH(.items = 40));
    mark(ACOUSTIC, "scheduler_first_emit", request, 50, PLAIN);
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        request->now_ns += about_us(2000);
        audio = *request;
        hop(ACOUSTIC, VOCODER, &audio, WITH(.chunk_id = chunk));
        work(VOCODER, "vocoder", &audio, 1500, NULL, WITH(.items = 1));
        hop(VOCODER, COORDINATOR, &audio,
            WITH(.chunk_id = chunk,
                 ATTRS(SYMBOL("modality", "audio"), INTEGER("audio_frames", 24000))));
    }
    mark(ACOUSTIC, "workload", request, 20,
         WITH(ATTRS(INTEGER("num_tokens_in", 12), INTEGER("num_tokens_out", 40 * chunks),
                    INTEGER("audio_duration_s", chunks))));
    mark(ACOUSTIC, "stage_complete", request, 50, PLAIN);
    free_ns[ACOUSTIC] = request->now_ns;
    mark(COORDINATOR, "terminal_response", &audio, 300, PLAIN);
}

static void serve(struct request requests[BATCH_REQUESTS], int64_t start_ns)
{
    const char *ids[BATCH_REQUESTS];
    struct request batch = {"", start_ns};

    for (size_t i = 0; i < BATCH_REQUESTS; i++) {
        /* Random, as real ids are; counting up would flatter the trace's index of them. */
        snprintf(requests[i].id, ID_BYTES, "req-%016" PRIx64, random_bits());
        requests[i].now_ns = start_ns += about_us(3000);
        admit(&requests[i]);
        ids[i] = requests[i].id;
        batch.now_ns = requests[i].now_ns > batch.now_ns ? requests[i].now_ns : batch.now_ns;
    }
    record(ACOUSTIC, HOPTRACE_GAUGE, "num_requests_waiting", &batch,
           WITH(.value = (double)below(9)));
    mark(ACOUSTIC, "pool", &batch, 10,
         WITH(ATTRS(SYMBOL("pool", "full"), INTEGER("capacity", 100000),
                    INTEGER("available", below(100000)))));
    work(ACOUSTIC, "latent_encoder", &batch, 8000, NULL,
         WITH(.items = BATCH_REQUESTS, .request_ids = ids, .n_request_ids = BATCH_REQUESTS));
    for (size_t i = 0; i < BATCH_REQUESTS; i++)
        answer(&requests[i]);
}

static void train(int64_t number, int64_t start_ns)
{
    struct request batch = {"", start_ns};
    struct request waiting = {"", start_ns};

    snprintf(batch.id, ID_BYTES, "train/e0/w0/b%" PRId64, number);
    work(LOADER_WORKER, "loader_fetch", &batch, 30000,
         (const char *[]){"decode", "loader_collate", NULL}, WITH(.items = 8));
    hop(LOADER_WORKER, TRAINER, &batch, WITH(.chunk_id = HOPTRACE_NO_CHUNK));
    work(TRAINER, "loader_wait", &waiting, 10000, NULL, WITH(.items = HOPTRACE_NO_ITEMS));
    work(TRAINER, "loader_step", &batch, 30000, (const char *[]){"forward", NULL},
         WITH(.items = HOPTRACE_NO_ITEMS));
}

static void detect(int64_t number, int64_t start_ns)
{
    struct request none = {"", start_ns};

    if (number == 0)
        mark(DETECTOR, "video", &none, 10, WITH(ATTRS(SYMBOL("model", "detr"))));
    work(DETECTOR, "frame", &none, 20000, (const char *[]){"decode", "gpu", "postprocess", NULL},
         WITH(.items = below(9), ATTRS(INTEGER("index", number))));
    record(DETECTOR, HOPTRACE_GAUGE, "gpu_allocated_mb", &none,
           WITH(.value = (double)(900 + below(100))));
}

static void play(int64_t wanted, pthread_barrier_t *in_step)
{
    struct request requests[BATCH_REQUESTS], first = {0}, middle = {0};
    int64_t round = 0;

    hoptrace_set_stage(stages[self]);
    if (self == LOADER_WORKER)
        hoptrace_set_labels("loader_worker=0");
    do {
        int64_t start_ns = INT64_C(1750000000000000000) + round * ROUND_US * 1000;

        serve(requests, start_ns);
        train(round, start_ns);
        detect(round, start_ns);
        first = round ? first : requests[0];
        middle = round && records > wanted / 2 ? middle : requests[0];
        /* Otherwise one process would run hours ahead, and a request's rows lie far apart. */
        if (++round % ROUNDS_IN_STEP == 0)
            pthread_barrier_wait(in_step);
    } while (records < wanted);
    if (self == COORDINATOR)
        printf("{\"records\": %" PRId64 ", \"spans\": %" PRId64 ", \"hops\": %" PRId64
               ", \"rounds\": %" PRId64 ", \"served\": %" PRId64
               ", \"ids\": [\"%s\", \"%s\", \"%s\"]}\n",
               records, spans, hops, round, round * BATCH_REQUESTS, first.id, middle.id,
               requests[BATCH_REQUESTS - 1].id);
}

int main(int count, char **words)
{
    pthread_barrier_t *in_step =
        mmap(NULL, sizeof(*in_step), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    int failures = 0;

    if (count != 2 || in_step == MAP_FAILED)
        errx(2, "usage: mixed RECORDS");
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(in_step, &shared, ACTORS);
    for (self = 0; self < ACTORS; self++) {
        pid_t child = fork();

        if (child < 0)
            err(1, "fork");
        if (child == 0) {
            play(strtoll(words[1], NULL, 10), in_step);
            return 0;
        }
    }
    for (int status; wait(&status) > 0;)
        failures += status != 0;
    return failures > 0;
}
