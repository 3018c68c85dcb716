/* A whole import: gzip, UTF-16, lines, the writer and pairing; then the same file again. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/invariants.h"
#include "tools/formats/jsonl_import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct importer importer = {.writer = new_writer(), .warn = ignore_message};
    int fd = memfd_create("input", 0);
    struct trace *trace;
    char path[32];

    require(write(fd, data, bytes) == (ssize_t)bytes);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (importer_read(&importer, path) == 0) {
        int64_t entries = importer.entries;

        require(importer_read(&importer, path) == 0);
        trace = trace_of(importer.writer);
        require(check_trace(trace) == entries);
        trace_close(trace);
    } else {
        writer_close(importer.writer);
    }
    importer_free(&importer);
    close(fd);
    return 0;
}
