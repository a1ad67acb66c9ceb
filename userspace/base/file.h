/* Whole files in and out. Each function returns zero, or a descriptor, or a negative errno. */
#pragma once

#include "userspace/base/buffer.h"

/* Appends everything up to the end; -EFBIG past the buffer's limit. */
MUST_CHECK int fd_read_all(int fd, struct buffer *out);
MUST_CHECK int file_read(const char *path, struct buffer *out);

/* Waits for room even on a descriptor that does not block. */
int fd_write_all(int fd, struct slice bytes);

/* Writes to a file that exists, as the kernel's control files do. */
MUST_CHECK int file_write_at(int folder, const char *path, struct slice bytes);

/* A sealed file in memory, positioned at its start: how large texts pass between processes. */
MUST_CHECK int file_in_memory(const char *name, struct slice bytes);
