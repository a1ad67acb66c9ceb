/*
 * Places in a spool, and the small files that keep them. Such a file is a struct slate_header and a
 * body, in the machine's byte order, and is rewritten in place, which a full disk still allows.
 * Within a version a body may grow at its end, where what is absent reads as zero.
 */
#pragma once

#include "exporters/frame.h"

#define SLATE_MAGIC "KWPLACE\n"
#define SLATE_VERSION 1

struct slate_header {
    char magic[sizeof(SLATE_MAGIC) - 1];
    uint32_t version;
    uint32_t body_size;
    uint64_t checksum; /* SipHash-2-4, with a key of zero, of the body */
};

/* Zero is the start of any spool. It is the body of a reader's cursor. */
struct spool_place {
    uint64_t spool; /* drawn afresh whenever positions or numbers might be used again */
    struct bookmark at;
};

#define SPOOL_MARKS_NAME "marks"

enum mark_flag {
    MARK_CLOSED = 1,  /* the last exporter synced all that it stored */
    MARK_STOPPED = 2, /* and that ends with its agent's agent.stop */

    /* The records have yet to be told that their numbers may be used again. */
    MARK_OWES_MACHINE_DOWN = 4,
    MARK_OWES_SPOOL_LOST = 8,
};

/* The body of that file in the spool's folder. */
struct spool_marks {
    struct spool_place synced; /* the disk has all that comes before it */
    struct bookmark filed;     /* likewise of the node's audit file */
    uint64_t unstored;         /* events that the last exporter was left holding */
    uint64_t boot;             /* SipHash-2-4, with a key of zero, of the kernel's id of its boot */
    uint64_t flags;
};

/*
 * -ENODATA for an empty file, -EPROTONOSUPPORT for another version, and -EBADMSG for one that is
 * damaged or is being written. A failure leaves `out` as it was.
 */
MUST_CHECK int spool_place_read(int fd, struct spool_place *out);
MUST_CHECK int spool_marks_read(int fd, struct spool_marks *out);

/* Neither syncs. */
MUST_CHECK int spool_place_write(int fd, const struct spool_place *place);
MUST_CHECK int spool_marks_write(int fd, const struct spool_marks *marks);
