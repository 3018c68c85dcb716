/* Recovery of a spool. The input is a segment; if its length is even, its checksums are made
 * right first, since the fuzzer would never get past them. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "collector/collector.h"
#include "tests/fuzz/invariants.h"

static void reseal(unsigned char *data, size_t bytes)
{
    struct ht_batch batch;

    for (size_t at = sizeof(struct ht_spool_header); at + sizeof(batch) <= bytes;
         at += sizeof(batch) + batch.bytes) {
        memcpy(&batch, data + at, sizeof(batch));
        if (batch.bytes > bytes - at - sizeof(batch))
            return;
        ht_batch_seal(&batch, data + at + sizeof(batch));
        memcpy(data + at, &batch, sizeof(batch));
    }
}

static void leave_as_killed(const char *path, const uint8_t *data, size_t bytes)
{
    struct recording recording = {.channel = TEXT("fuzz")};
    unsigned char *copy = memcpy(allocate_zeroed(bytes), data, bytes);
    struct writer *writer;
    struct spool spool;
    int fd;

    /* Of no boot, so that recovery looks for no channel on this host. */
    memset(copy + offsetof(struct ht_spool_header, boot_id), '-', 40);
    if (bytes % 2 == 0)
        reseal(copy, bytes);
    require(writer_open(&writer, path, WRITER_BATCH) == 0);
    require(writer_add_recording(writer, &recording) == 0);
    require(writer_commit(writer, &recording) == 0);
    writer_close(writer);
    require(spool_open(&spool, path) == 0);
    fd = spool_create_segment(&spool, 1, &(struct ht_spool_header){0});
    require(pwrite(fd, copy, bytes, 0) == (ssize_t)bytes);
    close(fd);
    spool_close(&spool);
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct collector_status status;
    struct trace *trace;
    struct spool spool;
    char path[64];

    if (bytes < sizeof(struct ht_spool_header))
        return 0;
    /* In memory, since a recovery syncs. */
    snprintf(path, sizeof(path), HT_SHM_DIRECTORY "/fuzz-hoptrace-%d.db", getpid());
    leave_as_killed(path, data, bytes);
    /* It may refuse the segment, but must leave a sound trace either way. */
    collector_recover(
        &(struct collector_options){.trace_path = path, .io = IO_POLL, .notice = ignore_message},
        &status);
    require(trace_open(&trace, path) == 0);
    check_trace(trace);
    require(!status.recording || trace->recordings.at[1].finished);
    trace_close(trace);
    require(spool_open(&spool, path) == 0);
    spool_remove_segments(&spool, INT64_MAX);
    spool_close(&spool);
    unlink(path);
    return 0;
}
