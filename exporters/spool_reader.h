/*
 * Reads a spool from another process, while the exporter writes, packs and drops its segments. It
 * gives only what is committed and synced, so no power loss takes a frame back. It needs openat()
 * and getdents64() on the folder, and changes nothing there.
 */
#pragma once

#include "exporters/spool_place.h"

struct spool_reader;

/* `folder` stays the caller's, and nobody else may be listing it. NULL without memory. */
struct spool_reader *spool_reader_new(int folder);
void spool_reader_free(struct spool_reader *reader);
DEFINE_AUTO(spool_reader, struct spool_reader *, spool_reader_free)

/*
 * Learns how far the spool is synced, and so how far it reads from now on. -EAGAIN if no exporter
 * has said yet. If the place is in another spool than the last, no earlier position means anything.
 */
MUST_CHECK int spool_reader_look(struct spool_reader *reader, struct spool_place *synced);

/*
 * Gives the first intact frame from `position` on, and moves that past it. What has been dropped or
 * is damaged is skipped, so 0 stands for the start. -EAGAIN at the end of what the last look
 * showed; after another error, try again later. The frame is good until the next call.
 */
MUST_CHECK int spool_reader_read(struct spool_reader *reader, uint64_t *position,
                                 struct frame *frame);
