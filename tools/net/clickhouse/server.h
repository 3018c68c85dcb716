/* A ClickHouse server's HTTP interface: statements go there, and RowBinary comes back. */
#pragma once

#include "tools/net/clickhouse/statement.h"
#include "tools/net/client.h"
#include "tools/net/ship.h"

/* What a refusal means to a caller. */
enum refusal {
    REFUSAL_OTHER,
    REFUSAL_TRANSIENT,
    REFUSAL_NO_TABLE,
    REFUSAL_NO_RIGHT,
};

struct server {
    struct client *client;
    struct bindings bindings; /* for every statement */
    bool is_patient;
    enum refusal refusal; /* of the last request */
    struct buffer answer;
    struct text unread; /* of the answer */
    bool is_garbled;    /* more was taken than it had */
};

/* With `shipping`, it tries again for as long as the options say; else once, however long it takes.
 * Close it even after a failure. */
int server_open(struct server *server, const struct ship_options *options,
                const struct credentials *credentials, void (*warn)(const char *message),
                bool shipping);
void server_close(struct server *server);

/* A whole statement that has no result. Given rows, it is an INSERT, and `settings` is for a URL.
 */
int server_run(struct server *server, struct text statement);
int server_insert(struct server *server, struct text statement, const char *settings,
                  struct text rows, bool gzip);

/* Fills in the SQL and runs it. The answer is then taken value by value, and checked at the end. */
int server_ask(struct server *server, const char *sql);
int64_t server_take_integer(struct server *server);
double server_take_real(struct server *server);
struct text server_take_text(struct server *server);
int server_check_answer(const struct server *server);

/* For an answer that is one row of Int64s. */
int server_ask_integers(struct server *server, const char *sql, int64_t *values, size_t count);

/* Fails if the database has the older schema. A user who may not look is let through. */
int server_check_schema(struct server *server);
