/* What people type: sizes, durations, times, and the labels in HOPTRACE_LABELS. */
#include "client/names.h"
#include "tests/fuzz/invariants.h"
#include "tools/cli/quantity.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *word = text_copy((struct text){bytes ? (const char *)data : "", bytes});
    struct moment moment;
    int64_t duration_ns;
    uint64_t size;

    require(!parse_size(word, &size) || size <= TIME_LIMIT_NS);
    require(!parse_duration(word, &duration_ns) ||
            (duration_ns >= 0 && duration_ns <= TIME_LIMIT_NS));
    require(!parse_moment(word, &moment) || moment.kind != MOMENT_UNSET);
    require(ht_names_label_list(word) <= bytes);
    free(word);
    return 0;
}
