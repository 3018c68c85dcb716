/* Takes and tests the locks of members' files. */
#include "proto/members.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_PREFIX "hoptrace."
#define AWAIT_STEP_NS (5 * HT_MS)

static struct ht_segment_name file_name(const char *channel)
{
    struct ht_segment_name name;

    snprintf(name.text, sizeof(name.text), "/" FILE_PREFIX "%s" HT_MEMBERS_SUFFIX, channel);
    return name;
}

static bool is_removed(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

/* Whoever removes the file holds this lock, so a file that is still there with it stays. */
static int lock_as_collector(const char *channel, int flags)
{
    for (;;) {
        int fd = ht_segment_open(file_name(channel).text, O_RDWR | flags);
        int error = fd < 0 ? fd : ht_channel_lock(fd, HT_MEMBERS_LOCK_COLLECTOR, F_WRLCK);

        if (!error && !is_removed(fd))
            return fd;
        if (fd >= 0)
            close(fd);
        if (error)
            return error == -EAGAIN ? -EBUSY : error;
    }
}

int ht_members_serve(const char *channel)
{
    return lock_as_collector(channel, O_CREAT);
}

bool ht_members_shut_if_empty(int fd)
{
    return ht_channel_lock(fd, HT_MEMBERS_LOCK_MEMBERS, F_WRLCK) == 0;
}

void ht_members_dismiss(const char *channel, int fd)
{
    if (!is_removed(fd))
        shm_unlink(file_name(channel).text);
    close(fd);
}

void ht_members_remove_if_unused(const char *channel)
{
    int fd = lock_as_collector(channel, 0);

    if (fd >= 0 && ht_members_shut_if_empty(fd))
        ht_members_dismiss(channel, fd);
    else if (fd >= 0)
        close(fd);
}

unsigned ht_members_state(const char *channel)
{
    struct flock members = {
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = HT_MEMBERS_LOCK_MEMBERS, .l_len = 1};
    int fd = ht_segment_open(file_name(channel).text, O_RDONLY | O_NONBLOCK);
    bool has_members;
    bool has_collector;

    if (fd < 0)
        return 0;
    has_members = fcntl(fd, F_OFD_GETLK, &members) == 0 && members.l_type == F_RDLCK;
    has_collector = ht_channel_is_locked(fd, HT_MEMBERS_LOCK_COLLECTOR);
    close(fd);
    if (has_collector)
        return has_members ? HT_MEMBERS_SERVED : HT_MEMBERS_ENDING;
    return has_members ? HT_MEMBERS_STRANDED : 0;
}

unsigned ht_members_state_in(const char *folder, const char *except)
{
    struct ht_segment_name prefix;
    struct stat status;
    unsigned states = 0;
    DIR *directory = stat(folder, &status) == 0 ? opendir(HT_SHM_DIRECTORY) : NULL;

    if (!directory)
        return 0;
    snprintf(prefix.text, sizeof(prefix.text), FILE_PREFIX HT_PRIVATE_PREFIX "%llx-%llx-",
             (unsigned long long)status.st_dev, (unsigned long long)status.st_ino);
    for (const struct dirent *file; (file = readdir(directory));) {
        const char *suffix = strchr(file->d_name, '@');
        const char *start = file->d_name + strlen(FILE_PREFIX);
        char channel[HT_CHANNEL_NAME_MAX_BYTES + 1];

        if (strncmp(file->d_name, prefix.text, strlen(prefix.text)) != 0 || !suffix ||
            strcmp(suffix, HT_MEMBERS_SUFFIX) != 0)
            continue;
        snprintf(channel, sizeof(channel), "%.*s", (int)(suffix - start), start);
        if (!except || strcmp(channel, except) != 0)
            states |= ht_members_state(channel);
    }
    closedir(directory);
    return states;
}

bool ht_members_await_endings(const char *folder, const char *except, int64_t patience_ns)
{
    int64_t deadline_ns = ht_clock_ns(CLOCK_MONOTONIC) + patience_ns;

    while (ht_members_state_in(folder, except) & HT_MEMBERS_ENDING) {
        if (ht_clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
            return false;
        ht_clock_sleep(AWAIT_STEP_NS);
    }
    return true;
}
