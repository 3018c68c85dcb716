/* SHA-256, since any language has it and so can compute a request's trace id; and traceparent. */
#include "tools/formats/otlp/ids.h"

#include <endian.h>
#include <math.h>

enum {
    BLOCK_BYTES = 64,
    ROUNDS = 64,
    TRACEPARENT_BYTES = 55,
};

static struct {
    uint32_t start[8];
    uint32_t round[ROUNDS];
} constants;

static uint32_t fraction_of(double root)
{
    return (uint32_t)ldexp(root - floor(root), 32);
}

/* They are the fractions of the square and cube roots of the first primes. */
static void compute_constants(void)
{
    for (unsigned number = 2, found = 0; found < ROUNDS; number++) {
        unsigned divisor = 2;

        while (number % divisor)
            divisor++;
        if (divisor < number)
            continue;
        if (found < COUNT_OF(constants.start))
            constants.start[found] = fraction_of(sqrt(number));
        constants.round[found++] = fraction_of(cbrt(number));
    }
}

static uint32_t rotate(uint32_t word, int bits)
{
    return word >> bits | word << (32 - bits);
}

static void digest_block(uint32_t state[8], const char *block)
{
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    uint32_t w[ROUNDS];

    memcpy(w, block, BLOCK_BYTES);
    for (size_t i = 0; i < 16; i++)
        w[i] = be32toh(w[i]);
    for (size_t i = 16; i < ROUNDS; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) +
               w[i - 7] + (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    for (size_t i = 0; i < ROUNDS; i++) {
        uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) +
                         constants.round[i] + w[i];
        uint32_t second =
            (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));

        h = g, g = f, f = e, e = d + first;
        d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

struct request_ids ids_of_request(struct text run, struct text request)
{
    CLEANUP(buffer_free) struct buffer message = {0};
    uint64_t bits = htobe64(8 * (run.bytes + 1 + request.bytes));
    uint64_t words[4];
    uint32_t state[8];

    if (!constants.start[0])
        compute_constants();
    buffer_add(&message, run);
    buffer_add_byte(&message, '\0');
    buffer_add(&message, request);
    buffer_add_byte(&message, '\x80');
    array_extend(&message,
                 (message.count + sizeof(bits) + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES);
    memcpy(message.at + message.count - sizeof(bits), &bits, sizeof(bits));
    memcpy(state, constants.start, sizeof(state));
    for (size_t at = 0; at < message.count; at += BLOCK_BYTES)
        digest_block(state, message.at + at);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = (uint64_t)state[2 * i] << 32 | state[2 * i + 1];
    return (struct request_ids){{words[0], words[1]}, words[2], words[3]};
}

uint64_t id_with_text(uint64_t id, struct text text)
{
    for (size_t at = 0; at < text.bytes; at += 8) {
        uint64_t word = 0;

        memcpy(&word, text.at + at, text.bytes - at < 8 ? text.bytes - at : 8);
        id = id_with(id, le64toh(word));
    }
    return id_with(id, text.bytes);
}

static bool read_hex(const char *at, size_t digits, uint64_t *value)
{
    *value = 0;
    for (const char *end = at + digits; at < end; at++) {
        bool is_letter = *at >= 'a' && *at <= 'f';

        if (!is_letter && (*at < '0' || *at > '9'))
            return false;
        *value = *value << 4 | (uint64_t)(is_letter ? *at - 'a' + 10 : *at - '0');
    }
    return true;
}

/* VERSION-TRACE-PARENT-FLAGS, of 2, 32, 16 and 2 digits. */
bool traceparent_parse(struct text text, struct traceparent *result)
{
    const char *at = text.at;
    uint64_t version;
    uint64_t flags;

    if (text.bytes < TRACEPARENT_BYTES || at[2] != '-' || at[35] != '-' || at[52] != '-' ||
        !read_hex(at, 2, &version) || !read_hex(at + 3, 16, &result->trace.high) ||
        !read_hex(at + 19, 16, &result->trace.low) || !read_hex(at + 36, 16, &result->parent) ||
        !read_hex(at + 53, 2, &flags))
        return false;
    result->flags = (uint8_t)flags;
    /* A later version may go on after the fields that are known. */
    return version != 0xff &&
           (text.bytes == TRACEPARENT_BYTES || (version && at[TRACEPARENT_BYTES] == '-')) &&
           (result->trace.high || result->trace.low) && result->parent;
}
