/* Sends one batch at a time on a connection and thread of its own, while the next one is read. */
#pragma once

#include <pthread.h>

#include "tools/net/clickhouse/rows.h"
#include "tools/net/clickhouse/server.h"

struct sender {
    struct server server;
    struct batch batch;
    const char *settings;
    bool compresses;

    pthread_t thread;
    bool has_thread;
    int error;
    char *failure;
};

/* Neither the server nor the batch may be touched between these two. */
void sender_start(struct sender *sender);
int sender_wait(struct sender *sender);
void sender_free(struct sender *sender);
