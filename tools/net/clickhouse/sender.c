/* Inserts a batch's tables in turn, and carries a failure back to the thread that waits. */
#include "tools/net/clickhouse/sender.h"

#include "storage/failure.h"

/* Backwards, so that processes arrive before the rows that refer to them. */
static void *send_batch(void *context)
{
    CLEANUP(buffer_free) struct buffer statement = {0};
    struct sender *sender = context;

    sender->error = 0;
    for (int table = TABLE_COUNT - 1; !sender->error && table >= 0; table--) {
        if (!sender->batch.counts[table])
            continue;
        statement.count = 0;
        schema_add_insert(&statement, &sender->server.bindings, (enum table)table);
        sender->error =
            server_insert(&sender->server, buffer_text(&statement), sender->settings,
                          buffer_text(&sender->batch.tables[table]), sender->compresses);
    }
    if (sender->error) {
        free(sender->failure);
        sender->failure = text_copy(text_of(failure_message()));
    }
    return NULL;
}

void sender_start(struct sender *sender)
{
    sender->has_thread = pthread_create(&sender->thread, NULL, send_batch, sender) == 0;
    if (!sender->has_thread)
        send_batch(sender);
}

static void join(struct sender *sender)
{
    if (sender->has_thread)
        pthread_join(sender->thread, NULL);
    sender->has_thread = false;
}

int sender_wait(struct sender *sender)
{
    join(sender);
    return sender->error ? fail(-sender->error, "%s", sender->failure) : 0;
}

void sender_free(struct sender *sender)
{
    join(sender);
    server_close(&sender->server);
    for (int table = 0; table < TABLE_COUNT; table++)
        buffer_free(&sender->batch.tables[table]);
    free(sender->failure);
}
