/* Turns what follows a record's request id into an entry's metadata, device and members. */
#pragma once

#include <msgpack.h>

#include "collector/name_table.h"
#include "storage/entry.h"
#include "storage/hop_events.h"

struct details {
    struct buffer json;
    struct buffer members;
    struct buffer scratch;
    msgpack_zone zone;
    const struct hop_event *hop;
};

void details_init(struct details *details);
void details_free(struct details *details);

/* For a hop, `peer` and the chunk id come first in the metadata, and the caller's keys of the
 * same names are left out. Fails with -ENOENT for an unknown name and -EBADMSG for bad framing. */
int details_decode(struct details *details, const struct name_table *names,
                   const struct ht_decoded *record, const struct hop_event *hop, struct text peer,
                   struct entry *entry);
