/* Keeps the name log and its index in static memory, so that neither ever allocates. */
#include "client/names.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/hash.h"
#include "proto/limits.h"

enum {
    BUCKETS = 2 * (HT_NAMES_MAX + 1),
    CUT_SUFFIX_BYTES = 20,
    LABEL_MAX_BYTES = 2 * HT_NAME_MAX_BYTES + 1,
};

/* Untouched pages of this cost nothing. */
static struct {
    uint32_t count;
    uint32_t log_bytes;
    uint32_t label_bytes;
    bool has_command;
    char rank[24];
    uint32_t label_key_count;
    uint64_t label_keys[HT_LABEL_KEYS_MAX]; /* their hashes */
    uint32_t offsets[HT_NAMES_MAX + 1];
    uint16_t buckets[BUCKETS];
    unsigned char log[HT_NAME_LOG_MAX_BYTES];
} names;

static bool append(enum ht_log_type type, const char *text, size_t bytes)
{
    struct ht_log_entry entry = {(uint16_t)type, (uint16_t)bytes};

    if (names.log_bytes + sizeof(entry) + bytes > sizeof(names.log))
        return false;
    memcpy(names.log + names.log_bytes, &entry, sizeof(entry));
    memcpy(names.log + names.log_bytes + sizeof(entry), text, bytes);
    names.log_bytes += (uint32_t)(sizeof(entry) + bytes);
    return true;
}

static bool name_equals(uint16_t name, const char *text, size_t bytes)
{
    const unsigned char *at = names.log + names.offsets[name];
    struct ht_log_entry entry;

    memcpy(&entry, at, sizeof(entry));
    return entry.bytes == bytes && memcmp(at + sizeof(entry), text, bytes) == 0;
}

static hoptrace_name find_or_add(const char *text, size_t bytes)
{
    size_t bucket = ht_hash(0, text, bytes) % BUCKETS;
    uint32_t offset = names.log_bytes;

    for (; names.buckets[bucket]; bucket = (bucket + 1) % BUCKETS) {
        if (name_equals(names.buckets[bucket], text, bytes))
            return names.buckets[bucket];
    }
    if (names.count == HT_NAMES_MAX || !append(HT_LOG_NAME, text, bytes))
        return HT_NAME_OVERFLOW;
    names.offsets[++names.count] = offset;
    names.buckets[bucket] = (uint16_t)names.count;
    return names.count;
}

hoptrace_name ht_names_intern(const char *text)
{
    static const char overflow[] = "(too many names)";
    char cut[HT_NAME_MAX_BYTES + 1];
    size_t bytes = text ? strlen(text) : 0;
    size_t kept = HT_NAME_MAX_BYTES - CUT_SUFFIX_BYTES;

    if (bytes == 0)
        return 0;
    if (names.count == 0)
        find_or_add(overflow, sizeof(overflow) - 1);
    if (bytes <= HT_NAME_MAX_BYTES)
        return find_or_add(text, bytes);
    /* A hash of the whole text keeps cut names apart. */
    while (kept > 0 && (text[kept] & 0xc0) == 0x80)
        kept--;
    snprintf(cut, sizeof(cut), "%.*s...#%016llx", (int)kept, text,
             (unsigned long long)ht_hash(0, text, bytes));
    return find_or_add(cut, strlen(cut));
}

static bool admit_label_key(const char *key, size_t bytes)
{
    uint64_t hash = ht_hash(0, key, bytes);

    for (uint32_t i = 0; i < names.label_key_count; i++) {
        if (names.label_keys[i] == hash)
            return true;
    }
    if (names.label_key_count == HT_LABEL_KEYS_MAX)
        return false;
    names.label_keys[names.label_key_count++] = hash;
    return true;
}

static unsigned add_label(enum ht_log_type type, const char *key, const char *value)
{
    char label[LABEL_MAX_BYTES];
    size_t key_bytes = strlen(key);
    size_t value_bytes = strlen(value);
    size_t bytes = key_bytes + 1 + value_bytes;

    if (key_bytes == 0 || key_bytes > HT_NAME_MAX_BYTES || value_bytes > HT_NAME_MAX_BYTES ||
        names.label_bytes + bytes > HT_LABELS_MAX_BYTES || !admit_label_key(key, key_bytes))
        return 1;
    memcpy(label, key, key_bytes + 1);
    memcpy(label + key_bytes + 1, value, value_bytes); /* NOLINT: the log keeps lengths */
    names.label_bytes += (uint32_t)(sizeof(struct ht_log_entry) + bytes);
    return !append(type, label, bytes);
}

unsigned ht_names_label(const char *key, const char *value)
{
    return key && value ? add_label(HT_LOG_LABEL_TEXT, key, value) : 1;
}

/* Copies up to a stop character, decoding %XX. Keeps one byte past the limit, to show a breach. */
static const char *unescape(const char *at, const char *stops, char *text)
{
    size_t bytes = 0;

    for (; *at && !strchr(stops, *at); at++) {
        char c = *at;

        if (c == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            c = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        if (bytes <= HT_NAME_MAX_BYTES)
            text[bytes++] = c;
    }
    text[bytes] = '\0';
    return at;
}

unsigned ht_names_label_list(const char *list)
{
    char key[HT_NAME_MAX_BYTES + 2] = "";
    char value[HT_NAME_MAX_BYTES + 2];
    unsigned lost = 0;

    for (const char *at = list; at && *at; at += *at == ',') {
        const char *start;

        at = unescape(at, "=,", key);
        if (*at != '=') {
            lost += key[0] != '\0';
            continue;
        }
        start = at + 1;
        at = unescape(start, ",", value);
        /* The loader makes text of a "literal" that is no number or boolean. */
        lost += add_label(memchr(start, '%', (size_t)(at - start)) ? HT_LOG_LABEL_TEXT
                                                                   : HT_LOG_LABEL_LITERAL,
                          key, value);
    }
    return lost;
}

static void add_command(void)
{
    static char command[HT_COMMAND_MAX_BYTES];
    int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t bytes;

    if (fd < 0)
        return;
    bytes = read(fd, command, sizeof(command));
    close(fd);
    while (bytes > 0 && command[bytes - 1] == '\0')
        bytes--;
    for (ssize_t i = 0; i < bytes; i++) {
        if (command[i] == '\0')
            command[i] = ' ';
    }
    names.has_command = bytes > 0 && append(HT_LOG_COMMAND, command, (size_t)bytes);
}

void ht_names_describe_process(void)
{
    /* Read this late because launchers often set it in the child, after the library loads. */
    const char *rank = getenv("RANK");

    if (!rank || !*rank)
        rank = getenv("SLURM_PROCID");
    if (rank && strlen(rank) < sizeof(names.rank) && strcmp(rank, names.rank) != 0 &&
        append(HT_LOG_RANK, rank, strlen(rank)))
        memcpy(names.rank, rank, strlen(rank) + 1);
    if (!names.has_command)
        add_command();
}

struct ht_reader ht_names_log(void)
{
    return (struct ht_reader){names.log, names.log + names.log_bytes};
}
