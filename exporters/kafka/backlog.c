#include "exporters/kafka/backlog.h"

#include <string.h>
#include <sys/param.h>

#include "userspace/base/clock.h"

#define EVENT_START "{\"time\":"
#define STAND_IN_MAX_SIZE (16 * 1024)

/* What librdkafka and the allocator add to each message, roughly. */
#define PARCEL_OVERHEAD 256

_Static_assert(LOG_KIND_AUDIT == 0 && LOG_KIND_LIFECYCLE == 1, "as the topics are numbered");

int backlog_open(struct backlog *backlog, int folder, struct slice node, struct slice hostname)
{
    *backlog = (struct backlog){
        .reader = spool_reader_new(folder),
        .node = slice_copy(node),
        .outlet = {.hostname = slice_copy(hostname),
                   .line = BUFFER(STAND_IN_MAX_SIZE),
                   .message = BUFFER(STAND_IN_MAX_SIZE),
                   .unmapped = BUFFER(STAND_IN_MAX_SIZE)},
    };
    return backlog->reader && backlog->node && backlog->outlet.hostname ? 0 : -ENOMEM;
}

static void count_in(struct backlog *backlog, const struct parcel *parcel)
{
    backlog->parcel_count++;
    backlog->bytes += sizeof(*parcel) + parcel->size + PARCEL_OVERHEAD;
    backlog->taken += parcel->count;
}

static void drop(struct backlog *backlog, struct lane *lane, struct parcel *parcel)
{
    backlog->parcel_count--;
    backlog->bytes -= sizeof(*parcel) + parcel->size + PARCEL_OVERHEAD;
    backlog->taken -= parcel->count;
    DL_DELETE(lane->parcels, parcel);
    free(parcel);
}

void backlog_restart(struct backlog *backlog, uint64_t spool, uint64_t target)
{
    for (struct lane *lane = MOVE(backlog->lanes); lane; lane = lane->next) {
        while (lane->parcels)
            drop(backlog, lane, lane->parcels);
    }

    progress_clear(&backlog->progress);
    backlog->progress = (struct progress){spool, target};
    backlog->position = 0;
    backlog->held_count = 0;
}

void backlog_close(struct backlog *backlog)
{
    backlog_restart(backlog, 0, 0);
    if (backlog->reader)
        spool_reader_free(backlog->reader);
    buffer_free(&backlog->outlet.line);
    buffer_free(&backlog->outlet.message);
    buffer_free(&backlog->outlet.unmapped);
    free(backlog->outlet.hostname);
    free(backlog->node);
}

static uint64_t time_of(struct slice event)
{
    struct slice rest = slice_skip(event, strlen(EVENT_START));
    struct slice digits;
    uint64_t time = 0;

    slice_cut(&rest, ',', &digits);
    return slice_to_number(digits, INT64_MAX, &time) ? time : clock_wall_milliseconds();
}

/* `label` has the lane, the position, `after` and the count. NULL for an empty text. */
static struct parcel *pack(struct backlog *backlog, const struct parcel *label, struct slice text)
{
    struct parcel *parcel = text.size > 0 ? malloc(sizeof(*parcel) + text.size) : NULL;
    struct lane *lane = label->lane;
    if (!parcel)
        return NULL;

    *parcel = (struct parcel){lane,
                              label->position,
                              label->after,
                              label->count,
                              time_of(text),
                              .is_stand_in = label->is_stand_in,
                              .is_for_oversized = label->is_for_oversized,
                              .size = text.size};
    memcpy(parcel->text, text.data, text.size);

    if (!lane->parcels) {
        lane->moved = clock_now();
        DL_APPEND(backlog->lanes, lane);
    }
    DL_APPEND(lane->parcels, parcel);
    lane->taken = parcel->after;
    count_in(backlog, parcel);
    return parcel;
}

static struct parcel *pack_stand_in(struct backlog *backlog, struct lane *lane,
                                    struct milestone after, const struct stand_in *stand_in)
{
    const struct parcel label = {lane,
                                 backlog->position,
                                 after,
                                 stand_in->count,
                                 .is_stand_in = true,
                                 .is_for_oversized = stand_in->cause == STAND_IN_TOO_LARGE};

    backlog->outlet.boot_time = clock_nanoseconds(CLOCK_REALTIME) - clock_now();
    return pack(backlog, &label, stand_in_render(&backlog->outlet, lane, stand_in));
}

/* For the events up to `sequence` that the lane has not taken, and so never will. */
static int pack_dropped(struct backlog *backlog, struct lane *lane, uint64_t sequence,
                        struct parcel **out)
{
    const struct stand_in stand_in = {STAND_IN_DROPPED, lane->taken.sequence + 1,
                                      sequence - lane->taken.sequence};

    *out =
        pack_stand_in(backlog, lane, (struct milestone){lane->taken.position, sequence}, &stand_in);
    return *out ? -EINPROGRESS : -ENOMEM;
}

/*
 * A guess that spares a producer for each. A broker measures an event once it is compressed, so one
 * sandbox's noise must say nothing about another's events.
 */
static bool is_too_large(const struct lane *lane, size_t size)
{
    return lane->refused_size > 0 && size >= lane->refused_size;
}

/* Each of these gives -EINPROGRESS if the frame must be read again, for it has more to give. */

static int read_event(struct backlog *backlog, struct shipment *shipment, const struct frame *frame,
                      uint64_t end, struct parcel **out)
{
    struct slice text = slice_trim(frame->text);
    struct event_head head;

    frame_read_head(frame, &head, sizeof(head));
    struct lane *lane = &shipment->lanes[head.log == LOG_KIND_LIFECYCLE];
    if (lane->is_held || end <= lane->taken.position || text.size == 0)
        return 0;
    if (head.sequence > lane->taken.sequence + 1)
        return pack_dropped(backlog, lane, head.sequence - 1, out);

    const struct milestone after = {end, head.sequence};
    if (is_too_large(lane, text.size))
        *out = pack_stand_in(backlog, lane, after,
                             &(struct stand_in){STAND_IN_TOO_LARGE, head.sequence, 1});
    else
        *out = pack(backlog, &(struct parcel){lane, backlog->position, after, 1}, text);
    return *out ? 0 : -ENOMEM;
}

/* A state follows all the events that it counts, so it shows a loss that no later event would. */
static int read_state(struct backlog *backlog, struct shipment *shipment, const struct frame *frame,
                      uint64_t end, struct parcel **out)
{
    struct state_head state;

    frame_read_head(frame, &state, sizeof(state));
    shipment->is_ended = state.flags & STATE_ENDED;

    const uint64_t sequences[TOPIC_COUNT] = {state.audit_sequence, state.lifecycle_sequence};
    for (struct lane *lane = shipment->lanes; lane < shipment->lanes + TOPIC_COUNT; lane++) {
        if (!lane->is_held && end > lane->taken.position &&
            sequences[lane->topic] > lane->taken.sequence)
            return pack_dropped(backlog, lane, sequences[lane->topic], out);
    }
    return 0;
}

/* With no lane held, whatever it has not taken by a commit belongs to no record that is known. */
static int read_commit(struct backlog *backlog, const struct frame *frame, struct parcel **out)
{
    uint64_t accounted = backlog->progress.delivered + backlog->taken;
    struct commit_head commit;

    frame_read_head(frame, &commit, sizeof(commit));
    if (backlog->held_count > 0 || commit.events <= accounted)
        return 0;

    struct shipment *node = progress_find_or_add(&backlog->progress, slice_of(backlog->node));
    if (!node)
        return -ENOMEM;

    struct lane *lane = &node->lanes[LOG_KIND_AUDIT];
    const struct stand_in stand_in = {STAND_IN_FORGOTTEN, accounted + 1, commit.events - accounted};
    *out = pack_stand_in(backlog, lane, lane->taken, &stand_in);
    return *out ? 0 : -ENOMEM;
}

static int read_frame(struct backlog *backlog, const struct frame *frame, uint64_t end,
                      struct parcel **out)
{
    if (frame->kind == FRAME_COMMIT) {
        backlog->progress.surveyed = MAX(backlog->progress.surveyed, end);
        return read_commit(backlog, frame, out);
    }

    bool is_known =
        frame->kind == FRAME_EVENT || frame->kind == FRAME_STATE || frame->kind == FRAME_IDENTITY;
    if (!is_known || frame->key.size == 0)
        return 0;

    struct shipment *shipment = progress_find_or_add(&backlog->progress, frame->key);
    if (!shipment)
        return -ENOMEM;

    shipment->last_position = MAX(shipment->last_position, end);
    if (frame->kind == FRAME_EVENT)
        return read_event(backlog, shipment, frame, end, out);
    if (frame->kind == FRAME_STATE)
        return read_state(backlog, shipment, frame, end, out);

    if (!shipment->name)
        shipment->name = strndup(frame->text.data, MIN(frame->text.size, TRAIL_MAX_TEXT_SIZE));
    return 0;
}

int backlog_read(struct backlog *backlog, struct parcel **out)
{
    uint64_t end = backlog->position;
    struct frame frame;

    *out = NULL;
    int err = spool_reader_read(backlog->reader, &end, &frame);
    if (err == -EAGAIN)
        backlog->position = end;
    if (err < 0)
        return err;

    err = read_frame(backlog, &frame, end, out);
    if (err == 0)
        backlog->position = end;
    return err == -EINPROGRESS ? 0 : err;
}

void backlog_settle(struct backlog *backlog, struct parcel *parcel)
{
    struct lane *lane = parcel->lane;

    if (lane->is_held) {
        lane->is_held = lane->was_refused = false;
        backlog->held_count--;
        backlog->position = MIN(backlog->position, parcel->position);
    }

    parcel->is_delivered = true;
    while (lane->parcels && lane->parcels->is_delivered) {
        lane->delivered = lane->parcels->after;
        lane->moved = clock_now();
        backlog->progress.delivered += lane->parcels->count;
        drop(backlog, lane, lane->parcels);
    }
    if (!lane->parcels)
        DL_DELETE(backlog->lanes, lane);
}

/* It is its lane's only parcel. Without memory it stays, and is refused again. */
static void replace_if_too_large(struct backlog *backlog, struct parcel *large)
{
    struct lane *lane = large->lane;
    const struct stand_in gap = {STAND_IN_TOO_LARGE, large->after.sequence, 1};

    if (large->is_stand_in || !is_too_large(lane, large->size))
        return;

    pack_stand_in(backlog, lane, large->after, &gap);
    if (large->next) {
        large->next->position = large->position;
        drop(backlog, lane, large);
    }
}

void backlog_hold(struct backlog *backlog, struct lane *lane)
{
    struct parcel *first = lane->parcels;

    for (struct parcel *later = first->next, *next = NULL; later; later = next) {
        next = later->next;
        drop(backlog, lane, later);
    }

    backlog->held_count += !lane->is_held;
    lane->is_held = true;
    lane->taken = first->after;
    first->sent = 0;
    replace_if_too_large(backlog, first);
}

uint64_t backlog_review(struct backlog *backlog)
{
    uint64_t oldest = 0;

    backlog->progress.position = backlog->position;
    for (const struct lane *lane = backlog->lanes; lane; lane = lane->next) {
        backlog->progress.position = MIN(backlog->progress.position, lane->parcels->position);
        oldest = MIN(oldest ?: UINT64_MAX, lane->parcels->time_ms);
    }
    return oldest;
}
