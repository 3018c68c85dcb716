/* Perfetto knows a process or thread by its id alone, so those that share one are renumbered. */
#include "tools/formats/perfetto/tracks.h"

#include "storage/json.h"
#include "storage/json_scan.h"

enum {
    ID_STEP = 10000000, /* above any pid of Linux, so that the real one can still be read */
    ID_STEPS = 100,
};

static int32_t take_id(struct tracks *tracks, int64_t id)
{
    int64_t *uses =
        id > 0 && id < ID_STEP ? dictionary_slot(&tracks->taken_ids, (uint64_t)id, TEXT("")) : NULL;

    if (uses && *uses < ID_STEPS)
        return (int32_t)(id + ID_STEP * (*uses)++);
    return ID_STEP * ID_STEPS + ++tracks->last_spare_id;
}

uint64_t tracks_process(struct tracks *tracks, uint32_t process, struct text stage)
{
    struct process_track *known;

    array_extend(&tracks->processes, (size_t)process + 1);
    known = &tracks->processes.at[process];
    if (!known->track) {
        known->pid = take_id(tracks, tracks->trace->processes.at[process].pid);
        known->track = packets_add_process(tracks->packets, known->pid);
    }
    for (size_t i = 0; i < TRACK_NAME_STAGES; i++) {
        if (!known->stages[i].at)
            known->stages[i] = stage;
        if (known->stages[i].at == stage.at)
            break;
    }
    return known->track;
}

uint64_t tracks_thread(struct tracks *tracks, uint32_t process, int64_t tid, struct text stage)
{
    int64_t *track;

    tracks_process(tracks, process, stage);
    if (tid == tracks->trace->processes.at[process].pid)
        tid = 0;
    track = dictionary_slot(&tracks->threads, process, (struct text){(char *)&tid, sizeof(tid)});
    if (!*track) {
        int32_t pid = tracks->processes.at[process].pid;

        *track = (int64_t)packets_add_thread(tracks->packets, pid, tid ? take_id(tracks, tid) : pid,
                                             tid ? TEXT("thread") : TEXT("main"));
    }
    return (uint64_t)*track;
}

uint64_t tracks_counter(struct tracks *tracks, uint32_t process, struct text stage,
                        struct text name)
{
    uint64_t parent = tracks_process(tracks, process, stage);
    int64_t *track;

    tracks->name.count = 0;
    buffer_add(&tracks->name, stage);
    buffer_add(&tracks->name, TEXT(": "));
    buffer_add(&tracks->name, name);
    track = dictionary_slot(&tracks->counters, process, buffer_text(&tracks->name));
    if (!*track)
        *track = (int64_t)packets_add_counter(tracks->packets, parent, buffer_text(&tracks->name));
    return (uint64_t)*track;
}

static void add_labels(struct buffer *name, struct text labels)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct text key, value;

    while (json_next_member(&labels, &key, &value)) {
        buffer_add_byte(name, ' ');
        buffer_add(name, json_unescape(key, &scratch));
        buffer_add_byte(name, '=');
        buffer_add(name, json_as_text(value, &scratch));
    }
}

void tracks_name_processes(struct tracks *tracks)
{
    const struct trace *trace = tracks->trace;
    struct buffer *name = &tracks->name;
    bool has_hosts = trace_has_several_hosts(trace);

    for (size_t i = 1; i < tracks->processes.count; i++) {
        const struct process_track *known = &tracks->processes.at[i];
        const struct process *process = &trace->processes.at[i];
        const struct recording *recording = trace_recording(trace, process);

        if (!known->track)
            continue;
        name->count = 0;
        for (size_t j = 0; j < TRACK_NAME_STAGES && known->stages[j].at; j++)
            buffer_printf(name, "%s%s", j ? ", " : "",
                          j + 1 < TRACK_NAME_STAGES ? known->stages[j].at : "...");
        add_labels(name, process->labels);
        if (has_hosts && recording->host.at)
            buffer_printf(name, " on %s", recording->host.at);
        if (trace->runs.count > 2 && recording->run_name.at)
            buffer_printf(name, " in %s", recording->run_name.at);
        packets_name_process(tracks->packets, known->track, known->pid, buffer_text(name),
                             process->command);
    }
}

void tracks_free(struct tracks *tracks)
{
    array_free(&tracks->processes);
    dictionary_free(&tracks->threads);
    dictionary_free(&tracks->counters);
    dictionary_free(&tracks->taken_ids);
    buffer_free(&tracks->name);
}
