/* The doctor command: says what recording will meet on this host, and clears away orphans. */
#include <unistd.h>

#include "collector/survey.h"
#include "storage/failure.h"
#include "tools/cli/console.h"
#include "tools/cli/gpu.h"
#include "tools/cli/recording.h"

#define MIB (double)(1 << 20)

static const char *const state_names[] = {
    [CHANNEL_RECORDING] = "recording",           [CHANNEL_WAITING] = "no collector",
    [CHANNEL_COLLECTOR_DIED] = "collector died", [CHANNEL_ORPHANED] = "orphaned",
    [CHANNEL_DELETED] = "deleted in use",        [CHANNEL_OTHER_USER] = "another user's",
    [CHANNEL_OTHER_VERSION] = "another version",
};

struct host {
    int io_uring_error;
    enum ht_clock clock;
    struct ht_shm_space shm;
    bool shm_is_writable;
    struct filesystem here;
    int gpus;
    struct buffer gpu_text;
};

static struct host examine_host(void)
{
    struct host host = {.clock = ht_clock_best(),
                        .shm = ht_shm_space(),
                        .shm_is_writable = access(HT_SHM_DIRECTORY, W_OK) == 0,
                        .here = filesystem_of(".")};
    struct io io;

    host.io_uring_error = -io_open(&io, IO_URING);
    io_close(&io);
    host.gpus = gpu_describe(&host.gpu_text);
    return host;
}

static void describe_host(const struct host *host, struct buffer *out)
{
    uint64_t budget_bytes = default_budget_bytes();

    if (host->io_uring_error)
        buffer_printf(out, "io_uring     refused (%s); the poll back end takes over\n",
                      strerror(host->io_uring_error));
    else
        buffer_add(out, TEXT("io_uring     available\n"));
    buffer_printf(
        out, "clock        %s\n",
        host->clock == HT_CLOCK_TSC
            ? "tsc"
            : "monotonic, since the kernel does not keep time by the TSC; events cost more");
    buffer_add(out, TEXT(HT_SHM_DIRECTORY "     "));
    if (!host->shm_is_writable)
        buffer_add(out, TEXT("cannot be written, so nothing can be recorded\n"));
    else if (!host->shm.total_bytes)
        buffer_add(out, TEXT("has no limit\n"));
    else
        buffer_printf(out, "%.1f MiB free of %.1f; %s default budget of %.1f\n",
                      (double)host->shm.free_bytes / MIB, (double)host->shm.total_bytes / MIB,
                      host->shm.free_bytes < budget_bytes ? "too little for the" : "enough for the",
                      (double)budget_bytes / MIB);
    if (host->here.shared_kind)
        buffer_printf(out, "this folder  on %s, where a reader of a live trace holds up loading\n",
                      host->here.shared_kind);
    else
        buffer_add(out, TEXT("this folder  local\n"));
    buffer_add(out, host->gpus ? TEXT("GPU          ")
                               : TEXT("GPU          none, so GPU spans are host spans: "));
    terminal_add_text(out, buffer_text(&host->gpu_text), SIZE_MAX - 3);
    buffer_add_byte(out, '\n');
}

static void begin_document(const struct host *host, struct output *output)
{
    bool has_limit = host->shm.total_bytes;

    document_key(output, "io_uring", true);
    cell_add_json(&output->pending, cell_boolean(!host->io_uring_error));
    document_field(output, "clock",
                   cell_text(host->clock == HT_CLOCK_TSC ? TEXT("tsc") : TEXT("monotonic")));
    document_field(output, "shm_bytes",
                   cell_integer(has_limit ? (int64_t)host->shm.total_bytes : HT_NO_VALUE));
    document_field(output, "shm_free_bytes",
                   cell_integer(has_limit ? (int64_t)host->shm.free_bytes : HT_NO_VALUE));
    document_field(output, "default_budget_bytes", cell_count(default_budget_bytes()));
    document_field(output, "shared_filesystem", cell_text(text_of(host->here.shared_kind)));
    document_field(output, "gpus", cell_integer(host->gpus));
    document_field(output, "gpu", cell_text(buffer_text(&host->gpu_text)));
    document_key(output, "channels", false);
}

static void list_channels(const struct survey *survey, struct output *output)
{
    static const char *const names[] = {"channel", "state",        "workers", "bytes",
                                        "unsaved", "orphan_files", "trace"};
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct sheet sheet;

    sheet_begin(
        &sheet, output,
        &(struct sheet_style){.title = "Channels", .is_nested = output->format != FORMAT_CSV},
        names, COUNT_OF(names));
    for (const struct sighting *seen = survey->at; seen < survey->at + survey->count; seen++)
        sheet_add(
            &sheet,
            (struct cell[]){
                cell_text(text_of(seen->name)), cell_text(text_of(state_names[seen->state])),
                cell_integer(seen->state > CHANNEL_ORPHANED ? HT_NO_VALUE : seen->workers),
                cell_integer(seen->bytes), cell_integer(seen->unsaved),
                cell_integer(seen->orphan_files),
                cell_text(seen->trace_path ? text_sanitize(text_of(seen->trace_path), &scratch)
                                           : NO_TEXT)});
    sheet_end(&sheet);
}

static int print_findings(const struct survey *survey, enum format format)
{
    struct host host;
    struct output output;
    int error = output_open(&output, NULL, format);

    if (error)
        return error;
    host = examine_host();
    if (format == FORMAT_TABLE)
        describe_host(&host, &output.pending);
    if (format == FORMAT_TABLE && !survey->count)
        buffer_add(&output.pending, TEXT("channels     none\n"));
    if (format == FORMAT_JSON)
        begin_document(&host, &output);
    buffer_free(&host.gpu_text);
    list_channels(survey, &output);
    if (format == FORMAT_JSON)
        document_end(&output);
    return output_close(&output, true);
}

static bool can_recover(const struct sighting *seen)
{
    return (seen->state == CHANNEL_ORPHANED || seen->state == CHANNEL_COLLECTOR_DIED) &&
           seen->trace_path && access(seen->trace_path, F_OK) == 0 &&
           spool_state_of(seen->trace_path) == SPOOL_ABANDONED;
}

static void advise(const struct survey *survey, bool has_cleaned)
{
    int64_t orphans = 0;

    for (const struct sighting *seen = survey->at; seen < survey->at + survey->count; seen++) {
        if (can_recover(seen))
            console_say("channel '%s' lost its collector; to save its events, run: hoptrace "
                        "recover %s",
                        seen->name, seen->trace_path);
        orphans += seen->orphan_files;
    }
    if (orphans && !has_cleaned)
        console_say("%s %s orphaned; `hoptrace doctor --clean` saves what it can, and removes %s",
                    grouped(orphans).text, plural(orphans, "file is", "files are"),
                    plural(orphans, "it", "them"));
}

/* What cannot be recovered for now, as on a full disk, is left alone. */
static int clean(const struct sighting *seen)
{
    bool will_recover = seen->state == CHANNEL_ORPHANED && can_recover(seen);
    int64_t removed = 0;
    int error;

    if (seen->orphan_unsaved)
        console_say("%schannel '%s' holds %s unsaved %s%s",
                    will_recover ? "" : "warning: ", seen->name, grouped(seen->orphan_unsaved).text,
                    plural(seen->orphan_unsaved, "event", "events"),
                    will_recover ? "" : ", with no unfinished trace here to store them in");
    if (will_recover) {
        console_say("first recovering %s", seen->trace_path);
        if ((error = recover_trace(seen->trace_path, false)))
            return error;
    }
    error = survey_remove_orphans(seen->name, &removed);
    if (!error && (removed || will_recover))
        console_say("channel '%s': freed %.1f MiB", seen->name, (double)seen->orphan_bytes / MIB);
    return error;
}

static bool is_wanted(const struct arguments *arguments, const char *name)
{
    for (size_t i = 0; i < arguments->operand_count; i++) {
        if (strcmp(arguments->operands[i], name) == 0)
            return true;
    }
    return !arguments->operand_count;
}

static int survey_wanted(const struct arguments *arguments, struct survey *survey)
{
    int error = survey_take(survey);
    size_t kept = 0;

    for (size_t i = 0; i < survey->count; i++) {
        if (is_wanted(arguments, survey->at[i].name))
            survey->at[kept++] = survey->at[i];
        else
            free(survey->at[i].trace_path);
    }
    survey->count = kept;
    return error;
}

int command_doctor(struct arguments *arguments)
{
    CLEANUP(survey_free) struct survey survey = {0};
    int status = 0;
    int error = survey_wanted(arguments, &survey);

    for (size_t i = 0; !error && arguments->wants_cleaning && i < survey.count; i++) {
        if (survey.at[i].orphan_files)
            status |= console_outcome(clean(&survey.at[i]));
    }
    if (!error && arguments->wants_cleaning) {
        survey_free(&survey);
        error = survey_wanted(arguments, &survey);
    }
    if (!error)
        error = print_findings(&survey, arguments->format);
    if (!error)
        advise(&survey, arguments->wants_cleaning);
    return status | console_outcome(error);
}
