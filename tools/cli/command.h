/* The table of commands, and the arguments that they are given. */
#pragma once

#include "collector/collector.h"
#include "tools/cli/quantity.h"
#include "tools/formats/sources.h"
#include "tools/net/ship.h"
#include "tools/views/view.h"

/* The sets of options that a command may take. */
enum option_set {
    TAKES_TRACE_PATH = 1 << 0,
    TAKES_RECORDING = 1 << 1,
    TAKES_SERVICE = 1 << 2,
    TAKES_FORMAT = 1 << 3,
    TAKES_FILTERS = 1 << 4,
    TAKES_STATISTICS = 1 << 5,
    TAKES_PAIRS = 1 << 6,
    TAKES_LIMIT = 1 << 7,
    TAKES_TIMELINES = 1 << 8,
    TAKES_TARGET = 1 << 9,
    TAKES_QUIET = 1 << 10,
    TAKES_CLEAN = 1 << 11,
    TAKES_GROUPS = 1 << 12,
    TAKES_SHOW = 1 << 13,
    TAKES_NAMES = 1 << 14,
    TAKES_WARMUP = 1 << 15,
    TAKES_METRIC_NAMES = 1 << 16,
    TAKES_ADDRESS = 1 << 17,
    TAKES_NVTX = 1 << 18,
    TAKES_STRETCH = 1 << 19,
    TAKES_COMPARISON = 1 << 20,
    TAKES_SCREEN = 1 << 21,
    TAKES_PAGE = 1 << 22,
    TAKES_ALIGNMENT = 1 << 23,
    TAKES_SHIPPING = 1 << 24,
    TAKES_SERVER = 1 << 25,
};

enum {
    OPTIONS_MAX = 64
};

struct arguments {
    const struct command *command;
    char **operands; /* ends with NULL */
    size_t operand_count;
    uint64_t seen_options;
    bool wants_help;
    bool wants_cleaning;
    bool quiet;

    const char *trace_path;
    struct collector_options collector;
    int64_t duration_ns;
    int control_fd;
    const char *shared_folder;
    bool with_nvtx;

    enum format format;
    const char *out_path;
    struct moment since;
    struct moment until;
    struct view_options view;
    bool trusts_clocks;
    const char *target;
    const char *runs;
    double fail_over; /* a share; 0 for none */
    const char *address;
    bool without_page;
    int64_t interval_ns;
    int64_t window_ns;
    bool is_once;
    bool compresses;
    struct ship_options ship;
};

struct command {
    const char *name;
    const char *operands;
    const char *summary;
    const char *example;
    unsigned options;
    int (*run)(struct arguments *arguments); /* returns the exit status */
    view_function *view;
};

int command_record(struct arguments *arguments);
int command_collect(struct arguments *arguments);
int command_recover(struct arguments *arguments);
int command_doctor(struct arguments *arguments);
int command_import(struct arguments *arguments);
int command_serve(struct arguments *arguments);
int command_view(struct arguments *arguments);
int command_diff(struct arguments *arguments);
int command_top(struct arguments *arguments);
int command_merge(struct arguments *arguments);
int command_ship(struct arguments *arguments);

/* `stages` and `hops` with --clickhouse. */
int command_remote_view(struct arguments *arguments);

/* The SOURCE operands, as the arguments want them read. */
int arguments_add_sources(const struct arguments *arguments, struct sources *sources, char **paths,
                          size_t count);

/* Opens a view of the trace, with --since and --until resolved into `options`. */
void arguments_open_view(const struct arguments *arguments, struct view *view, struct trace *trace,
                         struct view_options *options, struct output *output);

/* Fails if --out is one of the sources, or a database. */
int arguments_check_out(const struct arguments *arguments, const struct sources *sources);

/* `argv` starts with the command's name. Returns 0 or EXIT_USAGE. */
int arguments_parse(struct arguments *arguments, int argc, char **argv);
void arguments_print_help(const struct command *command);

/* Says what is wrong and where the help is, and returns EXIT_USAGE. */
int usage_error(const struct command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
