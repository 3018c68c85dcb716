/* Scans JSON as Python writes it: with NaN, Infinity and integers of any size. */
#pragma once

#include "storage/text.h"

/* After a failure, `problem` says what is wrong and `at` where. */
struct json_scanner {
    const char *at;
    const char *end;
    const char *problem;
};

static inline struct json_scanner json_scanner_of(struct text text)
{
    return (struct json_scanner){text.at, text.at + text.bytes, NULL};
}

/* Skips white space, and returns the next byte without taking it, or 0 at the end. */
static inline char json_peek(struct json_scanner *scanner)
{
    for (; scanner->at < scanner->end; scanner->at++) {
        char c = *scanner->at;

        if (c > ' ' || (c != ' ' && c != '\t' && c != '\r' && c != '\n'))
            return c;
    }
    return '\0';
}

/* Takes the next byte if it is `expected`. */
static inline bool json_take(struct json_scanner *scanner, char expected)
{
    if (json_peek(scanner) != expected)
        return false;
    scanner->at++;
    return true;
}

bool json_fail(struct json_scanner *scanner, const char *problem);

/* Takes `"key":`, and gives the key without its quotes and with its escapes. */
bool json_scan_key(struct json_scanner *scanner, struct text *key);

/* Checks one value and gives its source. Unless `stored` is NULL, appends its stored form there. */
bool json_scan_value(struct json_scanner *scanner, struct text *source, struct buffer *stored);

/* The text of a scanned string, given without its quotes. It is in scratch if it had escapes.
 * NUL and lone surrogates, which SQLite's text cannot hold, stay spelled out. */
struct text json_unescape(struct text string, struct buffer *scratch);

bool json_is_number(struct text source);
