/* Parses a number and its unit. */
#include "tools/cli/quantity.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "proto/clock.h"
#include "storage/entry.h"

struct unit {
    const char *name;
    int64_t scale;
};

static const struct unit size_units[] = {
    {"", 1},
    {"B", 1},
    {"K", 1 << 10},
    {"KB", 1 << 10},
    {"KiB", 1 << 10},
    {"M", 1 << 20},
    {"MB", 1 << 20},
    {"MiB", 1 << 20},
    {"G", 1 << 30},
    {"GB", 1 << 30},
    {"GiB", 1 << 30},
    {"T", INT64_C(1) << 40},
    {"TB", INT64_C(1) << 40},
    {"TiB", INT64_C(1) << 40},
    {NULL, 0},
};

static const struct unit time_units[] = {
    {"", HT_SECOND},
    {"ns", 1},
    {"us", HT_US},
    {"ms", HT_MS},
    {"s", HT_SECOND},
    {"m", 60 * HT_SECOND},
    {"min", 60 * HT_SECOND},
    {"h", 3600 * HT_SECOND},
    {"d", 86400 * HT_SECOND},
    {NULL, 0},
};

static bool parse_scaled(const char *text, const struct unit *units, int64_t *value)
{
    size_t digits = strspn(text, "0123456789.");
    char *end;
    long double number = strtold(text, &end);

    if (!digits || end != text + digits)
        return false;
    while (units->name && strcasecmp(end, units->name) != 0)
        units++;
    number *= units->scale;
    *value = number < TIME_LIMIT_NS ? llroundl(number) : 0;
    return units->name && number < TIME_LIMIT_NS;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    int64_t value = 0;
    bool is_valid = parse_scaled(text, size_units, &value);

    *bytes = (uint64_t)value;
    return is_valid;
}

bool parse_duration(const char *text, int64_t *duration_ns)
{
    return parse_scaled(text, time_units, duration_ns);
}

static const char *parse_clock_time(const char *at, struct tm *date, int64_t *fraction_ns)
{
    if (*at != 'T' && *at != ' ')
        return at;
    at = strptime(at + 1, "%H:%M", date);
    if (at && *at == ':')
        at = strptime(at + 1, "%S", date);
    if (!at || *at != '.')
        return at;
    for (int64_t scale = HT_SECOND / 10; isdigit((unsigned char)*++at); scale /= 10)
        *fraction_ns += (*at - '0') * scale;
    return at;
}

/* Local time, unless it ends in Z or an offset. */
static bool parse_date(const char *text, int64_t *time_ns)
{
    struct tm date = {.tm_isdst = -1};
    struct tm zone = {0};
    int64_t fraction_ns = 0;
    const char *at = strptime(text, "%Y-%m-%d", &date);
    int day = date.tm_mday;
    const char *end;
    time_t seconds;

    at = at ? parse_clock_time(at, &date, &fraction_ns) : NULL;
    end = at && *at ? strptime(at, "%z", &zone) : at;
    if (!end || *end)
        return false;
    seconds = *at ? timegm(&date) - zone.tm_gmtoff : mktime(&date);
    if (date.tm_mday != day || llabs(seconds) >= TIME_LIMIT_NS / HT_SECOND)
        return false;
    *time_ns = seconds * HT_SECOND + fraction_ns;
    return true;
}

bool parse_moment(const char *text, struct moment *moment)
{
    const int64_t last_second = TIME_LIMIT_NS / HT_SECOND;
    bool is_signed = *text == '+' || *text == '-';

    moment->kind = MOMENT_ABSOLUTE;
    if (!is_signed && text_to_integer(text_of(text), &moment->ns) && moment->ns > last_second) {
        /* Only counts that are dates of our age in that unit. */
        if (moment->ns >= 1000 * HT_SECOND && moment->ns < 1000 * last_second)
            moment->ns *= HT_MS;
        else if (moment->ns >= HT_MS * HT_SECOND && moment->ns < HT_MS * last_second)
            moment->ns *= HT_US;
        return true;
    }
    if (!is_signed && !text[strspn(text, "0123456789.")])
        return parse_duration(text, &moment->ns);
    if (parse_date(text, &moment->ns))
        return true;
    moment->kind = *text == '+' ? MOMENT_AFTER_START : MOMENT_BEFORE_END;
    return parse_duration(text + is_signed, &moment->ns);
}

int64_t moment_resolve(struct moment moment, int64_t start_ns, int64_t end_ns, int64_t unset)
{
    if (moment.kind == MOMENT_AFTER_START)
        return start_ns + moment.ns;
    if (moment.kind == MOMENT_BEFORE_END)
        return end_ns - moment.ns;
    return moment.kind == MOMENT_ABSOLUTE ? moment.ns : unset;
}
