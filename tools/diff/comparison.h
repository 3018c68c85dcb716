/* Two runs side by side: what takes time in each, and which differences are more than noise. */
#pragma once

#include "tools/diff/noise.h"
#include "tools/views/view.h"

enum side {
    SIDE_A,
    SIDE_B,
    SIDES,
};

enum measure_kind {
    MEASURE_REQUEST,
    MEASURE_INTERVAL,
    MEASURE_HOP,
    MEASURE_SPAN,
    MEASURE_KINDS,
};

enum level {
    LEVEL_MEDIAN,
    LEVEL_TAIL,
    LEVELS,
};

struct level_row {
    const char *name;
    double fraction;
    double affected;    /* the share of occurrences that a change here speaks for */
    double least_share; /* by which two runs may well differ throughout */
    double least_cost;  /* to a request, as a share of the end-to-end time */
};

extern const struct level_row levels[LEVELS];

/* In the order of the rows. */
enum verdict {
    VERDICT_SLOWER,
    VERDICT_TAIL_SLOWER,
    VERDICT_FASTER,
    VERDICT_TAIL_FASTER,
    VERDICT_ONLY_IN_B,
    VERDICT_ONLY_IN_A,
    VERDICT_UNCLEAR,
    VERDICT_MINOR,
    VERDICT_NOISE,
    VERDICT_TOO_FEW,
};

/* What one side has of a measure. */
struct figures {
    struct distribution samples;
    size_t unmatched;
    double total_ns;
    struct estimate at[LEVELS];
    double clock_error_ns; /* between hosts; infinite if their clocks are not aligned */
};

struct change {
    double ns;
    double noise_ns; /* NaN with too few samples, and infinite between unaligned clocks */
    enum verdict verdict;
    bool is_over_limit;
    bool may_be_over_limit; /* it is as measured, but not beyond the noise */
};

struct measure {
    enum measure_kind kind;
    struct slice stage, name, device; /* in the comparison's `names` */
    const struct view *view;          /* that `group` belongs to */
    uint32_t group;
    struct figures sides[SIDES];
    struct change changes[LEVELS];
    enum verdict verdict;
    double impact_ns; /* on one request */
};

struct comparison {
    struct text labels[SIDES];
    double limit; /* a share; 0 for none */
    bool trusts_clocks;
    ARRAY(struct measure) measures;
    struct dictionary numbers;
    struct buffer names;
    size_t tests;
};

/* The view must last as long as the comparison. */
int comparison_gather(struct comparison *comparison, enum side side, struct view *view);

/* Gives every measure its verdict, and sorts them; no more can be gathered afterwards. */
void comparison_judge(struct comparison *comparison);
int comparison_render(const struct comparison *comparison, struct view *view);
void comparison_free(struct comparison *comparison);

/* "span decode in stage talker: p50 +31 % (...)" */
void comparison_describe(const struct comparison *comparison, const struct measure *measure,
                         enum level level, struct buffer *out);
