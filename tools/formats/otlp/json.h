/* OTLP's JSON encoding. */
#pragma once

#include "storage/text.h"

/* Appends a message from bundle_pack() as one line of JSON, without the newline. */
void otlp_add_json(struct buffer *out, struct text message);
