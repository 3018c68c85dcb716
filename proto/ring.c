/* Creates and maps ring segments. */
#include "proto/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/channel.h"
#include "proto/record.h"

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static int map(struct ht_ring *ring, int fd, uint32_t data_bytes, int flags)
{
    const int protection = PROT_READ | PROT_WRITE;
    size_t header_bytes = page_bytes();
    size_t all_bytes = header_bytes + 2 * (size_t)data_bytes;
    unsigned char *base = mmap(NULL, all_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (base == MAP_FAILED)
        return -errno;
    if (mmap(base, header_bytes + data_bytes, protection, MAP_SHARED | MAP_FIXED | flags, fd, 0) ==
            MAP_FAILED ||
        mmap(base + header_bytes + data_bytes, data_bytes, protection, MAP_SHARED | MAP_FIXED, fd,
             (off_t)header_bytes) == MAP_FAILED ||
        madvise(base, all_bytes, MADV_DONTFORK) < 0) {
        int error = -errno;

        munmap(base, all_bytes);
        return error;
    }
    *ring = (struct ht_ring){(struct ht_ring_header *)base, base + header_bytes, data_bytes};
    return 0;
}

int ht_ring_create(struct ht_ring *ring, const char *name, uint32_t data_bytes)
{
    int fd = ht_segment_may_reach(page_bytes() + data_bytes)
                 ? ht_segment_open(name, O_RDWR | O_CREAT | O_EXCL)
                 : -EFBIG;
    int error = -EINTR;

    if (fd < 0)
        return fd;
    /* A signal undoes a whole tmpfs reservation, so take short steps that a fast timer lets end. */
    for (off_t done = 0, size = (off_t)(page_bytes() + data_bytes); done < size;) {
        off_t step = size - done < HT_RING_MIN_BYTES ? size - done : HT_RING_MIN_BYTES;

        error = -posix_fallocate(fd, done, step);
        if (error && error != -EINTR)
            break;
        done += error ? 0 : step;
    }
    /* Populated now, so that no event pays for a page fault. */
    if (!error)
        error = map(ring, fd, data_bytes, MAP_POPULATE);
    close(fd);
    if (error) {
        shm_unlink(name);
        return error;
    }
    ring->header->magic = HT_RING_MAGIC;
    ring->header->data_offset = (uint32_t)page_bytes();
    ring->header->data_bytes = data_bytes;
    atomic_init(&ring->header->head, ht_seal(HT_RING_ORIGIN));
    atomic_init(&ring->header->tail, ht_seal(HT_RING_ORIGIN));
    return 0;
}

int ht_ring_open(struct ht_ring *ring, const char *name, uint32_t data_bytes)
{
    struct stat status;
    int fd = ht_segment_open(name, O_RDWR);
    int error = -EBADMSG;

    if (fd < 0)
        return fd;
    if (fstat(fd, &status) == 0 && (size_t)status.st_size == page_bytes() + data_bytes)
        error = map(ring, fd, data_bytes, 0);
    close(fd);
    return error;
}

void ht_ring_unmap(struct ht_ring *ring)
{
    if (ring->header)
        munmap(ring->header, page_bytes() + 2 * ring->data_bytes);
    *ring = (struct ht_ring){0};
}

bool ht_ring_stretch(const struct ht_ring *ring, uint64_t from, uint64_t to,
                     struct ht_stretch *stretch)
{
    uint64_t records = (to - from) >> HT_RING_RECORD_SHIFT;
    uint64_t bytes = 8 * (to - from - (records << HT_RING_RECORD_SHIFT));
    bool is_sound = bytes <= ring->data_bytes && records <= bytes / sizeof(struct ht_record);

    *stretch =
        is_sound ? (struct ht_stretch){(uint32_t)bytes, (uint32_t)records} : (struct ht_stretch){0};
    return is_sound;
}
