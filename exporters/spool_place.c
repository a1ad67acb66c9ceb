#include "exporters/spool_place.h"

#include <string.h>
#include <sys/param.h>

#include "exporters/segment.h"
#include "userspace/base/checksum.h"

/* With its header it is within one sector, which a disk writes wholly or not at all. */
#define BODY_MAX_SIZE 256

struct slate {
    struct slate_header header;
    char body[BODY_MAX_SIZE];
};

static uint64_t checksum(const struct slate *slate)
{
    return checksum_of((struct slice){slate->body, slate->header.body_size});
}

static int read_slate(int fd, void *body, size_t size)
{
    struct slate slate = {0};

    ssize_t got = TEMP_FAILURE_RETRY(pread(fd, &slate, sizeof(slate), 0));
    if (got <= 0)
        return got < 0 ? -errno : -ENODATA;
    if (memcmp(slate.header.magic, SLATE_MAGIC, sizeof(slate.header.magic)) != 0)
        return -EBADMSG;
    if (slate.header.version != SLATE_VERSION)
        return -EPROTONOSUPPORT;
    if (slate.header.body_size > BODY_MAX_SIZE || slate.header.checksum != checksum(&slate))
        return -EBADMSG;

    memset(body, 0, size);
    memcpy(body, slate.body, MIN(size, slate.header.body_size));
    return 0;
}

static int write_slate(int fd, struct slice body)
{
    struct slate slate = {.header = {.version = SLATE_VERSION, .body_size = body.size}};

    memcpy(slate.header.magic, SLATE_MAGIC, sizeof(slate.header.magic));
    memcpy(slate.body, body.data, body.size);
    slate.header.checksum = checksum(&slate);
    return segment_write(fd, 0,
                         slice_head(SLICE_OF_OBJECT(slate), sizeof(slate.header) + body.size));
}

int spool_place_read(int fd, struct spool_place *out)
{
    return read_slate(fd, out, sizeof(*out));
}

int spool_marks_read(int fd, struct spool_marks *out)
{
    return read_slate(fd, out, sizeof(*out));
}

int spool_place_write(int fd, const struct spool_place *place)
{
    return write_slate(fd, SLICE_OF_OBJECT(*place));
}

int spool_marks_write(int fd, const struct spool_marks *marks)
{
    return write_slate(fd, SLICE_OF_OBJECT(*marks));
}
