#include "exporters/segment.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zlib.h>

#define LISTING_SIZE 16384
#define NO_BLOCK UINT64_MAX

static const char *const endings[SEGMENT_FORM_COUNT] = {"segment", "packed"};

struct segment_name segment_name(uint64_t base, enum segment_form form)
{
    struct segment_name name;

    snprintf(name.text, sizeof(name.text), "%020" PRIu64 ".%s", base, endings[form]);
    return name;
}

static int visit_name(const char *name, segment_visitor *visit, void *context)
{
    struct slice rest = slice_of(name);
    struct slice digits;
    uint64_t base = 0;

    slice_cut(&rest, '.', &digits);
    if (!slice_to_number(digits, INT64_MAX, &base))
        return 0;

    for (enum segment_form form = 0; form < SEGMENT_FORM_COUNT; form++) {
        if (strcmp(name, segment_name(base, form).text) == 0)
            return visit(context, base, form);
    }
    return 0;
}

int segment_list(int folder, segment_visitor *visit, void *context)
{
    _Alignas(struct dirent64) char listing[LISTING_SIZE];
    ssize_t size = 0;

    /* The offset is shared with the process that had the folder before. */
    lseek(folder, 0, SEEK_SET);
    while ((size = getdents64(folder, listing, sizeof(listing))) > 0) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(listing + at);

            int err = visit_name(entry->d_name, visit, context);
            if (err < 0)
                return err;
            at += entry->d_reclen;
        }
    }
    return size < 0 ? -errno : 0;
}

int segment_open_file(int folder, const char *name, int flags)
{
    int fd = openat(folder, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, SPOOL_FILE_MODE);

    if (fd >= 0 && (flags & O_ACCMODE) != O_RDONLY)
        fchmod(fd, SPOOL_FILE_MODE);
    return fd < 0 ? -errno : fd;
}

int segment_write(int fd, uint64_t offset, struct slice bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = TEMP_FAILURE_RETRY(
            pwrite(fd, bytes.data + done, bytes.size - done, (off_t)(offset + done)));
        if (size <= 0)
            return size < 0 ? -errno : -EIO;
        done += (size_t)size;
    }
    return 0;
}

static bool read_exactly(int fd, uint64_t offset, void *out, size_t size)
{
    return TEMP_FAILURE_RETRY(pread(fd, out, size, (off_t)offset)) == (ssize_t)size;
}

static uint64_t read_plain_size(int packed)
{
    struct packed_header header;

    bool is_known = read_exactly(packed, 0, &header, sizeof(header)) &&
                    memcmp(header.magic, PACKED_MAGIC, sizeof(header.magic)) == 0 &&
                    header.version == PACKED_VERSION && header.size <= SEGMENT_MAX_SIZE;
    return is_known ? header.size : 0;
}

int segment_source_open(struct segment_source *source, int folder, uint64_t base)
{
    segment_source_close(source);

    /* In this order, for the packed file is there before the plain one goes. */
    AUTO_FD int fd = segment_open_file(folder, segment_name(base, SEGMENT_PLAIN).text, O_RDONLY);
    if (fd >= 0) {
        off_t size = lseek(fd, 0, SEEK_END);

        *source = (struct segment_source){MOVE_FD(fd), base, (uint64_t)MAX(size, 0)};
        return 0;
    }
    if (fd != -ENOENT)
        return fd;

    fd = segment_open_file(folder, segment_name(base, SEGMENT_PACKED).text, O_RDONLY);
    char *block = fd < 0 ? NULL : malloc(PACKED_BLOCK_SIZE);
    if (!block)
        return fd < 0 ? fd : -ENOMEM;

    uint64_t size = read_plain_size(fd);
    *source = (struct segment_source){MOVE_FD(fd), base, size, block, NO_BLOCK};
    return 0;
}

void segment_source_close(struct segment_source *source)
{
    fd_close(&source->fd);
    free(source->block);
    *source = SEGMENT_SOURCE_NONE;
}

static int inflate_block(struct segment_source *source, uint64_t index)
{
    unsigned char deflated[PACKED_DEFLATED_MAX_SIZE];
    uint64_t bounds[2];
    uLongf size = PACKED_BLOCK_SIZE;

    if (source->block_held == index)
        return 0;

    bool is_read = read_exactly(source->fd, sizeof(struct packed_header) + index * sizeof(*bounds),
                                bounds, sizeof(bounds)) &&
                   bounds[1] - bounds[0] <= sizeof(deflated) &&
                   read_exactly(source->fd, bounds[0], deflated, bounds[1] - bounds[0]);
    int result = is_read
                     ? uncompress((Bytef *)source->block, &size, deflated, bounds[1] - bounds[0])
                     : Z_DATA_ERROR;

    size_t good = result == Z_OK ? size : 0;
    memset(source->block + good, 0, PACKED_BLOCK_SIZE - good);
    source->block_held = result == Z_MEM_ERROR ? NO_BLOCK : index;
    return result == Z_MEM_ERROR ? -ENOMEM : 0;
}

static ssize_t read_packed(struct segment_source *source, uint64_t offset, char *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t start = (offset + done) % PACKED_BLOCK_SIZE;
        size_t part = MIN(size - done, PACKED_BLOCK_SIZE - start);

        int err = inflate_block(source, (offset + done) / PACKED_BLOCK_SIZE);
        if (err < 0)
            return err;

        memcpy(out + done, source->block + start, part);
        done += part;
    }
    return (ssize_t)size;
}

static ssize_t read_plain(int fd, uint64_t offset, char *out, size_t size)
{
    ssize_t got = TEMP_FAILURE_RETRY(pread(fd, out, size, (off_t)offset));

    return got < 0 ? -errno : got;
}

int segment_source_load(struct segment_source *source, uint64_t offset, uint64_t size,
                        struct buffer *out)
{
    if (source->block)
        size = offset < source->size ? MIN(size, source->size - offset) : 0;

    buffer_truncate(out, 0);
    if (size == 0)
        return 0;

    char *room = buffer_reserve(out, size);
    if (!room)
        return -ENOMEM;

    ssize_t got = source->block ? read_packed(source, offset, room, size)
                                : read_plain(source->fd, offset, room, size);
    if (got < 0)
        return (int)got;

    buffer_commit(out, (size_t)got);
    return 0;
}
