/* The record decoder. The input is a 16-bit length, a name log that long, and a ring's bytes. */
#include "collector/decoder.h"
#include "proto/hash.h"
#include "tests/fuzz/invariants.h"

/* Making a trace takes a hundred times as long as decoding, so most inputs share one. */
enum {
    CHECKED_ONE_IN = 64,
    SHARING_INPUTS = 2048,
};

struct target {
    struct writer *writer;
    struct recording recording;
    int inputs;
    int64_t published;
};

static void decode(struct target *target, struct text log, struct ht_reader records)
{
    const struct ht_anchor anchors[] = {{1, 1, 1}, {UINT64_C(1) << 60, INT64_C(1) << 60, 1}};
    struct batch_rest rest = {1, records, (uint32_t)((records.end - records.at) / 40)};
    struct decoder *decoder;

    if (!target->inputs++) {
        target->writer = new_writer();
        target->recording = (struct recording){.channel = TEXT("fuzz")};
        require(writer_add_recording(target->writer, &target->recording) == 0);
    }
    target->published += rest.records;
    decoder = decoder_new(target->writer, &target->recording);
    decoder_begin_segment(decoder, &(struct ht_spool_header){0});
    decoder_take_description(decoder, &(struct ht_batch){.type = HT_BATCH_ANCHORS},
                             (struct text){(const char *)anchors, sizeof(anchors)}, true);
    decoder_take_description(decoder, &(struct ht_batch){.type = HT_BATCH_NAMES, .process = 1}, log,
                             true);
    require(decoder_take_records(decoder, &rest, SIZE_MAX) == 0);
    decoder_free(decoder);
}

static void check(struct target *target)
{
    struct trace *trace = trace_of(target->writer);
    int64_t dropped = database_run(trace->database, "SELECT dropped FROM processes", NO_PARAMETERS);

    require(check_trace(trace) + dropped == target->published);
    trace_close(trace);
    *target = (struct target){0};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static struct target shared;
    struct target own = {0};
    struct target *target = ht_hash(0, data, bytes) % CHECKED_ONE_IN ? &shared : &own;
    size_t log_bytes = bytes < 2 ? 0 : (size_t)(data[0] | data[1] << 8);

    if (2 + log_bytes > bytes)
        return 0;
    decode(target, (struct text){(const char *)data + 2, log_bytes},
           (struct ht_reader){data + 2 + log_bytes, data + bytes});
    if (target == &own || target->inputs == SHARING_INPUTS)
        check(target);
    return 0;
}
