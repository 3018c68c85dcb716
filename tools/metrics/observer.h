/* Gathers observations of metrics from one snapshot, with each of their traits as a small number.
 */
#pragma once

#include "storage/pairing.h"
#include "storage/trace.h"
#include "tools/metrics/table.h"

/* What an observation is of. Each trait is a word, or 0. */
struct facet {
    uint32_t metric;
    uint32_t traits[TRAITS];
};

struct observation {
    struct facet facet;
    uint32_t process;
    uint32_t occurrence; /* from 1; 0 outside a request */
    double value;
    int64_t time_ns;
    int64_t row; /* the last stored of the events that it rests on */
};

struct observation_list {
    struct observation *at;
    size_t count;
    size_t capacity;
};

struct observer {
    const struct trace *trace;
    struct pairing *pairing;
    struct observation_list list;
    struct dictionary words;
    ARRAY(uint32_t) symbol_words;
    ARRAY(struct facet) labels; /* by process; the metric says whether they have been read */
    struct buffer scratch;
    struct buffer metadata;

    /* Values that a field cannot have. */
    int64_t wrong_values;
    struct buffer first_wrong;
    struct buffer first_error; /* that a worker met while it gathered its figures */
};

void observer_free(struct observer *observer);

/* Empty and absent text are 0. */
uint32_t observer_word(struct observer *observer, struct text text);
uint32_t observer_symbol(struct observer *observer, uint32_t symbol);

/* The word for what a JSON value reads as. */
uint32_t observer_json(struct observer *observer, struct text value);

/* Lasts until a word is added. */
static inline struct text observer_text(const struct observer *observer, uint32_t word)
{
    return dictionary_text(&observer->words, word);
}

/* The traits that a process's labels give: its model, replica and ranks. */
const uint32_t *observer_labels(struct observer *observer, uint32_t process);

/* An observation in the stage of a row, with its process's model and replica. */
struct observation observer_at(struct observer *observer, uint32_t shape, uint32_t thread,
                               int64_t time_ns);
struct observation observer_at_event(struct observer *observer, const struct event *event);
struct observation observer_at_entry(struct observer *observer, const struct entry *entry);

/* The same, from the sender to the receiver of a hop that may lack one of them. */
struct observation observer_at_hop(struct observer *observer, const struct pair *hop);

/* Adds a copy of `where` with that metric and value, unless the value is not finite. */
void observer_add(struct observer *observer, const struct observation *where, enum metric metric,
                  double value);

/* Whether it is of that stage, a word, or of a hop to it, or of a whole request. 0 is any stage. */
static inline bool observation_concerns(const struct observation *observation, uint32_t stage)
{
    const uint32_t *traits = observation->facet.traits;

    return !stage || !traits[TRAIT_STAGE] || traits[TRAIT_STAGE] == stage ||
           traits[TRAIT_TO_STAGE] == stage;
}

/* Lasts until the next call. */
struct text observer_metadata(struct observer *observer, const struct request *request,
                              const struct event *event);

/* NaN for a null, and for what is no number of at least `least`, which is then counted as wrong. */
double observer_number(struct observer *observer, struct text key, struct text value, double least);
void observer_note_wrong(struct observer *observer, struct text key, struct text value);

/* Appends a sentence on the wrong values and errors, if there were any. */
bool observer_describe_wrong(const struct observer *observer, struct buffer *out);
