/* Turns spool batches into rows for the writer, checking every length and id. */
#pragma once

#include "proto/batch.h"
#include "storage/writer.h"

struct decoder;

struct decoder *decoder_new(struct writer *writer, const struct recording *recording);
void decoder_free(struct decoder *decoder);

/* Forgets all names, since a segment repeats those that it uses. */
void decoder_begin_segment(struct decoder *decoder, const struct ht_spool_header *header);

/* Any batch but records. One that the trace has already is read only for its names and anchors. */
void decoder_take_description(struct decoder *decoder, const struct ht_batch *batch,
                              struct text payload, bool is_new);

/* What is left of a batch of records. */
struct batch_rest {
    uint64_t process;
    struct ht_reader reader;
    uint32_t records; /* that count in the books */
};

/* Takes up to `limit` records. With the last, counts those that could not be read as lost. */
int decoder_take_records(struct decoder *decoder, struct batch_rest *rest, size_t limit);

/* Counts all of them as lost. */
void decoder_set_aside(struct decoder *decoder, struct batch_rest *rest);

/* Call it when the writer's shape ids may have changed their meaning. */
void decoder_forget_shapes(struct decoder *decoder);

/* The name under which a worker's loss is stored, or NULL. */
const char *decoder_loss_name(enum ht_loss cause);

/* Notes a loss that cannot be counted. Process 0 stands for the whole recording. */
void decoder_note_unknown_loss(struct decoder *decoder, uint64_t process, const char *cause);
