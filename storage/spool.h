/* The spool: a folder of numbered, append-only segments beside the trace. */
#pragma once

#include "proto/batch.h"
#include "storage/filesystem.h"
#include "storage/origin.h"
#include "storage/spool_lock.h"

/* A segment is closed by the first round that takes it past this, or past a quarter of the limit.
 */
#define SPOOL_SEGMENT_BYTES (INT64_C(32) << 20)
#define SPOOL_LIMIT_MIN_BYTES (INT64_C(4) << 20)

struct spool {
    char *path;
    int directory_fd;
    struct spool_lock lock;
    struct filesystem filesystem;
    _Atomic int64_t bytes; /* of all segments; who appends to one adds to it */
    _Atomic int64_t shared_segment;
};

enum spool_state spool_state_of(const char *trace_path);
int64_t spool_bytes_after(const char *trace_path, struct spool_position position);

/* Creates the folder if need be, and locks it. -EBUSY if another collector has. */
int spool_open(struct spool *spool, const char *trace_path);

/* Also removes the folder, if no segment is left in it. */
void spool_close(struct spool *spool);

/* The numbers of the oldest and newest segments, or 0 if there are none. */
void spool_segments(const struct spool *spool, int64_t *first, int64_t *last);

/* Each returns a descriptor. Creation leaves either no segment or one with a whole header. */
int spool_create_segment(struct spool *spool, int64_t number, const struct ht_spool_header *header);
int spool_open_segment(const struct spool *spool, int64_t number, struct ht_spool_header *header);

/* Removes the segments below `end`, oldest first. */
void spool_remove_segments(struct spool *spool, int64_t end);

/* Sets `bytes` from the files. */
void spool_measure(struct spool *spool);

/* On a shared file system, sends the server what only this host's cache holds so far. That also
 * happens every second. */
void spool_share(struct spool *spool);

enum spool_batch_result {
    SPOOL_END, /* of the file, or of what can be followed in it */
    SPOOL_BATCH,
    SPOOL_DAMAGED_BATCH, /* the header is sound and the payload is not */
};

/* Reads the batch at *offset and moves past it. */
int spool_read_batch(const struct spool *spool, int fd, int64_t *offset, struct ht_batch *batch,
                     struct buffer *payload);
