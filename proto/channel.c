/* Creates, maps, locks and removes the files of a channel. */
#include "proto/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

bool ht_channel_name_is_valid(const char *name)
{
    size_t bytes = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789._-");

    return bytes > 0 && bytes <= HT_CHANNEL_NAME_MAX_BYTES && name[bytes] == '\0';
}

bool ht_channel_name_is_private(const char *name)
{
    return strncmp(name, HT_PRIVATE_PREFIX, strlen(HT_PRIVATE_PREFIX)) == 0;
}

static struct ht_segment_name control_name(const struct ht_channel *channel)
{
    struct ht_segment_name name;

    snprintf(name.text, sizeof(name.text), "/hoptrace.%s", channel->name);
    return name;
}

struct ht_segment_name ht_channel_bell(const struct ht_channel *channel)
{
    struct ht_segment_name path;

    snprintf(path.text, sizeof(path.text), HT_SHM_DIRECTORY "/hoptrace.%s@bell", channel->name);
    return path;
}

struct ht_segment_name ht_channel_segment(const struct ht_channel *channel, uint32_t session,
                                          enum ht_segment kind, uint32_t index)
{
    struct ht_segment_name name;

    snprintf(name.text, sizeof(name.text), "/hoptrace.%s@%08x.%c%u", channel->name, session, kind,
             index);
    return name;
}

static bool is_ours(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_uid == geteuid();
}

int ht_segment_open(const char *name, int flags)
{
    int fd = shm_open(name, flags, 0600);

    if (fd < 0)
        return -errno;
    if (!is_ours(fd)) {
        close(fd);
        return -EACCES;
    }
    return fd;
}

bool ht_segment_may_reach(uint64_t bytes)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) < 0 || bytes <= limit.rlim_cur;
}

int ht_channel_open(const struct ht_channel *channel)
{
    return ht_segment_open(control_name(channel).text, O_RDWR);
}

int ht_channel_lock(int fd, int byte, short type)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};

    return fcntl(fd, F_OFD_SETLK, &lock) < 0 ? -errno : 0;
}

bool ht_channel_is_locked(int fd, int byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};

    /* In doubt, alive: wrongly reaping a worker would lose its events. */
    return fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

/* Tells a collector of another version that a client came, through the one field that stays put. */
static void leave_note(int fd)
{
    const uint32_t one = 1;

    if (ht_segment_may_reach(offsetof(struct ht_control, gate)))
        (void)!pwrite(fd, &one, sizeof(one), offsetof(struct ht_control, turned_away));
}

/* -EAGAIN means that the last user was just removing this file. */
static int map_control(int fd, struct ht_control **result)
{
    struct ht_control *control;
    struct stat status;
    uint64_t magic = 0;
    int error = ht_channel_lock(fd, HT_LOCK_PRESENCE, F_RDLCK);

    if (error)
        return error;
    if (fstat(fd, &status) < 0 || pread(fd, &magic, sizeof(magic), 0) < 0)
        return -errno;
    if (status.st_nlink == 0)
        return -EAGAIN;
    if ((size_t)status.st_size < sizeof(*control) && !ht_segment_may_reach(sizeof(*control)))
        return -EFBIG;
    if (magic != 0 && magic != HT_CHANNEL_MAGIC) {
        leave_note(fd);
        return -EPROTO;
    }
    while ((error = posix_fallocate(fd, 0, sizeof(*control))) == EINTR)
        ;
    if (error)
        return -error;
    control = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED)
        return -errno;
    control->header_bytes = offsetof(struct ht_control, slots);
    atomic_store(&control->magic, HT_CHANNEL_MAGIC);
    *result = control;
    return 0;
}

int ht_channel_map(struct ht_channel *channel, const char *name, bool create)
{
    int error = -EAGAIN;

    if (!ht_channel_name_is_valid(name))
        return -EINVAL;
    *channel = (struct ht_channel){0};
    snprintf(channel->name, sizeof(channel->name), "%s", name);
    for (int attempt = 0; error == -EAGAIN && attempt < 200; attempt++) {
        int fd = ht_segment_open(control_name(channel).text, O_RDWR | (create ? O_CREAT : 0));

        if (fd < 0)
            return fd;
        error = map_control(fd, &channel->control);
        close(fd);
        if (error == -EAGAIN)
            ht_clock_sleep(100 * HT_US);
    }
    if (error == -ENOSPC || error == -EFBIG)
        ht_channel_remove_if_unused(channel);
    return error;
}

void ht_channel_abandon(struct ht_channel *channel)
{
    struct ht_control *control = channel->control;

    channel->control = NULL;
    /* NOLINTBEGIN(bugprone-unused-return-value): if it fails, the old mapping stays, harmlessly */
    if (control)
        (void)mmap(control, sizeof(*control), PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    /* NOLINTEND(bugprone-unused-return-value) */
}

void ht_channel_remove(const struct ht_channel *channel)
{
    unlink(ht_channel_bell(channel).text);
    shm_unlink(control_name(channel).text);
}

void ht_channel_remove_if_unused(const struct ht_channel *channel)
{
    struct stat status;
    uint32_t session = 0;
    int fd = ht_channel_open(channel);

    if (fd < 0)
        return;
    if (ht_channel_lock(fd, HT_LOCK_PRESENCE, F_WRLCK) == 0 && fstat(fd, &status) == 0 &&
        status.st_nlink > 0 &&
        pread(fd, &session, sizeof(session), offsetof(struct ht_control, session)) >= 0 &&
        session == 0)
        ht_channel_remove(channel);
    close(fd);
}

void ht_channel_ring_bell(const struct ht_channel *channel)
{
    /* Opened for reading too, so that a dead collector cannot cause SIGPIPE. */
    int fd = open(ht_channel_bell(channel).text, O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);

    if (fd < 0)
        return;
    if (is_ours(fd))
        (void)!write(fd, "", 1);
    close(fd);
}

struct ht_shm_space ht_shm_space(void)
{
    struct statfs shm;

    if (statfs(HT_SHM_DIRECTORY, &shm) < 0)
        return (struct ht_shm_space){0};
    return (struct ht_shm_space){shm.f_blocks * (uint64_t)shm.f_bsize,
                                 shm.f_bavail * (uint64_t)shm.f_bsize};
}

uint64_t ht_channel_used_bytes(const struct ht_control *control)
{
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t bytes = sizeof(*control);

    for (size_t i = 0; i < HT_PROCESSES_MAX; i++) {
        if (atomic_load_explicit(&control->slots[i].session, memory_order_relaxed))
            bytes += page_bytes +
                     atomic_load_explicit(&control->slots[i].names_bytes, memory_order_relaxed);
    }
    /* Sequentially consistent, as is the claim of an entry: of two threads that claim at once,
     * at least one counts the other. */
    for (size_t i = 0; i < HT_RINGS_MAX; i++) {
        union ht_ring_entry entry = {atomic_load(&control->rings[i])};

        if (entry.word)
            bytes += page_bytes + (UINT64_C(1) << (entry.log2_bytes & 31));
    }
    return bytes;
}
