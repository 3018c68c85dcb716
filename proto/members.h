/* The file through which processes share a collector that none of them owns.
 *
 * It is empty, and all that it says is in its locks, so a kill leaves nothing untrue behind.
 * client/python/hoptrace/_membership.py is the members' side. */
#pragma once

#include "proto/channel.h"

#define HT_MEMBERS_SUFFIX "@members"

enum {
    HT_MEMBERS_LOCK_DOOR,      /* a process that is joining; only it may spawn a collector */
    HT_MEMBERS_LOCK_MEMBERS,   /* shared by the members; the collector takes it to shut them out */
    HT_MEMBERS_LOCK_COLLECTOR, /* from the collector's start until the trace is finished */
    HT_MEMBERS_LOCK_READY,     /* while recording is on */
};

enum ht_members_state {
    HT_MEMBERS_SERVED = 1 << 0,   /* members and a collector */
    HT_MEMBERS_ENDING = 1 << 1,   /* a collector alone */
    HT_MEMBERS_STRANDED = 1 << 2, /* members alone */
};

/* Returns a descriptor that holds the collector's lock. -EBUSY if another process has it. */
int ht_members_serve(const char *channel);

/* If no member is left, keeps new ones waiting until ht_members_dismiss, and returns true. */
bool ht_members_shut_if_empty(int fd);

/* Removes the file, and closes the descriptor. Those who wait then start over. */
void ht_members_dismiss(const char *channel, int fd);

void ht_members_remove_if_unused(const char *channel);

/* 0 if nobody uses the file. */
unsigned ht_members_state(const char *channel);

/* The states, or-ed, of the channels that record into that folder, other than `except`. */
unsigned ht_members_state_in(const char *folder, const char *except);

/* Waits until none of them is ending; false if one still is after that long. */
bool ht_members_await_endings(const char *folder, const char *except, int64_t patience_ns);
