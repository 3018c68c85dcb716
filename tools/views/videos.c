/* A mark that contradicts the current video begins another; any other mark completes it. */
#include "tools/views/videos.h"

#include "storage/json.h"
#include "storage/scan.h"

const char *const video_fields[VIDEO_FIELDS] = {"model", "mode", "resolution", "source_fps"};

struct reading {
    struct videos *videos;
    const struct trace *trace;
};

static uint64_t key_of_run(const struct trace *trace, uint32_t process)
{
    return (uint64_t)trace_recording(trace, &trace->processes.at[process])->run << 32;
}

static bool contradicts(const struct video *mark, const struct video *video, size_t field)
{
    return mark->values[field] && video->values[field] &&
           mark->values[field] != video->values[field];
}

static void add_mark(struct videos *videos, uint64_t key, struct text stage, struct video mark)
{
    uint32_t number = dictionary_add(&videos->playlist_numbers, key, stage);
    struct playlist *playlist;
    struct video last;
    bool is_another = false;

    array_extend(&videos->playlists, number);
    playlist = &videos->playlists.at[number - 1];
    if (!playlist->count || contradicts(&mark, &playlist->at[playlist->count - 1], VIDEO_MODEL)) {
        *array_push(playlist) = mark;
        return;
    }
    last = playlist->at[playlist->count - 1];
    for (size_t i = 0; i < VIDEO_FIELDS; i++) {
        is_another |= contradicts(&mark, &last, i);
        mark.values[i] = mark.values[i] ? mark.values[i] : last.values[i];
    }
    mark.start_ns = is_another ? mark.start_ns : last.start_ns;
    playlist->count -= !is_another;
    *array_push(playlist) = mark;
}

static int take_mark(struct entry *entry, void *context)
{
    const struct reading *reading = context;
    struct video mark = {.start_ns = entry->time_ns};

    for (size_t i = 0; i < VIDEO_FIELDS; i++) {
        struct text value = json_member(entry->metadata, text_of(video_fields[i]));

        if (value.bytes && value.at[0] != 'n')
            mark.values[i] = dictionary_add(&reading->videos->values, 0, value);
    }
    add_mark(reading->videos, entry->process, entry->stage, mark);
    add_mark(reading->videos, key_of_run(reading->trace, entry->process), entry->stage, mark);
    return 0;
}

int videos_read(struct videos *videos, struct trace *trace)
{
    return scan_later(trace, (struct later_rows){.name = TEXT("video")}, take_mark,
                      &(struct reading){videos, trace});
}

const struct video *videos_find(const struct videos *videos, const struct trace *trace,
                                uint32_t process, struct text stage, int64_t time_ns)
{
    static const struct video unknown;
    uint32_t number = dictionary_find(&videos->playlist_numbers, process, stage);
    const struct playlist *playlist;
    size_t first = 0;

    if (!number)
        number = dictionary_find(&videos->playlist_numbers, key_of_run(trace, process), stage);
    if (!number)
        return &unknown;
    playlist = &videos->playlists.at[number - 1];
    for (size_t end = playlist->count; end - first > 1;) {
        size_t middle = (first + end) / 2;

        *(playlist->at[middle].start_ns <= time_ns ? &first : &end) = middle;
    }
    return &playlist->at[first];
}

void videos_free(struct videos *videos)
{
    for (size_t i = 0; i < videos->playlists.count; i++)
        array_free(&videos->playlists.at[i]);
    array_free(&videos->playlists);
    dictionary_free(&videos->values);
    dictionary_free(&videos->playlist_numbers);
}
