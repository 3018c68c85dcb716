/* ClickHouse 18.16 has no query parameters, so statements are put together here. */
#include "tools/net/clickhouse/statement.h"

#include <assert.h>
#include <errno.h>

#include "storage/failure.h"

#define DEFAULT_DATABASE "hoptrace"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static struct buffer *begin_value(struct bindings *bindings, const char *name)
{
    buffer_add_byte(&bindings->values, '\0');
    *dictionary_slot(&bindings->names, 0, text_of(name)) = (int64_t)bindings->values.count;
    return &bindings->values;
}

void bind_sql(struct bindings *bindings, const char *name, const char *sql)
{
    buffer_add(begin_value(bindings, name), text_of(sql));
    buffer_string(&bindings->values);
}

void bind_literal(struct bindings *bindings, const char *name, struct text text)
{
    statement_add_literal(begin_value(bindings, name), text);
    buffer_string(&bindings->values);
}

void bind_number(struct bindings *bindings, const char *name, int64_t number)
{
    buffer_add_integer(begin_value(bindings, name), number);
    buffer_string(&bindings->values);
}

int bind_database(struct bindings *bindings, const char *name)
{
    name = name ? name : DEFAULT_DATABASE;
    if (!*name || name[strspn(name, NAME_CHARACTERS)])
        return fail(EDOM, "--database takes a name of letters, digits and underscores");
    buffer_printf(begin_value(bindings, "database"), "`%s`", name);
    bind_literal(bindings, "database_name", text_of(name));
    return 0;
}

void bindings_free(struct bindings *bindings)
{
    dictionary_free(&bindings->names);
    buffer_free(&bindings->values);
}

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the .sql files nest */
void statement_add(struct buffer *out, const struct bindings *bindings, const char *sql)
{
    for (const char *brace; (brace = strchr(sql, '{'));) {
        struct text name = {brace + 1, strcspn(brace + 1, "}")};
        uint32_t number = dictionary_find(&bindings->names, 0, name);

        assert(number);
        buffer_add(out, (struct text){sql, (size_t)(brace - sql)});
        statement_add(out, bindings,
                      bindings->values.at + *dictionary_value(&bindings->names, number));
        sql = name.at + name.bytes + 1;
    }
    buffer_add(out, text_of(sql));
}

/* A brace is spelled out too, so that a literal has no names to fill in. */
void statement_add_literal(struct buffer *out, struct text text)
{
    buffer_add_byte(out, '\'');
    for (size_t i = 0; i < text.bytes; i++) {
        unsigned char byte = (unsigned char)text.at[i];

        if (byte < ' ' || byte > '~' || strchr("'\\{;", byte))
            buffer_printf(out, "\\x%02x", byte);
        else
            buffer_add_byte(out, (char)byte);
    }
    buffer_add_byte(out, '\'');
}
