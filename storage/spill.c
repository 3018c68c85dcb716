/* Appends blocks to a temporary file, which goes when the last of them is released. */
#include "storage/spill.h"

#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <unistd.h>

#include "storage/text.h"

static _Thread_local struct {
    size_t held_bytes;
    size_t blocks; /* in the file, which is open while there are any */
    int file;
    int64_t end;
} spill;

static int open_temporary(void)
{
    const char *folders[] = {getenv("SQLITE_TMPDIR"), getenv("TMPDIR"), "/var/tmp", "/tmp"};
    CLEANUP(buffer_free) struct buffer path = {0};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        int file;

        if (!folders[i] || !*folders[i])
            continue;
        path.count = 0;
        buffer_printf(&path, "%s/hoptrace-XXXXXX", folders[i]);
        if ((file = mkostemp(path.at, O_CLOEXEC)) >= 0) {
            unlink(path.at);
            return file;
        }
    }
    return -1;
}

/* Writing at the limit would end the program with SIGXFSZ. */
static bool file_may_reach(uint64_t bytes)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

static bool append(struct spilled *block, const void *data)
{
    if (!spill.blocks) {
        spill.file = open_temporary();
        spill.end = 0;
    }
    if (!file_may_reach((uint64_t)spill.end + block->bytes) ||
        pwrite(spill.file, data, block->bytes, spill.end) != (ssize_t)block->bytes) {
        if (!spill.blocks && spill.file >= 0)
            close(spill.file);
        return false;
    }
    block->offset = spill.end;
    spill.end += (int64_t)block->bytes;
    spill.blocks++;
    return true;
}

struct spilled spill_put(const void *data, size_t bytes)
{
    struct spilled block = {.bytes = bytes};

    if (spill.held_bytes + bytes <= SPILL_HELD_BYTES || !append(&block, data)) {
        block.held = memcpy(allocate_zeroed(bytes), data, bytes);
        spill.held_bytes += bytes;
    }
    return block;
}

void spill_read(const struct spilled *block, size_t offset, void *into, size_t bytes)
{
    if (block->held)
        memcpy(into, block->held + offset, bytes);
    else if (pread(spill.file, into, bytes, block->offset + (int64_t)offset) != (ssize_t)bytes)
        err(1, "cannot read a temporary file");
}

void spill_release(struct spilled *block)
{
    if (block->held)
        spill.held_bytes -= block->bytes;
    else if (--spill.blocks == 0)
        close(spill.file);
    else /* where this fails, the room comes back when the file is closed */
        (void)!fallocate(spill.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, block->offset,
                         (off_t)block->bytes);
    free(block->held);
}
