/* Fills in the {names} in ClickHouse's SQL, so that users' text gets there only as a literal. */
#pragma once

#include "storage/dictionary.h"

/* All zeros has none. Binding a name again replaces its value. */
struct bindings {
    struct dictionary names;
    struct buffer values;
};

/* The SQL may have names of its own, which are looked up when it is used. */
void bind_sql(struct bindings *bindings, const char *name, const char *sql);
void bind_literal(struct bindings *bindings, const char *name, struct text text);
void bind_number(struct bindings *bindings, const char *name, int64_t number);

/* Binds {database} and {database_name}; NULL is the default. -EDOM for a name that is no good. */
int bind_database(struct bindings *bindings, const char *name);
void bindings_free(struct bindings *bindings);

void statement_add(struct buffer *out, const struct bindings *bindings, const char *sql);
void statement_add_literal(struct buffer *out, struct text text);
