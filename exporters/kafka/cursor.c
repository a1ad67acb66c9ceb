#include "exporters/kafka/cursor.h"

#include <string.h>

#include "userspace/base/checksum.h"
#include "userspace/base/file.h"

#define CURSOR_MAX_SIZE \
    (sizeof(struct cursor_header) + \
     PROGRESS_MAX_RECORDS * (sizeof(struct cursor_entry) + UINT8_MAX))

static uint64_t checksum(struct slice whole)
{
    struct slice rest = slice_skip(whole, offsetof(struct cursor_header, edition));

    return checksum_of(rest);
}

/* Leaves `bytes` with no more than the header and its entries. */
static int read_file(int fd, struct buffer *bytes, struct cursor_header *header)
{
    int err = lseek(fd, 0, SEEK_SET) < 0 ? -errno : fd_read_all(fd, bytes);
    if (err < 0)
        return err == -EFBIG ? -EBADMSG : err;
    if (bytes->size == 0)
        return -ENODATA;
    if (bytes->size < sizeof(*header) ||
        !slice_starts_with(buffer_slice(bytes), SLICE(CURSOR_MAGIC)))
        return -EBADMSG;

    memcpy(header, bytes->data, sizeof(*header));
    if (header->version != CURSOR_VERSION)
        return -EPROTONOSUPPORT;
    if (header->entries_size > bytes->size - sizeof(*header))
        return -EBADMSG;

    buffer_truncate(bytes, sizeof(*header) + header->entries_size);
    return header->checksum == checksum(buffer_slice(bytes)) ? 0 : -EBADMSG;
}

static int read_entries(struct slice rest, struct progress *progress)
{
    for (struct cursor_entry entry; rest.size >= sizeof(entry);) {
        memcpy(&entry, rest.data, sizeof(entry));
        rest = slice_skip(rest, sizeof(entry));

        struct shipment *shipment =
            progress_find_or_add(progress, slice_head(rest, entry.uid_size));
        if (!shipment)
            return -ENOMEM;

        shipment->is_ended = entry.is_ended;
        for (size_t i = 0; i < TOPIC_COUNT; i++) {
            shipment->lanes[i].delivered = shipment->lanes[i].taken = entry.delivered[i];
            if (entry.delivered[i].position > shipment->last_position)
                shipment->last_position = entry.delivered[i].position;
        }
        rest = slice_skip(rest, entry.uid_size);
    }
    return 0;
}

int cursor_load(struct cursor *cursor, struct progress *progress)
{
    int result = -ENODATA;

    for (size_t i = 0; i < ARRAY_SIZE(cursor->files); i++) {
        AUTO_BUFFER struct buffer bytes = BUFFER(CURSOR_MAX_SIZE);
        struct cursor_header header;

        int err = read_file(cursor->files[i], &bytes, &header);
        if (err == -EBADMSG && result < 0)
            result = err;
        if (err == -EBADMSG || err == -ENODATA)
            continue;
        if (err < 0)
            return err;
        if (result == 0 && header.edition < cursor->edition)
            continue;

        progress_clear(progress);
        *progress =
            (struct progress){header.spool, header.target, header.position, header.delivered};
        cursor->edition = header.edition;
        cursor->next_file = 1 - i;
        result = read_entries(slice_skip(buffer_slice(&bytes), sizeof(header)), progress);
        if (result < 0)
            return result;
    }
    return result;
}

static void write_entry(struct buffer *out, const struct shipment *shipment)
{
    const struct cursor_entry entry = {
        .delivered = {shipment->lanes[0].delivered, shipment->lanes[1].delivered},
        .is_ended = shipment->is_ended,
        .uid_size = shipment->hh.keylen,
    };

    buffer_append(out, SLICE_OF_OBJECT(entry));
    buffer_append(out, (struct slice){shipment->uid, entry.uid_size});
}

int cursor_save(struct cursor *cursor, const struct progress *progress)
{
    AUTO_BUFFER struct buffer bytes = BUFFER(CURSOR_MAX_SIZE);
    int fd = cursor->files[cursor->next_file];
    struct cursor_header header = {
        .version = CURSOR_VERSION,
        .edition = cursor->edition + 1,
        .spool = progress->spool,
        .target = progress->target,
        .position = progress->position,
        .delivered = progress->delivered,
    };

    memcpy(header.magic, CURSOR_MAGIC, sizeof(header.magic));
    buffer_append(&bytes, SLICE_OF_OBJECT(header));
    for (const struct shipment *each = progress->shipments; each; each = each->hh.next)
        write_entry(&bytes, each);
    if (bytes.failed)
        return -ENOMEM;

    header.entries_size = bytes.size - sizeof(header);
    header.checksum = checksum(buffer_slice(&bytes));
    memcpy(bytes.data, &header, sizeof(header));

    /* In place, which a full disk still allows. */
    int err = lseek(fd, 0, SEEK_SET) < 0 ? -errno : fd_write_all(fd, buffer_slice(&bytes));
    if (err < 0 || fdatasync(fd) < 0)
        return err ?: -errno;

    cursor->edition++;
    cursor->next_file = 1 - cursor->next_file;
    return 0;
}
