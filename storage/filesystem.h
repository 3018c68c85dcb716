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

/* Both are INT64_MAX / 2 if they are not known. */
struct disk {
    int64_t total_bytes;
    int64_t free_bytes;
};

struct disk filesystem_disk_of(const char *path);

/* What a trace with a retention leaves free, for its log and its spool. */
static inline int64_t disk_reserve_bytes(struct disk disk)
{
    const int64_t most_bytes = INT64_C(512) << 20;

    return disk.total_bytes / 3 < most_bytes ? disk.total_bytes / 3 : most_bytes;
}
