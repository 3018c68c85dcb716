/* Reads control segments and ring headers with pread, so that no user of them can tell. */
#include "collector/survey.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/members.h"
#include "proto/record.h"
#include "proto/ring.h"
#include "storage/failure.h"
#include "storage/spool.h"

#define PREFIX "hoptrace."

struct listing {
    int directory_fd;
    struct dirent **files; /* each channel's lie together */
    int count;
};

/* One channel. Its files are listed before its control segment is read, so a file of another
 * session than the control's is of an earlier one. */
struct look {
    const struct listing *listing;
    int fd;
    struct ht_control *control; /* a copy; zeros if there is none of this version */
    struct sighting sighting;
};

static size_t name_bytes(const char *file)
{
    return strcspn(file + strlen(PREFIX), "@");
}

static bool read_name(const char *file, char name[static HT_CHANNEL_NAME_MAX_BYTES + 1])
{
    if (strncmp(file, PREFIX, strlen(PREFIX)) != 0 || name_bytes(file) > HT_CHANNEL_NAME_MAX_BYTES)
        return false;
    snprintf(name, HT_CHANNEL_NAME_MAX_BYTES + 1, "%.*s", (int)name_bytes(file),
             file + strlen(PREFIX));
    return ht_channel_name_is_valid(name);
}

static const char *suffix_of(const char *file)
{
    return file + strlen(PREFIX) + name_bytes(file);
}

static int is_channel_file(const struct dirent *file)
{
    char name[HT_CHANNEL_NAME_MAX_BYTES + 1];

    return read_name(file->d_name, name) && file->d_type != DT_DIR;
}

static int compare_channels(const char *a, const char *b)
{
    return text_compare((struct text){a, (size_t)(suffix_of(a) - a)},
                        (struct text){b, (size_t)(suffix_of(b) - b)});
}

/* The control segment comes last, which is the order to remove them in. */
static int compare_files(const struct dirent **a, const struct dirent **b)
{
    int order = compare_channels((*a)->d_name, (*b)->d_name);

    return order ? order : strcmp((*b)->d_name, (*a)->d_name);
}

static int list_files(struct listing *listing)
{
    *listing =
        (struct listing){open(HT_SHM_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC), NULL, 0};
    if (listing->directory_fd < 0)
        return fail_errno(HT_SHM_DIRECTORY);
    listing->count = scandir(HT_SHM_DIRECTORY, &listing->files, is_channel_file, compare_files);
    return listing->count < 0 ? fail_errno(HT_SHM_DIRECTORY) : 0;
}

static void free_listing(struct listing *listing)
{
    for (int i = 0; i < listing->count; i++)
        free(listing->files[i]);
    free(listing->files);
    if (listing->directory_fd >= 0)
        close(listing->directory_fd);
}

static enum channel_state read_state(struct look *look, bool is_in_use)
{
    struct ht_control *control = look->control;
    uint64_t magic;

    (void)!pread(look->fd, control, sizeof(*control), 0);
    magic = atomic_load(&control->magic);
    if (magic && magic != HT_CHANNEL_MAGIC) {
        memset(control, 0, sizeof(*control));
        return is_in_use ? CHANNEL_OTHER_VERSION : CHANNEL_ORPHANED;
    }
    if (control->session)
        look->sighting.trace_path = text_copy((struct text){
            control->trace_path, strnlen(control->trace_path, sizeof(control->trace_path))});
    for (int i = 0; i < HT_PROCESSES_MAX; i++)
        look->sighting.workers += atomic_load(&control->slots[i].session) &&
                                  ht_channel_is_locked(look->fd, HT_LOCK_FIRST_SLOT + i);
    if (ht_channel_is_locked(look->fd, HT_LOCK_COLLECTOR))
        return CHANNEL_RECORDING;
    if (!is_in_use)
        return CHANNEL_ORPHANED;
    return control->session ? CHANNEL_COLLECTOR_DIED : CHANNEL_WAITING;
}

/* A collector whose control segment was deleted records on, and only its bell tells. */
static bool bell_is_heard(const struct ht_channel *channel)
{
    int fd = open(ht_channel_bell(channel).text, O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
    struct stat status;
    bool is_heard = fd >= 0 && fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) &&
                    ht_channel_is_locked(fd, 0);

    if (fd >= 0)
        close(fd);
    return is_heard;
}

/* With `keeps_out`, nobody can come to use an orphaned channel until the look ends. */
static void begin_look(struct look *look, const struct listing *listing, const char *name,
                       bool keeps_out)
{
    struct ht_channel channel = {0};

    snprintf(channel.name, sizeof(channel.name), "%s", name);
    *look = (struct look){listing,
                          ht_channel_open(&channel),
                          allocate_zeroed(sizeof(*look->control)),
                          {.state = CHANNEL_ORPHANED}};
    memcpy(look->sighting.name, channel.name, sizeof(channel.name));
    if (look->fd >= 0)
        look->sighting.state =
            read_state(look, keeps_out ? ht_channel_lock(look->fd, HT_LOCK_PRESENCE, F_WRLCK) < 0
                                       : ht_channel_is_locked(look->fd, HT_LOCK_PRESENCE));
    else if (look->fd != -ENOENT)
        look->sighting.state = CHANNEL_OTHER_USER;
    if ((look->sighting.state == CHANNEL_ORPHANED || look->sighting.state == CHANNEL_WAITING) &&
        bell_is_heard(&channel))
        look->sighting.state = CHANNEL_DELETED;
    /* A shared collector starts before its control segment, and finishes after it. */
    if (look->sighting.state == CHANNEL_ORPHANED && ht_members_state(name))
        look->sighting.state =
            ht_members_state(name) == HT_MEMBERS_STRANDED ? CHANNEL_WAITING : CHANNEL_RECORDING;
    /* A recovery locks the spool some time before it takes the channel. */
    if (look->sighting.state == CHANNEL_ORPHANED && look->sighting.trace_path) {
        enum spool_state spool = spool_state_of(look->sighting.trace_path);

        if (spool == SPOOL_LIVE || spool == SPOOL_LIVE_UNLOCKED)
            look->sighting.state = CHANNEL_COLLECTOR_DIED;
    }
}

static void end_look(struct look *look)
{
    if (look->fd >= 0)
        close(look->fd);
    free(look->control);
}

static bool is_orphan(const struct look *look, const char *file, const struct stat *status)
{
    const char *suffix = suffix_of(file);
    enum channel_state state = look->sighting.state;
    char *end = NULL;
    unsigned long session = *suffix ? strtoul(suffix + 1, &end, 16) : 0;

    if (status->st_uid != geteuid() || state > CHANNEL_ORPHANED || state == CHANNEL_DELETED)
        return false;
    return state == CHANNEL_ORPHANED || (end && *end == '.' && session != look->control->session);
}

static int64_t count_unsaved(const struct look *look, const char *file, const struct stat *status)
{
    const char *kind = strchr(suffix_of(file), '.');
    struct ht_ring_header header;
    struct ht_stretch stretch;
    bool is_read;
    int fd;

    /* An empty one is a ring whose maker died before it had any pages. */
    if (!kind || kind[1] != HT_SEGMENT_RING || !status->st_size)
        return 0;
    fd = openat(look->listing->directory_fd, file, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? 0 : HT_NO_VALUE;
    is_read = pread(fd, &header, sizeof(header), 0) == sizeof(header);
    close(fd);
    if (!is_read || !ht_ring_stretch(&(struct ht_ring){.data_bytes = (uint64_t)status->st_size},
                                     ht_unseal(atomic_load(&header.tail)),
                                     ht_unseal(atomic_load(&header.head)), &stretch))
        return HT_NO_VALUE;
    return stretch.records;
}

static void add_count(int64_t *total, int64_t count)
{
    *total = *total == HT_NO_VALUE || count == HT_NO_VALUE ? HT_NO_VALUE : *total + count;
}

static void add_file(struct look *look, const char *file)
{
    struct sighting *sighting = &look->sighting;
    struct stat status;
    int64_t unsaved;

    if (fstatat(look->listing->directory_fd, file, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (status.st_uid != geteuid() && look->fd < 0)
        sighting->state = CHANNEL_OTHER_USER;
    unsaved = sighting->state > CHANNEL_ORPHANED ? HT_NO_VALUE : count_unsaved(look, file, &status);
    sighting->bytes += status.st_blocks * 512;
    add_count(&sighting->unsaved, unsaved);
    if (!is_orphan(look, file, &status))
        return;
    sighting->orphan_files++;
    sighting->orphan_bytes += status.st_blocks * 512;
    add_count(&sighting->orphan_unsaved, unsaved);
}

int survey_take(struct survey *survey)
{
    CLEANUP(free_listing) struct listing listing;
    int error = list_files(&listing);

    *survey = (struct survey){0};
    for (int first = 0, end = 0; !error && first < listing.count; first = end) {
        const char *file = listing.files[first]->d_name;
        char name[HT_CHANNEL_NAME_MAX_BYTES + 1];
        struct look look;

        read_name(file, name);
        begin_look(&look, &listing, name, false);
        while (end < listing.count && !compare_channels(file, listing.files[end]->d_name))
            add_file(&look, listing.files[end++]->d_name);
        *array_push(survey) = look.sighting;
        end_look(&look);
    }
    return error;
}

void survey_free(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        free(survey->at[i].trace_path);
    array_free(survey);
}

int survey_remove_orphans(const char *name, int64_t *count)
{
    CLEANUP(free_listing) struct listing listing;
    int error = list_files(&listing);
    struct look look;

    if (error)
        return error;
    begin_look(&look, &listing, name, true);
    for (int i = 0; !error && i < listing.count; i++) {
        const char *file = listing.files[i]->d_name;
        struct stat status;

        /* Without a control segment at first, one that is there now is a new user's. */
        if (!text_equals((struct text){file + strlen(PREFIX), name_bytes(file)}, text_of(name)) ||
            (look.fd < 0 && !*suffix_of(file)) ||
            fstatat(listing.directory_fd, file, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !is_orphan(&look, file, &status))
            continue;
        if (unlinkat(listing.directory_fd, file, 0) == 0)
            ++*count;
        else if (errno != ENOENT)
            error = fail_errno(HT_SHM_DIRECTORY "/%s: cannot remove it", file);
    }
    free(look.sighting.trace_path);
    end_look(&look);
    return error;
}
