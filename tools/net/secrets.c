/* Finds the forms in which a secret may come back, and replaces them. */
#include "tools/net/secrets.h"

#include <ctype.h>
#include <strings.h>

#include "storage/entry.h"

enum {
    LINE_MAX_BYTES = 800,
    /* A shorter one is hidden only where it stands alone, or it would riddle every message. */
    DISTINCT_BYTES = 6,
};

static void add_one(struct buffer *secrets, struct text secret)
{
    if (!secret.bytes)
        return;
    buffer_add(secrets, secret);
    buffer_add_byte(secrets, '\0');
}

static void add_basic_password(struct buffer *secrets, struct text base64)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    CLEANUP(buffer_free) struct buffer plain = {0};
    const char *found;
    uint32_t bits = 0;

    for (size_t i = 0; i < base64.bytes && base64.at[i] && (found = strchr(digits, base64.at[i]));
         i++) {
        bits = bits << 6 | (uint32_t)(found - digits);
        if (i % 4)
            buffer_add_byte(&plain, (char)(bits >> (6 - 2 * (i % 4))));
    }
    found = strchr(buffer_string(&plain), ':');
    add_one(secrets, text_of(found ? found + 1 : NULL));
}

void secrets_add(struct buffer *secrets, struct text value)
{
    const char *space = value.bytes ? memrchr(value.at, ' ', value.bytes) : NULL;
    struct text token;

    add_one(secrets, value);
    if (!space)
        return;
    token = (struct text){space + 1, (size_t)(value.at + value.bytes - space - 1)};
    add_one(secrets, token);
    if (space - value.at == 5 && strncasecmp(value.at, "basic", 5) == 0)
        add_basic_password(secrets, token);
}

static bool is_word_at(struct text text, size_t position)
{
    return position < text.bytes && isalnum((unsigned char)text.at[position]);
}

/* The length of the longest secret that starts there, or 0. */
static size_t secret_at(const struct buffer *secrets, struct text text, size_t position)
{
    struct text rest = buffer_text(secrets);
    struct text secret;
    size_t longest = 0;

    while (next_member(&rest, &secret)) {
        if (secret.bytes > longest && secret.bytes <= text.bytes - position &&
            memcmp(text.at + position, secret.at, secret.bytes) == 0 &&
            (secret.bytes >= DISTINCT_BYTES ||
             !(is_word_at(text, position - 1) || is_word_at(text, position + secret.bytes))))
            longest = secret.bytes;
    }
    return longest;
}

void secrets_blot(const struct buffer *secrets, struct text text, struct buffer *out)
{
    size_t start = out->count;
    bool wants_space = false;

    for (size_t i = 0; i < text.bytes;) {
        size_t hidden = secret_at(secrets, text, i);

        if (!hidden && (!text.at[i] || isspace((unsigned char)text.at[i]))) {
            wants_space = out->count > start;
            i++;
            continue;
        }
        if (out->count - start >= LINE_MAX_BYTES) {
            buffer_add(out, TEXT("..."));
            return;
        }
        buffer_add(out, wants_space ? TEXT(" ") : TEXT(""));
        buffer_add(out, hidden ? TEXT("[hidden]") : (struct text){text.at + i, 1});
        wants_space = false;
        i += hidden ? hidden : 1;
    }
}
