/*
 * A struct progress on disk: version 1, in the machine's byte order. Two files are written in turn,
 * so a torn write costs only the newer. Each is a struct cursor_header and then, for each record,
 * a struct cursor_entry and its unique id. Bytes after those mean nothing.
 */
#pragma once

#include "exporters/kafka/progress.h"

#define CURSOR_MAGIC "KWKAFKA\n"
#define CURSOR_VERSION 1

struct cursor_header {
    char magic[sizeof(CURSOR_MAGIC) - 1];
    uint32_t version;
    uint32_t entries_size;
    uint64_t checksum; /* SipHash-2-4, with a key of zero, from the next member to the last id */
    uint64_t edition;  /* the higher is the newer */
    uint64_t spool;
    uint64_t target;
    uint64_t position;
    uint64_t delivered;
};

struct cursor_entry {
    struct milestone delivered[TOPIC_COUNT];
    uint32_t is_ended;
    uint32_t uid_size;
};

struct cursor {
    int files[2];
    size_t next_file;
    uint64_t edition;
};

/*
 * Fills an empty progress from the newer file that is whole. -ENODATA if both are empty, -EBADMSG
 * if neither is whole, and -EPROTONOSUPPORT if either has another version.
 */
MUST_CHECK int cursor_load(struct cursor *cursor, struct progress *progress);

/* It waits for the disk. */
MUST_CHECK int cursor_save(struct cursor *cursor, const struct progress *progress);
