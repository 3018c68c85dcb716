/* Keeps the books on runs, recordings, processes, losses and imported files. */
#include <errno.h>

#include "storage/failure.h"
#include "storage/sql.h"
#include "storage/writer_state.h"

static uint32_t find_run(struct writer *writer, struct text name)
{
    return (uint32_t)database_run(writer_transaction(writer), SQL_FIND_RUN,
                                  PARAMETERS(STRING(name)));
}

bool writer_has_run(struct writer *writer, struct text name)
{
    return find_run(writer, name) != 0;
}

int64_t writer_span_base(struct writer *writer)
{
    writer_transaction(writer);
    return writer->highest_span > writer->inserter.last_span ? writer->highest_span
                                                             : writer->inserter.last_span;
}

int writer_add_recording(struct writer *writer, struct recording *recording)
{
    uint32_t known_run = find_run(writer, recording->run_name);

    recording->run = known_run ? known_run
                               : (uint32_t)database_insert(writer->database, SQL_INSERT_RUN,
                                                           PARAMETERS(STRING(recording->run_name)));
    recording->span_base = writer_span_base(writer);
    recording->id =
        recording->channel.at
            ? 0
            : database_run(writer->database, SQL_FIND_IMPORT,
                           PARAMETERS(INTEGER(recording->run), STRING(recording->host)));
    if (!recording->id)
        recording->id = database_insert(
            writer->database, SQL_INSERT_RECORDING,
            PARAMETERS(
                INTEGER(recording->run), STRING(recording->host), INTEGER(recording->started_ns),
                INTEGER(recording->ended_ns), STRING(recording->channel), STRING(recording->io),
                STRING(recording->on_full), STRING(recording->clock), INTEGER(recording->span_base),
                OPTIONAL(recording->retention.age_ns), OPTIONAL(recording->retention.max_bytes)));
    *array_push(&writer->recordings) = recording->id;
    if (!known_run)
        request_ids_note_new_run(&writer->requests, recording->run);
    return writer->database->error;
}

int writer_find_recording(struct writer *writer, struct recording *recording)
{
    struct database *database = writer_transaction(writer);
    sqlite3_stmt *row =
        database_query(database, SQL_READ_RECORDING, PARAMETERS(INTEGER(recording->id)));

    if (!database_step(database, row))
        return database->error ? database->error
                               : fail(ENOENT, "%s: has no recording %lld", database->path,
                                      (long long)recording->id);
    recording->run = (uint32_t)column_integer(row, 0);
    recording->span_base = column_integer(row, 1);
    recording->loaded = (struct spool_position){column_integer(row, 2), column_integer(row, 3)};
    recording->finished = column_integer(row, 4);
    recording->retention =
        (struct retention){sqlite3_column_int64(row, 5), sqlite3_column_int64(row, 6)};
    recording->unpaired_chunk = sqlite3_column_int64(row, 7);
    sqlite3_reset(row);
    *array_push(&writer->recordings) = recording->id;
    return 0;
}

int64_t writer_recording_at(struct writer *writer, const struct recording *recording)
{
    return database_run(writer_transaction(writer), SQL_FIND_RECORDING_BY_START,
                        PARAMETERS(STRING(recording->channel), INTEGER(recording->started_ns)));
}

uint32_t writer_process(struct writer *writer, const struct recording *recording, int64_t serial,
                        int64_t pid)
{
    struct database *database = writer_transaction(writer);
    const struct parameter key[] = {INTEGER(recording->id), INTEGER(serial), INTEGER(pid)};
    int64_t id = serial == HT_NO_VALUE ? database_run(database, SQL_FIND_IMPORTED_PROCESS, key, 3)
                                       : database_run(database, SQL_FIND_PROCESS, key, 2);

    if (!id) {
        id = id_pool_take(&writer->process_ids);
        database_run(
            database, SQL_INSERT_PROCESS,
            PARAMETERS(INTEGER(recording->id), INTEGER(serial), INTEGER(pid), INTEGER(id)));
    }
    array_extend(&writer->tallies, (size_t)id + 1);
    writer->tallies.at[id].run = recording->run;
    return (uint32_t)id;
}

void writer_describe_process(struct writer *writer, uint32_t id, const struct process *process)
{
    database_run(writer_transaction(writer), SQL_DESCRIBE_PROCESS,
                 PARAMETERS(INTEGER(id), INTEGER(process->pid), INTEGER(process->ppid),
                            STRING(process->command), STRING(process->labels),
                            INTEGER(process->started_ns), INTEGER(process->ended_ns),
                            INTEGER(process->expired), INTEGER(process->exited)));
    /* Its open spans age from now, so a chunk must mark this time even if no row comes. */
    writer->chunk.marks_time |= writer->expiry.retention.age_ns && process->ended_ns != HT_NO_VALUE;
}

static void write_loss(struct writer *writer, const char *sql, const struct loss *loss)
{
    database_run(writer_transaction(writer), sql,
                 PARAMETERS(INTEGER(loss->process), STRING(loss->cause), INTEGER(loss->count),
                            INTEGER(loss->is_drop)));
}

void writer_set_loss(struct writer *writer, const struct loss *loss)
{
    write_loss(writer, SQL_SET_LOSS, loss);
}

void writer_add_loss(struct writer *writer, const struct loss *loss)
{
    write_loss(writer, SQL_ADD_LOSS, loss);
}

void writer_add_source(struct writer *writer, const struct source *source)
{
    int64_t id = database_insert(
        writer_transaction(writer), SQL_INSERT_SOURCE,
        PARAMETERS(STRING(source->path), INTEGER(source->lines), INTEGER(source->skipped_lines),
                   INTEGER(source->fingerprint.first_hash), INTEGER(source->fingerprint.lines),
                   INTEGER(source->fingerprint.hash), INTEGER(source->is_cut)));

    for (size_t i = 0; i < source->first_skipped.count; i++)
        database_run(writer->database, SQL_INSERT_SKIPPED_LINE,
                     PARAMETERS(INTEGER(id), INTEGER(source->first_skipped.at[i].line),
                                STRING(source->first_skipped.at[i].reason)));
}

bool writer_has_sources(struct writer *writer)
{
    return database_run(writer_transaction(writer), SQL_HAS_SOURCES, NO_PARAMETERS);
}

void writer_find_sources(struct writer *writer, int64_t first_hash, struct known_sources *found)
{
    struct database *database = writer_transaction(writer);
    sqlite3_stmt *row = database_query(database, SQL_FIND_SOURCES, PARAMETERS(INTEGER(first_hash)));

    while (database_step(database, row))
        *array_push(found) = (struct known_source){
            column_integer(row, 0), {first_hash, column_integer(row, 1), column_integer(row, 2)}};
}

void writer_forget_cut_line(struct writer *writer, int64_t source)
{
    database_run(writer_transaction(writer), SQL_FORGET_CUT_LINE, PARAMETERS(INTEGER(source)));
    database_run(writer->database, SQL_UNCOUNT_CUT_LINE, PARAMETERS(INTEGER(source)));
}

void writer_seal_tallies(struct writer *writer)
{
    for (size_t i = 0; i < writer->tallied.count; i++) {
        struct tally *tally = &writer->tallies.at[writer->tallied.at[i]];

        *array_push(&writer->sealed_tallies) = *tally;
        *tally = (struct tally){.run = tally->run};
    }
    writer->tallied.count = 0;
}

void writer_book_sealed_tallies(struct writer *writer)
{
    for (size_t i = 0; i < writer->sealed_tallies.count; i++) {
        const struct tally *tally = &writer->sealed_tallies.at[i];

        database_run(writer->database, SQL_TALLY_PROCESS,
                     PARAMETERS(INTEGER(tally->process), INTEGER(tally->counts[ENTRY_EVENT]),
                                INTEGER(tally->counts[ENTRY_SPAN]),
                                INTEGER(tally->counts[ENTRY_GAUGE]), INTEGER(tally->earliest_ns),
                                INTEGER(tally->latest_ns)));
        if (tally->last.shape)
            database_run(writer->database, SQL_NOTE_LAST_ENTRY,
                         PARAMETERS(INTEGER(tally->process), INTEGER(tally->last.time_ns),
                                    INTEGER(tally->last.shape), INTEGER(tally->last.request)));
        if (tally->marks)
            database_run(writer->database, SQL_FLAG_RUN,
                         PARAMETERS(INTEGER(tally->run), INTEGER(tally->marks & SHAPE_IS_ADMISSION),
                                    INTEGER(tally->marks & SHAPE_IS_RESPONSE)));
    }
    writer->sealed_tallies.count = 0;
}

void writer_book_tallies(struct writer *writer)
{
    writer_transaction(writer);
    writer_seal_tallies(writer);
    writer_book_sealed_tallies(writer);
}
