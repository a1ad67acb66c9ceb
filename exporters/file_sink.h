/* A sink that appends whole lines to a file, in batches. */
#pragma once

#include "exporters/sink.h"

#define FILE_SINK_BATCH_SIZE (64 * 1024)

/* What waits in memory while the file cannot be written. Lines past this are refused. */
#define FILE_SINK_BACKLOG_SIZE (2 * SINK_LINE_MAX_SIZE)

/*
 * Owns `fd`, even if it returns NULL. Call it before confinement, because it reads the file's end
 * through /proc. Afterwards it needs ftruncate() on `fd`.
 */
struct sink *file_sink_new(int fd);
