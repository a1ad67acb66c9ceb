/*
 * A log of frames on disk, which outlives the process that writes it. A position counts
 * bytes from the start of the first segment that there ever was. Readers see committed frames only.
 * retention.h keeps it within its bound.
 */
#pragma once

#include "exporters/segment_window.h"
#include "exporters/spool_folder.h"
#include "userspace/ipc/settings.h"

struct spool_limits {
    uint64_t segment_size; /* of what follows a segment's checkpoint */
    uint64_t total_size;   /* on disk */
};

struct spool_limits spool_limits_for(uint64_t total_size);

#define SPOOL_LIMITS spool_limits_for(SETTINGS_DEFAULT_SPOOL_SIZE)

struct spool {
    struct spool_folder folder;
    struct spool_limits limits;
    struct commit_head committed;
    uint64_t end;
    uint64_t checkpoint_size; /* in the newest segment */
    bool was_damaged;         /* where recovery read it, and not just torn at its end */
    bool is_outdated;         /* recovery read a segment of an earlier version */
    bool is_new;              /* recovery found nothing */
    bool is_abandoned;        /* the newest segment's file has been deleted */
    bool is_held;             /* nothing may be dropped, so commits fail at the bound */

    struct buffer batch; /* frames that wait for a commit */

    struct segment_window window;
};

typedef int spool_visitor(void *context, const struct frame *frame);

/*
 * Shows `visit` the committed frames of the newest segment, and drops what follows them. If some
 * are damaged, those of the segment before come first. Owns `folder`: call spool_close() even if it
 * fails.
 */
MUST_CHECK int spool_open(struct spool *spool, int folder, struct spool_limits limits,
                          spool_visitor *visit, void *context, struct diag *diag);
void spool_close(struct spool *spool);

uint64_t spool_start(const struct spool *spool);
uint64_t spool_end(const struct spool *spool);

/* Where the segment before the newest starts, if there is one. */
uint64_t spool_recent(const struct spool *spool);

/* Writes the batch, which then survives this process. If it fails, the batch is as it was. */
MUST_CHECK int spool_commit(struct spool *spool, uint64_t events);

/* Is it time for spool_begin_segment()? */
bool spool_is_due(const struct spool *spool);

/* Has that failed for so long that the newest segment must grow no further? */
bool spool_is_overgrown(const struct spool *spool);

/* Starts a segment with the frames in `checkpoint`. */
MUST_CHECK int spool_begin_segment(struct spool *spool, struct slice checkpoint);

/* Would that many more segments take it past its bound? */
bool spool_lacks_room(const struct spool *spool, unsigned segments);

/* Neither is for the newest. The second is as spool_folder_swap(). */
void spool_drop_oldest(struct spool *spool);
void spool_swap(struct spool *spool, size_t index, uint64_t file_size);

/* The first commit that it holds: when that was, and how many events came before. */
struct commit_head spool_first_commit(struct spool *spool);

/*
 * Gives the first frame from `position` on, and moves that past it. -ENODATA at the end. What has
 * been dropped or cannot be read is skipped. The frame is good until the next call.
 */
MUST_CHECK int spool_read(struct spool *spool, uint64_t *position, struct frame *frame);
