/* Interns NVTX's texts. Both tables are chains that only grow, at the head, so readers and a fork
 * need no lock. */
#include "client/nvtx/words.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "proto/hash.h"

enum {
    WORD_BUCKETS = 1 << 13,
    ASSIGNMENT_BUCKETS = 1 << 10,
};

struct entry {
    struct word word;
    struct entry *next;
    uint64_t hash;
    char text[];
};

struct assignment {
    const void *owner;
    uint32_t number;
    const struct word *_Atomic word;
    struct assignment *next;
};

static struct entry *_Atomic entries[WORD_BUCKETS];
static struct assignment *_Atomic assignments[ASSIGNMENT_BUCKETS];
static _Atomic size_t name_count;

static const struct word *find_from(const struct entry *entry, const char *text, uint64_t hash)
{
    while (entry && !(entry->hash == hash && strcmp(entry->text, text) == 0))
        entry = entry->next;
    return entry ? &entry->word : NULL;
}

static const struct word *find(const char *text)
{
    uint64_t hash = ht_hash(0, text, strlen(text));

    return find_from(entries[hash % WORD_BUCKETS], text, hash);
}

/* Two threads that add one text get one word, since a domain is known by its address. */
static const struct word *add(struct word word)
{
    size_t bytes = strlen(word.text);
    struct entry *entry = malloc(sizeof(*entry) + bytes + 1);
    struct entry *_Atomic *head;

    if (!entry)
        return NULL;
    word.text = memcpy(entry->text, word.text, bytes + 1);
    entry->word = word;
    entry->hash = ht_hash(0, word.text, bytes);
    head = &entries[entry->hash % WORD_BUCKETS];
    entry->next = *head;
    do {
        const struct word *rival = find_from(entry->next, entry->text, entry->hash);

        if (rival) {
            free(entry);
            return rival;
        }
    } while (!atomic_compare_exchange_weak(head, &entry->next, entry));
    return &entry->word;
}

static const struct word *find_or_name(const char *text, size_t limit)
{
    const struct word *word = find(text);

    if (word || name_count >= limit)
        return word;
    name_count++;
    return add((struct word){hoptrace_intern(text), true, text});
}

/* Messages such as "step 1234" would use up the process's names, so past a limit they are named
 * with a # for each number. */
static hoptrace_name name_of_pattern(const char *text)
{
    char pattern[128];
    const struct word *word;
    size_t bytes = 0;

    for (; *text && bytes < sizeof(pattern) - 1; bytes++) {
        size_t digits = strspn(text, "0123456789");

        pattern[bytes] = (char)(digits ? '#' : *text);
        text += digits ? digits : 1;
    }
    while (bytes && (*text & 0xc0) == 0x80)
        text--, bytes--;
    pattern[bytes] = '\0';
    word = find_or_name(pattern, (size_t)2 * HT_NVTX_NAMES_MAX);
    word = word ? word : find_or_name("(nvtx)", SIZE_MAX);
    return word ? word->name : 0;
}

struct word word_for(const char *text)
{
    const struct word *word = find_or_name(text, HT_NVTX_NAMES_MAX);

    return word ? *word : (struct word){name_of_pattern(text), false, text};
}

const struct word *word_kept(const char *text)
{
    const struct word *word = find_or_name(text, HT_NVTX_NAMES_MAX);

    return word ? word : add(word_for(text));
}

const char *narrowed(const wchar_t *wide, struct narrow_text *narrow)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned char *at = (unsigned char *)narrow->text;

    for (; wide && *wide && (char *)at + 4 < narrow->text + sizeof(narrow->text); wide++) {
        uint32_t code = (uint32_t)*wide;
        int more;

        if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
            code = 0xfffd;
        more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *at++ = (unsigned char)(leads[more] | code >> 6 * more);
        while (more--)
            *at++ = (unsigned char)(0x80 | (code >> 6 * more & 0x3f));
    }
    *at = '\0';
    return narrow->text;
}

static struct assignment *find_assignment(const void *owner, uint32_t number)
{
    struct assignment *assignment = assignments[number % ASSIGNMENT_BUCKETS];

    while (assignment && !(assignment->owner == owner && assignment->number == number))
        assignment = assignment->next;
    return assignment;
}

void word_assign(const void *owner, uint32_t number, const char *text)
{
    struct assignment *_Atomic *head = &assignments[number % ASSIGNMENT_BUCKETS];
    struct assignment *assignment = find_assignment(owner, number);
    const struct word *word = text && *text ? word_kept(text) : NULL;

    if (assignment) {
        assignment->word = word;
    } else if ((assignment = malloc(sizeof(*assignment)))) {
        *assignment = (struct assignment){owner, number, word, *head};
        while (!atomic_compare_exchange_weak(head, &assignment->next, assignment))
            continue;
    }
}

const struct word *word_assigned(const void *owner, uint32_t number)
{
    const struct assignment *assignment = find_assignment(owner, number);

    return assignment ? assignment->word : NULL;
}
