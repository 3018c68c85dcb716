/* Gives each request name in a run its one id, whether it is new, recent or long since stored. */
#pragma once

#include "storage/chunk.h"
#include "storage/dictionary.h"
#include "storage/request_filter.h"

/* All zeros is ready for use. */
struct request_ids {
    struct dictionary cache;
    uint32_t last; /* in the cache: neighbouring entries mostly share a request */
    struct request_filter filter;
    size_t column; /* of the filter: the last that was added to */

    int64_t first_provisional;
    ARRAY(int64_t) corrected; /* from that id on */

    /* The requests of runs that were there before come into the filter when one is first needed. */
    uint32_t first_new_run; /* 0 for none */
    bool has_read_old_runs;
};

/* Says that the trace has no requests of this run, or of any later one. */
void request_ids_note_new_run(struct request_ids *ids, uint32_t run);

/* A name that is not in the cache is staged in the chunk, under a provisional id, so that this
 * need not wait for the database. The empty name stands for no request. */
int64_t request_ids_take(struct request_ids *ids, struct chunk *chunk, uint32_t run,
                         struct text name);

/* Looks the staged requests up. If some are stored already, this takes them out, corrects the ids
 * in the staged rows, and returns true; request_ids_correct then does the same for any other. */
bool request_ids_resolve(struct request_ids *ids, struct chunk *chunk);
int64_t request_ids_correct(const struct request_ids *ids, int64_t id);

/* Runs the statements that remembering the sealed rows needs, so that it need not wait for a job.
 */
void request_ids_make_room(struct request_ids *ids, const struct chunk *chunk);

/* Takes note of the requests that the chunk has just sealed. */
void request_ids_remember(struct request_ids *ids, const struct chunk *chunk);

/* Empties the cache, whose requests may have expired. None may be staged. */
void request_ids_forget(struct request_ids *ids);

void request_ids_free(struct request_ids *ids);
