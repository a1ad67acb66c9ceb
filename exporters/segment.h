/*
 * One file of a spool, named for the position of its first byte. It is plain, as frame.h has it, or
 * packed: a struct packed_header; the offset in the file of each block and of the last one's end,
 * as uint64_t; and the blocks. Each is a zlib stream of PACKED_BLOCK_SIZE bytes of the plain file,
 * or of the rest. So any position can be read at the cost of one block.
 */
#pragma once

#include "userspace/base/buffer.h"

#define PACKED_MAGIC "KWPACKD\n"
#define PACKED_VERSION 1
#define PACKED_BLOCK_SIZE (64 * 1024)
#define PACKED_DEFLATED_MAX_SIZE (PACKED_BLOCK_SIZE + 1024) /* more than zlib makes of any */

/* The shipper reads them as a member of the exporter's group. */
#define SPOOL_FILE_MODE 0640

#define SEGMENT_MAX_SIZE (256 * 1024 * 1024)

struct packed_header {
    char magic[sizeof(PACKED_MAGIC) - 1];
    uint32_t version;
    uint32_t padding;
    uint64_t size; /* of the plain file */
};

enum segment_form {
    SEGMENT_PLAIN,
    SEGMENT_PACKED, /* it counts only once the plain one has gone */
    SEGMENT_FORM_COUNT,
};

struct segment_name {
    char text[sizeof("18446744073709551615.segment")];
};

struct segment_name segment_name(uint64_t base, enum segment_form form);

typedef int segment_visitor(void *context, uint64_t base, enum segment_form form);

/* Shows each file until `visit` fails. One with any other name is not ours. */
MUST_CHECK int segment_list(int folder, segment_visitor *visit, void *context);

/* Returns the descriptor. It follows no link, and gives what it opens to write SPOOL_FILE_MODE. */
MUST_CHECK int segment_open_file(int folder, const char *name, int flags);

MUST_CHECK int segment_write(int fd, uint64_t offset, struct slice bytes);

static inline uint64_t packed_count_blocks(uint64_t size)
{
    return (size + PACKED_BLOCK_SIZE - 1) / PACKED_BLOCK_SIZE;
}

/* A segment that is open for reading, in either form. */
struct segment_source {
    int fd; /* or -1 */
    uint64_t base;
    uint64_t size;       /* of the plain file, as it was when opened; 0 if that cannot be told */
    char *block;         /* the one that was last inflated; NULL if the file is plain */
    uint64_t block_held; /* its index, or UINT64_MAX */
};

#define SEGMENT_SOURCE_NONE ((struct segment_source){.fd = -1})
#define AUTO_SEGMENT_SOURCE __attribute__((cleanup(segment_source_close)))

/* Closes what it had. It stays readable if the segment is then packed or dropped. */
MUST_CHECK int segment_source_open(struct segment_source *source, int folder, uint64_t base);
void segment_source_close(struct segment_source *source);

/* Replaces the buffer's bytes with up to `size` of the segment's. A damaged block reads as zeros.
 */
MUST_CHECK int segment_source_load(struct segment_source *source, uint64_t offset, uint64_t size,
                                   struct buffer *out);
