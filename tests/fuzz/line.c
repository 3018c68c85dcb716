/* The JSON scanner and the line parser, and all that is later done with stored JSON. */
#include "storage/json.h"
#include "storage/json_scan.h"
#include "tests/fuzz/invariants.h"
#include "tools/formats/jsonl_parse.h"
#include "tools/render/output.h"

static void rescan(struct text json, struct buffer *stored)
{
    struct json_scanner scanner = json_scanner_of(json);
    struct text source;

    stored->count = 0;
    require(json_scan_value(&scanner, &source, stored));
    require(json_peek(&scanner) == '\0');
}

static void check_metadata(struct text metadata)
{
    CLEANUP(buffer_free) struct buffer made = {0};
    CLEANUP(buffer_free) struct buffer stored = {0};

    json_add_for_python(&made, metadata);
    rescan(buffer_text(&made), &stored);
    require(text_equals(buffer_text(&stored), metadata));
    if (metadata.at[0] != '{')
        return;
    made.count = 0;
    json_add_merged(&made, metadata, TEXT("{\"chunk_id\":1}"));
    rescan(buffer_text(&made), &stored);
    require(text_equals(json_member(buffer_text(&made), TEXT("chunk_id")), TEXT("1")));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    CLEANUP(line_parser_free) struct line_parser parser = {0};
    CLEANUP(buffer_free) struct buffer shown = {0};
    struct text line = {(const char *)data, bytes};

    if (line_parse(&parser, line) == LINE_IS_ENTRY && parser.entry.metadata.bytes)
        check_metadata(parser.entry.metadata);
    terminal_add_name(&shown, line, 40);
    for (size_t i = 0; i < shown.count; i++)
        require((unsigned char)shown.at[i] >= ' ' && shown.at[i] != 127);
    return 0;
}
