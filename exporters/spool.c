#include "exporters/spool.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/base/clock.h"
#include "userspace/ipc/tally.h"

#define USUAL_SEGMENT_SIZE (4ull * 1024 * 1024)
#define LEAST_SEGMENTS 16

/* So that checkpoints stay a small part of the spool, however many records there are. */
#define SEGMENT_PER_CHECKPOINT 4

struct spool_limits spool_limits_for(uint64_t total_size)
{
    return (struct spool_limits){MIN(USUAL_SEGMENT_SIZE, total_size / LEAST_SEGMENTS), total_size};
}

static const struct segment *newest(const struct spool *spool)
{
    return &spool->folder.segments[spool->folder.count - 1];
}

uint64_t spool_start(const struct spool *spool)
{
    return spool->folder.segments[0].base;
}

uint64_t spool_end(const struct spool *spool)
{
    return spool->end;
}

uint64_t spool_recent(const struct spool *spool)
{
    return spool->folder.segments[spool->folder.count > 1 ? spool->folder.count - 2 : 0].base;
}

static int load(struct buffer *out, const struct spool *spool, const struct segment *segment)
{
    AUTO_SEGMENT_SOURCE struct segment_source source = SEGMENT_SOURCE_NONE;

    return segment_source_open(&source, spool->folder.fd, segment->base)
               ?: segment_source_load(&source, 0, MIN(source.size, SEGMENT_MAX_SIZE), out);
}

/* The frames up to the last commit. Readers may have had it, whatever is damaged before it. */
static struct slice find_committed(struct spool *spool, struct slice frames)
{
    struct slice rest = frames;
    struct frame frame;
    size_t intact_size = 0;
    size_t size = 0;

    while (frame_take_intact(&rest, &frame)) {
        intact_size += frame.whole.size;
        if (frame.kind != FRAME_COMMIT)
            continue;
        if (size == 0)
            spool->checkpoint_size = frames.size - rest.size;
        size = frames.size - rest.size;
        spool->was_damaged |= intact_size < size;
        frame_read_head(&frame, &spool->committed, sizeof(spool->committed));
    }
    return slice_head(frames, size);
}

static int replay(struct slice frames, spool_visitor *visit, void *context)
{
    struct frame frame;
    int err = 0;

    while (err == 0 && frame_take_intact(&frames, &frame))
        err = visit(context, &frame);
    return err;
}

/* It ends with all that the newest's checkpoint held. */
static int replay_previous(struct spool *spool, spool_visitor *visit, void *context)
{
    AUTO_BUFFER struct buffer bytes = BUFFER(SEGMENT_MAX_SIZE);

    if (spool->folder.count < 2 || load(&bytes, spool, newest(spool) - 1) < 0)
        return 0;
    return replay(slice_skip(buffer_slice(&bytes), sizeof(struct segment_header)), visit, context);
}

/* -ENODATA if its writer died before it had written the checkpoint. */
static int replay_newest(struct spool *spool, spool_visitor *visit, void *context,
                         struct diag *diag)
{
    AUTO_BUFFER struct buffer bytes = BUFFER(SEGMENT_MAX_SIZE);
    const struct segment *segment = newest(spool);
    struct segment_header header;

    int err = load(&bytes, spool, segment);
    if (err < 0)
        return diag_error(diag, err, "cannot read the spool");
    if (bytes.size < sizeof(header))
        return -ENODATA;

    memcpy(&header, bytes.data, sizeof(header));
    if (!slice_starts_with(buffer_slice(&bytes), SLICE(SPOOL_MAGIC)))
        spool->was_damaged = true;
    else if (header.version == 0 || header.version > SPOOL_VERSION)
        return diag_fail(diag, -EPROTONOSUPPORT,
                         "the spool has version %" PRIu32 ", and this keyweir reads only 1 to %d",
                         header.version, SPOOL_VERSION);
    spool->is_outdated = header.version < SPOOL_VERSION;

    struct slice rest = find_committed(spool, slice_skip(buffer_slice(&bytes), sizeof(header)));
    if (rest.size == 0)
        return -ENODATA;

    /* It is packed only if those after it have been lost. */
    spool->end = segment->base + sizeof(header) + rest.size;
    if (segment->form == SEGMENT_PACKED)
        spool->was_damaged = true;
    else
        err = spool_folder_resume(&spool->folder, sizeof(header) + rest.size);
    if (err < 0)
        return diag_error(diag, err, "cannot cut off the spool's torn end");

    if (spool->was_damaged)
        err = replay_previous(spool, visit, context);
    err = err ?: replay(rest, visit, context);
    return err < 0 ? diag_error(diag, err, "cannot read the spool") : 0;
}

int spool_open(struct spool *spool, int folder, struct spool_limits limits, spool_visitor *visit,
               void *context, struct diag *diag)
{
    *spool = (struct spool){.limits = limits, .batch = BUFFER(SEGMENT_MAX_SIZE)};
    segment_window_init(&spool->window);

    int err = spool_folder_open(&spool->folder, folder, diag);
    if (err < 0)
        return err;

    while (spool->folder.count > 0) {
        err = replay_newest(spool, visit, context, diag);
        if (err != -ENODATA)
            return err;
        spool_folder_remove(&spool->folder, spool->folder.count - 1);
    }

    spool->is_new = true;
    err = spool_begin_segment(spool, SLICE(""));
    return err < 0 ? diag_error(diag, err, "cannot start the spool") : 0;
}

void spool_close(struct spool *spool)
{
    spool_folder_close(&spool->folder);
    buffer_free(&spool->batch);
    segment_window_close(&spool->window);
}

static bool write_commit(struct buffer *out, const struct commit_head *head)
{
    return frame_write(out, &(struct frame){FRAME_COMMIT, SLICE_OF_OBJECT(*head)});
}

int spool_commit(struct spool *spool, uint64_t events)
{
    const struct commit_head head = {clock_nanoseconds(CLOCK_REALTIME), events};
    size_t size = spool->batch.size;

    if (spool->is_held && spool_lacks_room(spool, 1))
        return -EDQUOT;
    if (!write_commit(&spool->batch, &head))
        return -ENOMEM;

    int err = spool_folder_append(&spool->folder, buffer_slice(&spool->batch));
    if (err == 0) {
        tally->record.stored += events - spool->committed.events;
        spool->committed = head;
        spool->end += spool->batch.size;
    }
    buffer_truncate(&spool->batch, err < 0 ? size : 0);
    return err;
}

bool spool_is_due(const struct spool *spool)
{
    uint64_t size = newest(spool)->file_size;

    return spool->is_abandoned || (size >= spool->checkpoint_size + spool->limits.segment_size &&
                                   size >= spool->checkpoint_size * SEGMENT_PER_CHECKPOINT);
}

bool spool_is_overgrown(const struct spool *spool)
{
    return spool->is_abandoned || spool->folder.newest < 0 ||
           newest(spool)->file_size >= MIN(spool->limits.total_size, SEGMENT_MAX_SIZE) / 2;
}

bool spool_lacks_room(const struct spool *spool, unsigned segments)
{
    return spool->folder.count + segments > SPOOL_MAX_SEGMENTS ||
           spool->folder.disk_size + segments * spool->limits.segment_size >
               spool->limits.total_size;
}

/* An open file would keep its room on the disk. */
static void let_go(struct spool *spool, size_t index)
{
    if (spool->window.source.base == spool->folder.segments[index].base)
        segment_source_close(&spool->window.source);
}

void spool_drop_oldest(struct spool *spool)
{
    let_go(spool, 0);
    spool_folder_remove(&spool->folder, 0);
}

void spool_swap(struct spool *spool, size_t index, uint64_t file_size)
{
    let_go(spool, index);
    spool_folder_swap(&spool->folder, index, file_size);
}

int spool_begin_segment(struct spool *spool, struct slice checkpoint)
{
    AUTO_BUFFER struct buffer bytes = BUFFER(SEGMENT_MAX_SIZE);
    struct segment_header header = {.version = SPOOL_VERSION};
    const struct commit_head head = {clock_nanoseconds(CLOCK_REALTIME), spool->committed.events};

    memcpy(header.magic, SPOOL_MAGIC, sizeof(header.magic));
    buffer_append(&bytes, SLICE_OF_OBJECT(header));
    buffer_append(&bytes, checkpoint);
    if (bytes.failed || !write_commit(&bytes, &head))
        return -ENOMEM;

    int err = spool_folder_add(&spool->folder, spool->end, buffer_slice(&bytes));
    if (err == 0) {
        spool->checkpoint_size = bytes.size;
        spool->end += bytes.size;
        spool->is_abandoned = false;
    }
    return err;
}

static int read_segment(struct spool *spool, uint64_t base, uint64_t end, uint64_t *position,
                        struct frame *frame)
{
    struct segment_source *source = &spool->window.source;

    int err = source->fd >= 0 && source->base == base
                  ? 0
                  : segment_source_open(source, spool->folder.fd, base);
    return err ?: segment_window_read(&spool->window, position, end, frame);
}

int spool_read(struct spool *spool, uint64_t *position, struct frame *frame)
{
    const struct spool_folder *folder = &spool->folder;

    if (segment_window_take(&spool->window, position, frame))
        return 0;

    for (size_t i = spool_folder_find(folder, *position); i < folder->count; i++) {
        uint64_t end = i + 1 < folder->count ? folder->segments[i + 1].base : spool->end;
        if (*position >= end)
            continue;

        /* What is short only for now is no reason to skip a segment. */
        int err = read_segment(spool, folder->segments[i].base, end, position, frame);
        if (err == 0 || err == -ENOMEM || err == -EMFILE || err == -ENFILE)
            return err;
        *position = end;
    }
    return -ENODATA;
}

struct commit_head spool_first_commit(struct spool *spool)
{
    struct commit_head head = spool->committed;
    uint64_t position = 0;
    struct frame frame;

    while (spool_read(spool, &position, &frame) == 0) {
        if (frame.kind == FRAME_COMMIT && frame_is_intact(&frame)) {
            frame_read_head(&frame, &head, sizeof(head));
            break;
        }
    }
    return head;
}
