/* The names of the events that open and close intervals. */
#pragma once

#include "storage/text.h"

/* An interval to look for besides the built-in ones. */
struct pair_rule {
    struct text open;
    struct text close;
};

/* The built-in pairs in turn, other than X_start to X_end; false past the last. */
static inline bool pairing_built_in(size_t number, struct pair_rule *rule)
{
    static const char *const built_in_pairs[][2] = {
        {"stage_input_received", "stage_complete"},
        {"scheduler_prefill_start", "stage_first_stream_chunk_sent"},
        {"scheduler_prefill_start", "scheduler_first_emit"},
        {"scheduler_request_build_end", "scheduler_queue_enter"},
        {"scheduler_queue_enter", "scheduler_prefill_start"},
        {"scheduler_prefill_end", "stage_complete"},
        {"scheduler_first_emit", "stage_complete"},
    };

    if (number >= COUNT_OF(built_in_pairs))
        return false;
    *rule =
        (struct pair_rule){text_of(built_in_pairs[number][0]), text_of(built_in_pairs[number][1])};
    return true;
}

static inline bool strip_suffix(struct text name, struct text suffix, struct text *stem)
{
    if (name.bytes < suffix.bytes)
        return false;
    *stem = (struct text){name.at, name.bytes - suffix.bytes};
    return text_equals((struct text){name.at + stem->bytes, suffix.bytes}, suffix);
}

static inline bool pairing_is_start_end(struct pair_rule rule)
{
    struct text open_stem;
    struct text close_stem;

    return strip_suffix(rule.open, TEXT("_start"), &open_stem) &&
           strip_suffix(rule.close, TEXT("_end"), &close_stem) &&
           text_equals(open_stem, close_stem);
}
