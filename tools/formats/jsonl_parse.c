/* Finds a line's fields in one pass, then checks and converts them. */
#include "tools/formats/jsonl_parse.h"

#include <math.h>

#include "proto/limits.h"
#include "storage/json.h"
#include "storage/json_scan.h"

#define NAME(literal) {literal, sizeof(literal) - 1}

static const struct text field_names[FIELD_COUNT] = {
    NAME("request_id"),  NAME("stage"),       NAME("event_name"), NAME("timestamp_ns"),
    NAME("run_id"),      NAME("pid"),         NAME("metadata"),   NAME("host"),
    NAME("tid"),         NAME("type"),        NAME("value"),      NAME("span_id"),
    NAME("parent_id"),   NAME("duration_ns"), NAME("items"),      NAME("device"),
    NAME("request_ids"),
};

static size_t find_field(struct line_parser *parser, struct text key)
{
    size_t field = 0;

    key = json_unescape(key, &parser->scratch);
    while (field < FIELD_COUNT && !text_equals(key, field_names[field]))
        field++;
    return field;
}

/* Keys nearly always come in the usual order, so try the expected one before scanning. */
static bool take_expected_key(struct json_scanner *scanner, size_t field)
{
    size_t bytes = field < FIELD_COUNT ? field_names[field].bytes : 0;

    if (!bytes || json_peek(scanner) != '"' || (size_t)(scanner->end - scanner->at) < bytes + 3 ||
        scanner->at[bytes + 1] != '"' || scanner->at[bytes + 2] != ':' ||
        memcmp(scanner->at + 1, field_names[field].at, bytes) != 0)
        return false;
    scanner->at += bytes + 3;
    return true;
}

static bool scan_fields(struct line_parser *parser, struct json_scanner *scanner)
{
    struct buffer *metadata = &parser->texts[FIELD_METADATA];
    size_t field = 0;

    if (!json_take(scanner, '{'))
        return json_fail(scanner,
                         json_peek(scanner) == '['
                             ? "an array, not a JSON object; jq -c '.[]' makes lines of one"
                             : "not a JSON object");
    for (bool more = json_peek(scanner) != '}'; more; more = json_take(scanner, ','), field++) {
        struct text key = NO_TEXT;
        struct text value;

        if (!take_expected_key(scanner, field)) {
            if (!json_scan_key(scanner, &key))
                return false;
            field = find_field(parser, key);
        }
        if (field == FIELD_METADATA)
            metadata->count = 0;
        if (!json_scan_value(scanner, &value, field == FIELD_METADATA ? metadata : NULL))
            return false;
        if (field < FIELD_COUNT)
            parser->sources[field] = value.at[0] == 'n' ? NO_TEXT : value;
        else if (!parser->unknown_key.at)
            parser->unknown_key = key;
    }
    if (!json_take(scanner, '}'))
        return json_fail(scanner, "expected ',' or '}'");
    json_peek(scanner);
    return scanner->at == scanner->end || json_fail(scanner, "more text after the object");
}

static bool refuse(struct line_parser *parser, enum line_field field, const char *complaint)
{
    buffer_printf(&parser->problem, "%s %s", field_names[field].at, complaint);
    return false;
}

static bool check_length(struct line_parser *parser, enum line_field field, struct text text)
{
    if (text.bytes > HT_FILE_NAME_MAX_BYTES)
        buffer_printf(&parser->problem, "%s has text longer than %d bytes", field_names[field].at,
                      HT_FILE_NAME_MAX_BYTES);
    return text.bytes <= HT_FILE_NAME_MAX_BYTES;
}

/* A number serves as its digits. Absent if the field is missing or null. */
static bool read_text(struct line_parser *parser, enum line_field field, struct text *text)
{
    struct text source = parser->sources[field];

    *text = source;
    if (source.at && source.at[0] == '"')
        *text = json_as_text(source, &parser->texts[field]);
    else if (source.at && !json_is_number(source))
        return refuse(parser, field, "is not text");
    return check_length(parser, field, *text);
}

/* Also takes "12" and 1.2e1. A long double holds all 64 bits of a timestamp. */
static bool read_integer(struct line_parser *parser, enum line_field field, int64_t *value)
{
    struct text source = parser->sources[field];
    long double real;

    *value = HT_NO_VALUE;
    if (!source.at)
        return true;
    if (source.at[0] == '"')
        source = (struct text){source.at + 1, source.bytes - 2};
    if (!text_to_integer(source, value)) {
        if (!json_is_number(source))
            return refuse(parser, field, "is not a number");
        real = strtold(source.at, NULL); /* what follows it in the line is no part of a number */
        *value = fabsl(real) < TIME_LIMIT_NS ? llroundl(real) : INT64_MAX;
    }
    return time_is_storable(*value) || refuse(parser, field, "is out of range");
}

/* An event is worth keeping without its pid or tid. */
static void read_id(struct line_parser *parser, enum line_field field, int64_t *id)
{
    if (read_integer(parser, field, id))
        return;
    *id = HT_NO_VALUE;
    parser->problem.count = 0;
    parser->unknown_key = field_names[field];
}

static bool read_span_id(struct line_parser *parser, enum line_field field, int64_t *id)
{
    if (!read_integer(parser, field, id))
        return false;
    *id = *id == HT_NO_VALUE ? 0 : *id;
    return (*id >= 0 && !(*id >> HT_SPAN_KEY_BITS)) || refuse(parser, field, "is out of range");
}

static bool read_members(struct line_parser *parser)
{
    struct buffer *members = &parser->texts[FIELD_REQUEST_IDS];
    struct json_scanner scanner;
    struct text source;

    if (!parser->sources[FIELD_REQUEST_IDS].at)
        return true;
    scanner = json_scanner_of(parser->sources[FIELD_REQUEST_IDS]);
    if (!json_take(&scanner, '['))
        return refuse(parser, FIELD_REQUEST_IDS, "is not a list");
    members->count = 0;
    while (json_scan_value(&scanner, &source, NULL)) {
        if (source.at[0] != '"' && !json_is_number(source))
            return refuse(parser, FIELD_REQUEST_IDS, "holds something that is not text");
        source = json_as_text(source, &parser->scratch);
        if (!check_length(parser, FIELD_REQUEST_IDS, source))
            return false;
        buffer_add(members, source);
        buffer_add_byte(members, '\0');
        json_take(&scanner, ',');
    }
    parser->entry.members = buffer_text(members);
    return true;
}

static bool read_span(struct line_parser *parser)
{
    struct entry *entry = &parser->entry;

    entry->kind = ENTRY_SPAN;
    if (!read_integer(parser, FIELD_DURATION_NS, &entry->duration_ns))
        return false;
    if (entry->duration_ns != HT_NO_VALUE &&
        (entry->duration_ns < 0 || !time_is_storable(entry->time_ns + entry->duration_ns)))
        return refuse(parser, FIELD_DURATION_NS, "is out of range");
    return read_span_id(parser, FIELD_SPAN_ID, &entry->span) &&
           read_span_id(parser, FIELD_PARENT_ID, &entry->parent) &&
           read_integer(parser, FIELD_ITEMS, &entry->items) &&
           read_text(parser, FIELD_DEVICE, &entry->device) && read_members(parser);
}

static bool read_gauge(struct line_parser *parser)
{
    struct text source = parser->sources[FIELD_VALUE];
    char *end = NULL;

    parser->entry.kind = ENTRY_GAUGE;
    parser->entry.value = source.at ? strtod(source.at, &end) : NAN;
    if (source.at && end != source.at + source.bytes)
        return refuse(parser, FIELD_VALUE, "is not a number");
    if (!read_members(parser))
        return false;
    if (!parser->entry.request.at)
        next_member(&parser->entry.members, &parser->entry.request);
    return true;
}

static bool read_by_type(struct line_parser *parser)
{
    struct text type = parser->sources[FIELD_TYPE];

    if (type.at && text_equals(type, TEXT("\"span\"")))
        return read_span(parser);
    if (type.at && text_equals(type, TEXT("\"gauge\"")))
        return read_gauge(parser);
    /* On a plain event, these are somebody else's keys. */
    for (size_t field = FIELD_TYPE; field < FIELD_COUNT && !parser->unknown_key.at; field++) {
        if (parser->sources[field].at && !text_equals(parser->sources[field], TEXT("\"event\"")))
            parser->unknown_key = field_names[field];
    }
    return true;
}

static bool read_fields(struct line_parser *parser)
{
    struct entry *entry = &parser->entry;

    if (!read_text(parser, FIELD_EVENT_NAME, &entry->name) ||
        !read_integer(parser, FIELD_TIMESTAMP_NS, &entry->time_ns))
        return false;
    if (!entry->name.bytes)
        return refuse(parser, FIELD_EVENT_NAME, "is missing");
    if (entry->time_ns == HT_NO_VALUE)
        return refuse(parser, FIELD_TIMESTAMP_NS, "is missing");
    if (!read_text(parser, FIELD_REQUEST_ID, &entry->request) ||
        !read_text(parser, FIELD_STAGE, &entry->stage) ||
        !read_text(parser, FIELD_RUN_ID, &parser->run) ||
        !read_text(parser, FIELD_HOST, &parser->host))
        return false;
    read_id(parser, FIELD_PID, &parser->pid);
    read_id(parser, FIELD_TID, &entry->tid);
    entry->tid = entry->tid == HT_NO_VALUE ? 0 : entry->tid;
    if (!entry->stage.at)
        entry->stage = TEXT(UNKNOWN_STAGE);
    if (parser->sources[FIELD_METADATA].at)
        entry->metadata = buffer_text(&parser->texts[FIELD_METADATA]);
    return read_by_type(parser);
}

enum parse_result line_parse(struct line_parser *parser, struct text line)
{
    struct json_scanner scanner = json_scanner_of(line);

    /* Joining files puts a byte order mark in front of any line, not only the first. */
    if (line.bytes >= 3 && memcmp(line.at, "\xef\xbb\xbf", 3) == 0)
        scanner.at += 3;
    json_peek(&scanner);
    if (scanner.at == scanner.end)
        return LINE_IS_BLANK;
    parser->entry = (struct entry){0};
    parser->unknown_key = NO_TEXT;
    parser->problem.count = 0;
    memset(parser->sources, 0, sizeof(parser->sources));
    if (scan_fields(parser, &scanner))
        return read_fields(parser) ? LINE_IS_ENTRY : LINE_IS_BAD;
    buffer_printf(&parser->problem, "%s (byte %td)", scanner.problem, scanner.at - line.at + 1);
    return LINE_IS_BAD;
}

void line_parser_free(struct line_parser *parser)
{
    for (size_t i = 0; i < FIELD_COUNT; i++)
        buffer_free(&parser->texts[i]);
    buffer_free(&parser->problem);
    buffer_free(&parser->scratch);
}
