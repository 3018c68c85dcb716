/* Stored JSON, the form of all metadata and labels in a trace: strict, and without white space. */
#pragma once

#include "storage/text.h"

/* One bare NaN would fail a whole json_extract query, so what is not finite is stored as null.
 * The spaces, which stored JSON has nowhere else, let an export restore the value. */
#define JSON_NAN "null "
#define JSON_INFINITY "null  "
#define JSON_MINUS_INFINITY "null   "

/* Bytes that are not UTF-8 become the four characters \xNN. */
void json_add_string(struct buffer *out, struct text text);
void json_add_double(struct buffer *out, double value);

/* Appends `"key":`, after a comma unless the object has just been opened. */
void json_add_key(struct buffer *out, struct text key);

/* Appends stored JSON as Python's json module would read it, with NaN and Infinity restored. */
void json_add_for_python(struct buffer *out, struct text stored);

/* Takes the next member off `rest`, at first a whole object. The key keeps its escapes. */
bool json_next_member(struct text *rest, struct text *key, struct text *value);

/* The last value of a key, or absent. */
struct text json_member(struct text object, struct text key);

/* NaN unless the value is a finite number. */
double json_as_number(struct text value);

/* What a value reads as: a string's text, which may be in scratch, or else the value itself. */
struct text json_as_text(struct text value, struct buffer *scratch);

/* Appends an object with the members of both; `newer` wins. Either may be absent. */
void json_add_merged(struct buffer *out, struct text older, struct text newer);
