/*
 * Reads a spool's events from another process, while the exporter writes, packs and drops its
 * segments. It gives only what is committed and synced, so no power loss takes an event back. It
 * needs openat() and getdents64() on the folder, and changes nothing there.
 */
#pragma once

#include "exporters/sink.h"
#include "exporters/spool_place.h"

/* One event, or else a run of events that the spool has dropped or cannot give. */
struct spool_item {
    uint64_t number; /* among all of the node's events; of a run, its first */
    uint64_t missed; /* the size of the run, or 0 for an event */

    struct slice key;  /* the unique id of the event's record */
    struct slice text; /* with its line end */
    enum log_kind log;
    uint64_t sequence;

    struct spool_place after; /* where to go on from, once this item and all before are delivered */
};

struct spool_reader;

/*
 * `folder` stays the caller's, and nobody else may be listing it. A place in another spool, as
 * after this one was deleted, stands for the oldest event that is here. NULL without memory.
 */
struct spool_reader *spool_reader_new(int folder, struct spool_place from);
void spool_reader_free(struct spool_reader *reader);
DEFINE_AUTO(spool_reader, struct spool_reader *, spool_reader_free)

/*
 * -EAGAIN if there is nothing yet. After that or any other error nothing is skipped: call it again
 * later. The item is good until the next call.
 */
MUST_CHECK int spool_reader_next(struct spool_reader *reader, struct spool_item *item);

/* The synced events that it has yet to give. It looks at the folder afresh. */
uint64_t spool_reader_count_unread(struct spool_reader *reader);
