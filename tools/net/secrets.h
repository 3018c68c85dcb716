/* Keeps credentials out of messages, since a server may repeat them in a refusal. */
#pragma once

#include "storage/text.h"

/* A list is a buffer with a NUL after each secret. This adds the value and its last word, and of
 * a Basic authorization also the password inside. */
void secrets_add(struct buffer *secrets, struct text value);

/* Appends the start of the text as one line, with the secrets blotted out. */
void secrets_blot(const struct buffer *secrets, struct text text, struct buffer *out);
