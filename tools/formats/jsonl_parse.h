/* Makes an entry of one line of JSON Lines. */
#pragma once

#include "storage/entry.h"

enum line_field {
    FIELD_REQUEST_ID,
    FIELD_STAGE,
    FIELD_EVENT_NAME,
    FIELD_TIMESTAMP_NS,
    FIELD_RUN_ID,
    FIELD_PID,
    FIELD_METADATA,
    /* The rest are hoptrace's additions. */
    FIELD_HOST,
    FIELD_TID,
    FIELD_TYPE,
    FIELD_VALUE,
    FIELD_SPAN_ID,
    FIELD_PARENT_ID,
    FIELD_DURATION_NS,
    FIELD_ITEMS,
    FIELD_DEVICE,
    FIELD_REQUEST_IDS,
    FIELD_COUNT,
};

/* All zeros is ready for use. The results last until the next line, and as long as this one. */
struct line_parser {
    struct entry entry; /* without its process; span ids are the file's own, or 0 */
    struct text run;
    struct text host;
    int64_t pid;
    struct text unknown_key; /* the first, if there is one */
    struct buffer problem;

    struct text sources[FIELD_COUNT];
    struct buffer texts[FIELD_COUNT];
    struct buffer scratch;
};

enum parse_result {
    LINE_IS_BLANK,
    LINE_IS_ENTRY,
    LINE_IS_BAD, /* `problem` says why */
};

enum parse_result line_parse(struct line_parser *parser, struct text line);
void line_parser_free(struct line_parser *parser);
