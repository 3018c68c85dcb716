/* Takes a URL apart with libcurl's own parser, so that what is checked is what is used. */
#include "tools/net/url.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#include "storage/failure.h"
#include "tools/net/client.h"
#include "tools/net/libcurl.h"
#include "tools/net/secrets.h"

static bool add_url_part(CURLU *url, CURLUPart part, struct buffer *out)
{
    char *text = NULL;
    bool is_there = curl.url_get(url, part, &text, 0) == CURLUE_OK;

    buffer_add(out, text_of(text));
    buffer_string(out);
    curl.free(text);
    return is_there;
}

/* Some services take their key in the query, and may repeat it with or without its escapes. */
static void hide_query(struct buffer *secrets, CURLU *url, unsigned flags)
{
    char *query = NULL;

    curl.url_get(url, CURLUPART_QUERY, &query, flags);
    for (char *rest = query, *pair; (pair = strsep(&rest, "&"));) {
        const char *equals = strchr(pair, '=');

        secrets_add(secrets, text_of(equals ? equals + 1 : pair));
    }
    curl.free(query);
}

/* No message quotes a URL that is no good, since it may hold a password. */
int url_read(struct url *result, const char *given, struct buffer *secrets)
{
    CLEANUP(buffer_free) struct buffer part = {0};
    CURLU *url = curl.url();
    int error = 0;

    if (strncasecmp(given, "http://", 7) != 0 && strncasecmp(given, "https://", 8) != 0)
        error = fail(EDOM, "the URL must start with http:// or https://");
    else if (curl.url_set(url, CURLUPART_URL, given, 0) != CURLUE_OK)
        error = fail(EDOM, "the URL is malformed; write it as http://HOST:PORT/PATH");
    else if (add_url_part(url, CURLUPART_USER, &part) ||
             add_url_part(url, CURLUPART_PASSWORD, &part))
        error = fail(EDOM, "a user name or password in the URL would show in the list of "
                           "processes; put it in the environment or in --credentials FILE");
    if (!error) {
        hide_query(secrets, url, 0);
        hide_query(secrets, url, CURLU_URLDECODE);
        curl.url_set(url, CURLUPART_FRAGMENT, NULL, 0);
        add_url_part(url, CURLUPART_URL, &result->whole);
        curl.url_set(url, CURLUPART_QUERY, NULL, 0);
        add_url_part(url, CURLUPART_URL, &result->name);
    }
    curl.url_cleanup(url);
    return error;
}

void client_add_escaped(struct buffer *out, struct text text)
{
    for (size_t i = 0; i < text.bytes; i++) {
        unsigned char byte = (unsigned char)text.at[i];

        if (byte && byte < 0x80 && (isalnum(byte) || strchr("-._~", byte)))
            buffer_add_byte(out, (char)byte);
        else
            buffer_printf(out, "%%%02X", byte);
    }
}

void url_free(struct url *url)
{
    buffer_free(&url->whole);
    buffer_free(&url->name);
}
