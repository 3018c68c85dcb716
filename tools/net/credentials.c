/* Reads a file as a shell or systemd would, short of escapes and substitutions. */
#include "tools/net/credentials.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "storage/failure.h"

static char *trim(char *text)
{
    size_t bytes = strlen(text);

    while (bytes && isspace((unsigned char)text[bytes - 1]))
        text[--bytes] = '\0';
    return text + strspn(text, " \t");
}

static bool take_line(struct credentials *credentials, char *line)
{
    struct text name;
    struct text value;

    if (!*line || *line == '#')
        return true;
    name.at = strncmp(line, "export ", 7) ? line : trim(line + 7);
    for (name.bytes = 0; isalnum((unsigned char)name.at[name.bytes]) || name.at[name.bytes] == '_';)
        name.bytes++;
    if (!name.bytes || name.at[name.bytes] != '=')
        return false;
    value = text_of(name.at + name.bytes + 1);
    if (value.bytes >= 2 && strchr("\"'", value.at[0]) && value.at[value.bytes - 1] == value.at[0])
        value = (struct text){value.at + 1, value.bytes - 2};
    *dictionary_slot(&credentials->names, 0, name) = (int64_t)credentials->values.count;
    buffer_add(&credentials->values, value);
    buffer_add_byte(&credentials->values, '\0');
    return true;
}

int credentials_read(struct credentials *credentials, const char *path)
{
    FILE *file = path ? fopen(path, "re") : NULL;
    char line[16384];
    int error = 0;

    if (!file)
        return path ? fail_errno("--credentials %s", path) : 0;
    for (size_t number = 1; !error && fgets(line, sizeof(line), file); number++) {
        if (!strchr(line, '\n') && !feof(file))
            error = fail(EINVAL, "%s:%zu: the line is too long, or is not text", path, number);
        else if (!take_line(credentials, trim(line)))
            error = fail(EINVAL, "%s:%zu: write each credential as NAME=VALUE", path, number);
    }
    if (!error && ferror(file))
        error = fail_errno("--credentials %s", path);
    fclose(file);
    return error;
}

const char *credentials_get(const struct credentials *credentials, const char *name)
{
    uint32_t number = dictionary_find(&credentials->names, 0, text_of(name));
    const char *value =
        number ? credentials->values.at + *dictionary_value(&credentials->names, number)
               : getenv(name);

    return value && *value ? value : NULL;
}

void credentials_free(struct credentials *credentials)
{
    dictionary_free(&credentials->names);
    buffer_free(&credentials->values);
}
