/* Tells shared file systems from local ones, by the type that statfs reports. */
#include "storage/filesystem.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/statfs.h>

#include "storage/text.h"

/* FUSE may well be local, but nothing says so, and taking it for shared costs only speed. */
static const struct {
    uint32_t type;
    const char *kind;
} shared_kinds[] = {
    {0x00006969, "NFS"},  {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"},  {0x19830326, "BeeGFS"},
    {0x00c36400, "Ceph"}, {0x18031977, "WekaFS"}, {0xaad7aaea, "PanFS"}, {0x7461636f, "OCFS2"},
    {0x01161970, "GFS2"}, {0x5346414f, "AFS"},    {0x6b414653, "AFS"},   {0x0000517b, "SMB"},
    {0xff534d42, "SMB"},  {0xfe534d42, "SMB"},    {0x01021997, "9P"},    {0x65735546, "FUSE"},
};

const char *filesystem_shared_kind(uint32_t type)
{
    for (size_t i = 0; i < COUNT_OF(shared_kinds); i++) {
        if (shared_kinds[i].type == type)
            return shared_kinds[i].kind;
    }
    return NULL;
}

struct filesystem filesystem_of(const char *path)
{
    char *copy = text_copy(text_of(path));
    struct statfs status;
    bool is_known = statfs(path, &status) == 0 || statfs(dirname(copy), &status) == 0;

    free(copy);
    return (struct filesystem){is_known ? filesystem_shared_kind((uint32_t)status.f_type) : NULL};
}

bool filesystem_has_locks(int fd)
{
    struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_len = 1};

    return fcntl(fd, F_OFD_GETLK, &lock) == 0;
}

struct disk filesystem_disk_of(const char *path)
{
    const int64_t unknown = INT64_MAX / 2;
    struct statfs status;
    struct disk disk;

    if (statfs(path, &status) < 0 || !status.f_blocks ||
        __builtin_mul_overflow(status.f_blocks, status.f_bsize, &disk.total_bytes) ||
        __builtin_mul_overflow(status.f_bavail, status.f_bsize, &disk.free_bytes) ||
        disk.free_bytes > unknown)
        return (struct disk){unknown, unknown};
    return disk;
}
