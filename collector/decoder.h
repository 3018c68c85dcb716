/* Turns spool batches into rows for the writer, checking every length and id. */
#pragma once

#include "proto/batch.h"
#include "storage/writer.h"

struct decoder;

struct decoder *decoder_new(struct writer *writer, const struct recording *recording);
void decoder_free(struct decoder *decoder);

/* Forgets all names, since a segment repeats those that it uses. */
void decoder_begin_segment(struct decoder *decoder, const struct ht_spool_header *header);

/* Any batch but records. Taking one twice does no harm. */
void decoder_take_description(struct decoder *decoder, const struct ht_batch *batch,
                              struct text payload);

/* Takes up to `limit` records off the reader. */
int decoder_take_records(struct decoder *decoder, uint64_t process, struct ht_reader *reader,
                         size_t limit);

/* Notes a loss that cannot be counted. Process 0 stands for the whole recording. */
void decoder_note_unknown_loss(struct decoder *decoder, uint64_t process, const char *cause);
