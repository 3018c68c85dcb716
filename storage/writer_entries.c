/* Turns entries into staged rows, giving ids to their threads and requests. */
#include <errno.h>

#include "proto/clock.h"
#include "proto/limits.h"
#include "storage/failure.h"
#include "storage/sql.h"
#include "storage/writer_state.h"

enum {
    CACHED_THREADS_MAX = 1 << 16,
};

void writer_forget_threads(struct writer *writer)
{
    dictionary_clear(&writer->threads);
    writer->last_process = 0;
}

static uint32_t thread_id(struct writer *writer, const struct entry *entry)
{
    int64_t *id;

    if (entry->process == writer->last_process && entry->tid == writer->last_tid)
        return writer->last_thread;
    /* A thread that is forgotten merely gets a second row. */
    if (writer->threads.entries.count == CACHED_THREADS_MAX)
        dictionary_clear(&writer->threads);
    id = dictionary_slot(&writer->threads, entry->process,
                         (struct text){(const char *)&entry->tid, sizeof(entry->tid)});
    if (!*id) {
        *id = id_pool_take(&writer->thread_ids);
        database_run(writer->database, SQL_INSERT_THREAD,
                     PARAMETERS(INTEGER(*id), INTEGER(entry->process), OPTIONAL(entry->tid)));
    }
    writer->last_process = entry->process;
    writer->last_tid = entry->tid;
    return writer->last_thread = (uint32_t)*id;
}

static struct slice keep_metadata(struct chunk *chunk, struct text metadata)
{
    if (!metadata.bytes || text_equals(metadata, TEXT("{}")))
        return (struct slice){0};
    return buffer_keep(&chunk->staged.texts, metadata);
}

static void stage_span(struct writer *writer, const struct entry *entry, uint32_t run,
                       uint32_t shape)
{
    struct chunk *chunk = &writer->chunk;
    struct staged_span span = {.id = entry->span,
                               .parent = entry->parent,
                               .start_ns = entry->time_ns,
                               .duration_ns = entry->duration_ns,
                               .items = entry->items,
                               .shape = shape,
                               .thread = thread_id(writer, entry),
                               .metadata = keep_metadata(chunk, entry->metadata)};
    size_t first = chunk->staged.members.count;
    struct text members = entry->members;
    struct text member = entry->request;

    do {
        if (member.bytes)
            order_add(&chunk->staged.members,
                      request_ids_take(&writer->requests, chunk, run, member),
                      (int64_t)chunk->staged.spans.count);
    } while (next_member(&members, &member));
    /* A batch of one is that request's own span. */
    if (chunk->staged.members.count == first + 1 || entry->request.bytes)
        span.request = chunk->staged.members.at[first].key;
    *array_push(&chunk->staged.spans) = span;
    if (entry->duration_ns != HT_NO_VALUE)
        chunk_cover(chunk, entry->time_ns + entry->duration_ns);
    if (entry->span > writer->highest_span)
        writer->highest_span = entry->span;
}

static void note_last(struct tally *tally, int64_t time_ns, uint32_t shape, int64_t request)
{
    if (tally->last.shape && time_ns < tally->last.time_ns)
        return;
    tally->last.time_ns = time_ns;
    tally->last.shape = shape;
    tally->last.request = request;
}

static int stage(struct writer *writer, struct entry *entry, struct tally *tally)
{
    struct chunk *chunk = &writer->chunk;
    struct shape_choice shape = {entry->shape, entry->chunk_id, true};
    struct slice metadata = {0};
    int64_t request;

    if (entry->kind == ENTRY_SPAN_END) {
        *array_push(&chunk->staged.ends) = (struct staged_end){
            .span = entry->span,
            .items = entry->items,
            .end_ns = entry->ending == ENDING_WITHDRAWN ? HT_NO_VALUE : entry->time_ns,
            .start_ns = entry->ending == ENDING_MEASURED ? entry->time_ns - entry->duration_ns
                                                         : HT_NO_VALUE,
            .metadata = keep_metadata(chunk, entry->metadata)};
        return 0;
    }
    if (!shape.id)
        shape = shapes_choose(&writer->shapes, entry);
    if (!shape.id)
        return database_wait(writer->database)
                   ? writer->database->error
                   : fail(E2BIG, "more than %d, or %d MiB of, distinct stages and names",
                          HT_SHAPES_MAX, HT_SHAPES_MAX_BYTES >> 20);
    entry->shape = shape.has_metadata || entry->kind == ENTRY_SPAN ? shape.id : 0;
    entry->chunk_id = shape.chunk_id;
    if (entry->kind == ENTRY_SPAN) {
        stage_span(writer, entry, tally->run, shape.id);
        note_last(tally, entry->time_ns, shape.id,
                  chunk->staged.spans.at[chunk->staged.spans.count - 1].request);
        return 0;
    }
    if (!shape.has_metadata)
        metadata =
            buffer_keep(&chunk->staged.texts, entry->metadata.bytes ? entry->metadata : TEXT("{}"));
    if (entry->kind == ENTRY_GAUGE) {
        struct slice name = buffer_keep(&chunk->staged.texts, entry->request);

        *array_push(&chunk->staged.gauges) = (struct staged_gauge){
            entry->time_ns, name, entry->value, shape.id, thread_id(writer, entry), metadata};
        note_last(tally, entry->time_ns, shape.id, 0);
        return 0;
    }
    request = request_ids_take(&writer->requests, chunk, tally->run, entry->request);
    note_last(tally, entry->time_ns, shape.id, request);
    order_add(&chunk->staged.events_by_request, request, (int64_t)chunk->staged.events.count);
    *array_push(&chunk->staged.events) = (struct staged_event){
        {entry->time_ns, shape.chunk_id, shape.id, thread_id(writer, entry)}, metadata};
    chunk->staged.has_event_metadata |= !shape.has_metadata;
    if (entry->request.bytes)
        tally->marks |= writer->shapes.marks.at[shape.id];
    return 0;
}

int writer_add(struct writer *writer, struct entry *entry)
{
    struct tally *tally = &writer->tallies.at[entry->process];
    int error = database_known_error(writer->in_transaction ? writer->database
                                                            : writer_transaction(writer));

    if (!error)
        error = stage(writer, entry, tally);
    if (error)
        return error;
    if (!tally->process) {
        tally->process = entry->process;
        tally->earliest_ns = tally->latest_ns = entry->time_ns;
        *array_push(&writer->tallied) = entry->process;
    }
    tally->counts[entry->kind]++;
    if (entry->time_ns < tally->earliest_ns)
        tally->earliest_ns = entry->time_ns;
    if (entry->time_ns > tally->latest_ns)
        tally->latest_ns = entry->time_ns;
    chunk_cover(&writer->chunk, entry->time_ns);
    if (chunk_is_full(&writer->chunk))
        writer_start_flush(writer);
    return database_known_error(writer->database);
}

void writer_mark_request_as_cut(struct writer *writer, uint32_t run, struct text name)
{
    if (writer->chunk.staged.requests.count)
        writer_flush(writer);
    database_run(writer_transaction(writer), SQL_MARK_REQUEST_AS_CUT,
                 PARAMETERS(STRING(name), INTEGER(run)));
}

void writer_set_clock(struct writer *writer, int64_t clock_ns)
{
    if (chunk_is_old(&writer->chunk, clock_ns)) {
        writer_flush(writer);
        chunk_close(&writer->chunk);
    }
    writer->chunk.clock_ns = clock_ns;
}
