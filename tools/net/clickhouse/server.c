/* Sends statements, tells refusals that pass from those that last, and reads answers. */
#include "tools/net/clickhouse/server.h"

#include <endian.h>
#include <errno.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "tools/net/clickhouse/sql.h"

#define INSERT_TIMEOUT_NS (300 * HT_SECOND)
#define QUERY_TIMEOUT_NS (86400 * HT_SECOND)

/* Otherwise an error late in a query would come after a status of 200. */
#define WHOLE_ANSWER "wait_end_of_query=1"

/* Older servers answer 500 to nearly everything, so the code in the text decides. */
static const struct {
    long code;
    enum refusal refusal;
} refusals[] = {
    {32, REFUSAL_TRANSIENT},   /* ATTEMPT_TO_READ_AFTER_EOF: a shard has gone */
    {33, REFUSAL_TRANSIENT},   /* CANNOT_READ_ALL_DATA */
    {60, REFUSAL_NO_TABLE},    /* UNKNOWN_TABLE */
    {81, REFUSAL_NO_TABLE},    /* UNKNOWN_DATABASE */
    {159, REFUSAL_TRANSIENT},  /* TIMEOUT_EXCEEDED */
    {198, REFUSAL_TRANSIENT},  /* DNS_ERROR */
    {201, REFUSAL_TRANSIENT},  /* QUOTA_EXCEEDED */
    {202, REFUSAL_TRANSIENT},  /* TOO_MANY_SIMULTANEOUS_QUERIES */
    {203, REFUSAL_TRANSIENT},  /* NO_FREE_CONNECTION */
    {209, REFUSAL_TRANSIENT},  /* SOCKET_TIMEOUT */
    {210, REFUSAL_TRANSIENT},  /* NETWORK_ERROR */
    {225, REFUSAL_TRANSIENT},  /* NO_ZOOKEEPER */
    {236, REFUSAL_TRANSIENT},  /* ABORTED */
    {241, REFUSAL_TRANSIENT},  /* MEMORY_LIMIT_EXCEEDED */
    {242, REFUSAL_TRANSIENT},  /* TABLE_IS_READ_ONLY: a replica has lost its Keeper */
    {243, REFUSAL_TRANSIENT},  /* NOT_ENOUGH_SPACE */
    {252, REFUSAL_TRANSIENT},  /* TOO_MANY_PARTS */
    {279, REFUSAL_TRANSIENT},  /* ALL_CONNECTION_TRIES_FAILED */
    {285, REFUSAL_TRANSIENT},  /* TOO_FEW_LIVE_REPLICAS */
    {319, REFUSAL_TRANSIENT},  /* UNKNOWN_STATUS_OF_INSERT */
    {394, REFUSAL_TRANSIENT},  /* QUERY_WAS_CANCELLED */
    {497, REFUSAL_NO_RIGHT},   /* ACCESS_DENIED */
    {999, REFUSAL_TRANSIENT},  /* KEEPER_EXCEPTION */
    {1000, REFUSAL_TRANSIENT}, /* POCO_EXCEPTION: a connection between servers broke */
};

static enum refusal refusal_of(const struct client_reply *reply)
{
    const char *code = reply->body.at ? strstr(reply->body.at, "Code: ") : NULL;
    long number = code ? strtol(code + strlen("Code: "), NULL, 10) : 0;

    /* A shard that lacks the table is reported as one that cannot be reached. */
    if (code && strstr(code, "There is no table"))
        return REFUSAL_NO_TABLE;
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        if (refusals[i].code == number)
            return refusals[i].refusal;
    }
    /* A proxy in front has no code. */
    return !code && (reply->status == 408 || reply->status == 429 || reply->status >= 500)
               ? REFUSAL_TRANSIENT
               : REFUSAL_OTHER;
}

static bool is_transient(const struct client_reply *reply)
{
    return refusal_of(reply) == REFUSAL_TRANSIENT;
}

static int add_credentials(struct client *client, const struct credentials *credentials)
{
    const char *user = credentials_get(credentials, "CLICKHOUSE_USER");
    const char *password = credentials_get(credentials, "CLICKHOUSE_PASSWORD");
    int error = 0;

    if (user || password)
        error = client_add_header(client, TEXT("X-ClickHouse-User"),
                                  text_of(user ? user : "default"), false);
    if (!error && password)
        error = client_add_header(client, TEXT("X-ClickHouse-Key"), text_of(password), true);
    return error;
}

int server_open(struct server *server, const struct ship_options *options,
                const struct credentials *credentials, void (*warn)(const char *message),
                bool shipping)
{
    const char *query = strchr(options->clickhouse, '?');
    int error;

    *server = (struct server){.is_patient = shipping};
    if (query && strstr(query, "password="))
        return fail(EDOM, "a password in the URL would show in the list of processes; set "
                          "CLICKHOUSE_PASSWORD, or give --credentials");
    error = bind_database(&server->bindings, options->database);
    if (!error)
        error = client_open(
            &server->client,
            &(struct client_options){.url = options->clickhouse,
                                     .ca_file = options->ca_path,
                                     .timeout_ns = shipping ? INSERT_TIMEOUT_NS : QUERY_TIMEOUT_NS,
                                     .give_up_ns = options->give_up_ns,
                                     .warn = warn});
    return error ? error : add_credentials(server->client, credentials);
}

void server_close(struct server *server)
{
    client_close(server->client);
    bindings_free(&server->bindings);
    buffer_free(&server->answer);
}

static int receive(struct text piece, void *context)
{
    buffer_add(context, piece);
    return 0;
}

static int post(struct server *server, const char *query, struct text body, bool gzip)
{
    struct client_reply reply = {0};
    int error;

    server->answer.count = 0;
    error = client_post(server->client,
                        &(struct client_request){.query = query,
                                                 .type = "application/octet-stream",
                                                 .body = body,
                                                 .gzip = gzip,
                                                 .once = !server->is_patient,
                                                 .is_transient = is_transient,
                                                 .receive = receive,
                                                 .context = &server->answer},
                        &reply);
    server->refusal = error == -EPROTO ? refusal_of(&reply) : REFUSAL_OTHER;
    server->unread = buffer_text(&server->answer);
    server->is_garbled = false;
    if (error == -EPROTO && (reply.status == 401 || strstr(failure_message(), "Code: 516")))
        return fail(EPROTO, "%s; check CLICKHOUSE_USER and CLICKHOUSE_PASSWORD", failure_message());
    return error;
}

int server_run(struct server *server, struct text statement)
{
    int error = post(server, WHOLE_ANSWER, statement, false);

    return error ? error : server_check_answer(server);
}

int server_insert(struct server *server, struct text statement, const char *settings,
                  struct text rows, bool gzip)
{
    CLEANUP(buffer_free) struct buffer query = {0};
    int error;

    buffer_printf(&query, "%s&%s&query=", WHOLE_ANSWER, settings);
    client_add_escaped(&query, statement);
    error = post(server, buffer_string(&query), rows, gzip);
    return error ? error : server_check_answer(server);
}

int server_ask(struct server *server, const char *sql)
{
    CLEANUP(buffer_free) struct buffer statement = {0};

    statement_add(&statement, &server->bindings, sql);
    return post(server, WHOLE_ANSWER "&default_format=RowBinary", buffer_text(&statement), false);
}

static struct text take(struct server *server, uint64_t bytes)
{
    struct text taken = {server->unread.at, bytes};

    if (bytes > server->unread.bytes) {
        server->is_garbled = true;
        server->unread.bytes = 0;
        return TEXT("");
    }
    server->unread = (struct text){taken.at + bytes, server->unread.bytes - bytes};
    return taken;
}

int64_t server_take_integer(struct server *server)
{
    struct text bytes = take(server, sizeof(uint64_t));
    uint64_t value = 0;

    memcpy(&value, bytes.at, bytes.bytes);
    return (int64_t)le64toh(value);
}

double server_take_real(struct server *server)
{
    int64_t bits = server_take_integer(server);
    double value;

    memcpy(&value, &bits, sizeof(value));
    return value;
}

struct text server_take_text(struct server *server)
{
    uint64_t bytes = 0;

    for (int shift = 0; shift < 64; shift += 7) {
        unsigned char byte = (unsigned char)*take(server, 1).at;

        bytes |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return take(server, bytes);
}

int server_check_answer(const struct server *server)
{
    if (!server->is_garbled && !server->unread.bytes)
        return 0;
    return fail(EBADMSG, "%s: it does not answer as ClickHouse does; check the URL",
                client_name(server->client));
}

int server_ask_integers(struct server *server, const char *sql, int64_t *values, size_t count)
{
    int error = server_ask(server, sql);

    for (size_t i = 0; !error && i < count; i++)
        values[i] = server_take_integer(server);
    return error ? error : server_check_answer(server);
}

int server_check_schema(struct server *server)
{
    int64_t is_current = 1;
    int error = server_ask_integers(server, SQL_LACKS_EVENTS_TABLE, &is_current, 1);

    if (!error && !is_current)
        return fail(EEXIST,
                    "%s: `events` is a table there, as an older hoptrace made it, and this one "
                    "keeps events in `bundles`; give another --database, or drop that database "
                    "and ship again",
                    client_name(server->client));
    return server->refusal == REFUSAL_NO_RIGHT ? 0 : error;
}
