/* usage: remote-fs FOLDER MOUNT local|none
 * Shows a folder through FUSE, as a client of a file server would see it. Two mounts of one folder
 * are two hosts. Locks hold within a mount, as on Lustre with localflock, or fail, as with noflock.
 */
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

static int folder;

static const char *inside(const char *path)
{
    return path[1] ? path + 1 : ".";
}

static int outcome(long result)
{
    return result < 0 ? -errno : (int)result;
}

static int on_getattr(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    return outcome(fstatat(folder, inside(path), status, AT_SYMLINK_NOFOLLOW));
}

static int on_readdir(const char *path, void *list, fuse_fill_dir_t add, off_t offset,
                      struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
    DIR *directory = fdopendir(openat(folder, inside(path), O_RDONLY | O_DIRECTORY));

    (void)offset, (void)file, (void)flags;
    if (!directory)
        return -ENOENT;
    for (const struct dirent *entry; (entry = readdir(directory));)
        add(list, entry->d_name, NULL, 0, 0);
    return closedir(directory);
}

static int on_create(const char *path, mode_t mode, struct fuse_file_info *file)
{
    int fd = openat(folder, inside(path), file->flags, mode);

    file->fh = (uint64_t)fd;
    return fd < 0 ? -errno : 0;
}

static int on_open(const char *path, struct fuse_file_info *file)
{
    return on_create(path, 0, file);
}

static int on_read(const char *path, char *data, size_t bytes, off_t at,
                   struct fuse_file_info *file)
{
    (void)path;
    return outcome(pread((int)file->fh, data, bytes, at));
}

static int on_write(const char *path, const char *data, size_t bytes, off_t at,
                    struct fuse_file_info *file)
{
    (void)path;
    return outcome(pwrite((int)file->fh, data, bytes, at));
}

static int on_truncate(const char *path, off_t bytes, struct fuse_file_info *file)
{
    (void)path;
    return file ? outcome(ftruncate((int)file->fh, bytes)) : -ENOSYS;
}

static int on_release(const char *path, struct fuse_file_info *file)
{
    (void)path;
    return outcome(close((int)file->fh));
}

static int on_mkdir(const char *path, mode_t mode)
{
    return outcome(mkdirat(folder, inside(path), mode));
}

static int on_unlink(const char *path)
{
    return outcome(unlinkat(folder, inside(path), 0));
}

static int on_rmdir(const char *path)
{
    return outcome(unlinkat(folder, inside(path), AT_REMOVEDIR));
}

static int on_rename(const char *from, const char *to, unsigned flags)
{
    return outcome(renameat2(folder, inside(from), folder, inside(to), flags));
}

static int on_statfs(const char *path, struct statvfs *status)
{
    (void)path;
    return outcome(fstatvfs(folder, status));
}

static int refuse_lock(const char *path, struct fuse_file_info *file, int command,
                       struct flock *lock)
{
    (void)path, (void)file, (void)command, (void)lock;
    return -ENOSYS;
}

int main(int argc, char **argv)
{
    struct fuse_operations operations = {.getattr = on_getattr,
                                         .readdir = on_readdir,
                                         .create = on_create,
                                         .open = on_open,
                                         .read = on_read,
                                         .write = on_write,
                                         .truncate = on_truncate,
                                         .release = on_release,
                                         .mkdir = on_mkdir,
                                         .unlink = on_unlink,
                                         .rmdir = on_rmdir,
                                         .rename = on_rename,
                                         .statfs = on_statfs};

    if (argc != 4 || (folder = open(argv[1], O_RDONLY | O_DIRECTORY)) < 0)
        return 2;
    if (strcmp(argv[3], "none") == 0)
        operations.lock = refuse_lock;
    return fuse_main(
        5, ((char *[]){argv[0], "-f", "-s", "-oattr_timeout=0,entry_timeout=0", argv[2], NULL}),
        &operations, NULL);
}
