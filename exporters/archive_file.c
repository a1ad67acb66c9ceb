/* The node's audit file: where it goes on from, its syncing, and the exporter's half of a rotation.
 */
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "exporters/archive.h"
#include "userspace/base/file.h"

void archive_recall_file(struct archive *archive)
{
    struct bookmark *file = &archive->node->entry->state.file;
    struct spool_marks *marks = &archive->upkeep.marks;
    bool may_lack_lines = marks->flags & MARK_OWES_MACHINE_DOWN;

    /* An audit file, which comes later, is to have what is written meanwhile. */
    if (file->next_number == 0 && marks->filed.next_number == 0)
        *file = (struct bookmark){spool_end(&archive->ledger->spool), archive->ledger->events + 1};

    if (marks->filed.next_number == 0) {
        marks->filed = *file;
        upkeep_write_marks(&archive->upkeep);
    } else if (may_lack_lines || marks->filed.next_number > file->next_number) {
        *file = marks->filed;
    }
}

static bool is_same_file(int left, int right)
{
    struct stat first;
    struct stat second;

    return fstat(left, &first) == 0 && fstat(right, &second) == 0 && file_is_same(&first, &second);
}

static int replace_file(struct archive *archive, int fd)
{
    struct feed *old = archive->delivery.node_file;

    if (old)
        upkeep_settle_file(&archive->upkeep, old->fd, old->owner->state.file);

    struct feed *feed = feed_new_kept(archive->node, archive->ledger, fd);
    if (!feed)
        return -ENOMEM;

    if (!feed->is_file && !old && feed->taken.next_number <= archive->inherited_events)
        feed_end_line(feed);
    if (old)
        delivery_drop(&archive->delivery, old);
    delivery_add(&archive->delivery, feed);
    return 0;
}

int archive_reopen(struct archive *archive, struct message *call, struct diag *diag)
{
    const struct feed *old = archive->delivery.node_file;
    bool is_rotated = call->number > 0;

    if (call->fd_count != (size_t)EXPORTER_REOPEN_FD_BELL + is_rotated)
        return diag_fail(diag, -EINVAL, "the call has no audit file");

    bool is_new = !old || !is_same_file(old->fd, call->fds[EXPORTER_REOPEN_FD_FILE]);
    int err = is_new ? replace_file(archive, MOVE_FD(call->fds[EXPORTER_REOPEN_FD_FILE])) : 0;
    if (err < 0)
        return diag_error(diag, err, "cannot use the audit file");

    fd_close(&archive->rotation_bell);
    archive->rotation_bell = is_rotated ? MOVE_FD(call->fds[EXPORTER_REOPEN_FD_BELL]) : -1;
    archive->has_rung = false;
    feed_limit(archive->delivery.node_file, is_rotated ? (uint64_t)call->number : 0);
    return 0;
}

/* The marks then tell any later exporter where the next file starts, even on a full disk. */
static bool is_complete(const struct archive *archive)
{
    const struct feed *file = archive->delivery.node_file;

    return file && file->is_full && !file->is_unflushed && archive->upkeep.marks_fd >= 0 &&
           archive->upkeep.marks.filed.next_number == file->owner->state.file.next_number;
}

int archive_permit_rotation(struct archive *archive, struct diag *diag)
{
    return is_complete(archive) ? 0 : diag_fail(diag, -EAGAIN, "the audit file is not full");
}

void archive_tend_file(struct archive *archive)
{
    const struct feed *file = archive->delivery.node_file;
    if (!file)
        return;

    upkeep_sync_file(&archive->upkeep, file->fd, file->owner->state.file);
    if (is_complete(archive) && !archive->has_rung)
        archive->has_rung = eventfd_write(archive->rotation_bell, 1) == 0;
}
