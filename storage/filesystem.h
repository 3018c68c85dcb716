/* What the file system under a trace can do. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct filesystem {
    /* Its name if other hosts may mount it, else NULL. SQLite's WAL does not work there, since it
     * relies on memory that all users of the file share. */
    const char *shared_kind;
};

/* Of a file, or if that does not exist yet, of its folder. */
struct filesystem filesystem_of(const char *path);

/* The name of a shared file system with that f_type, or NULL. */
const char *filesystem_shared_kind(uint32_t type);

/* False where asking for a lock fails, as on Lustre mounted with noflock. */
bool filesystem_has_locks(int fd);

/* INT64_MAX if it is not known. */
int64_t filesystem_free_bytes(int fd);
