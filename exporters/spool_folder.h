/* The files of a spool, as its one writer knows them. Only the newest is open. */
#pragma once

#include "exporters/segment.h"
#include "userspace/base/diag.h"

#define SPOOL_MAX_SEGMENTS (1024 * 1024)

struct segment {
    uint64_t base;
    uint64_t file_size;
    enum segment_form form;
};

struct spool_folder {
    int fd;
    int newest;               /* -1 if that cannot be appended to */
    struct segment *segments; /* oldest first */
    size_t count;
    size_t capacity;
    uint64_t disk_size; /* of them all, each in whole pages */
};

/* Lists the segments that are there. Owns `fd`: call spool_folder_close() even if it fails. */
MUST_CHECK int spool_folder_open(struct spool_folder *folder, int fd, struct diag *diag);
void spool_folder_close(struct spool_folder *folder);

/* The index of the last segment that starts by `position`, or 0. */
size_t spool_folder_find(const struct spool_folder *folder, uint64_t position);

/* Readies the newest, which is plain, for appending after its first `size` bytes. */
MUST_CHECK int spool_folder_resume(struct spool_folder *folder, uint64_t size);

/* Makes a newest segment of these bytes, or changes nothing. */
MUST_CHECK int spool_folder_add(struct spool_folder *folder, uint64_t base, struct slice bytes);

/* After a failure the newest's size is as it was, and the next write goes to the same place. */
MUST_CHECK int spool_folder_append(struct spool_folder *folder, struct slice bytes);

/* Removes a segment's plain file, once the disk has a packed one of this size. */
void spool_folder_swap(struct spool_folder *folder, size_t index, uint64_t file_size);

void spool_folder_remove(struct spool_folder *folder, size_t index);
