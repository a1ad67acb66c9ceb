#include "exporters/kafka/shipper.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "exporters/kafka/outlook.h"
#include "exporters/kafka/reports.h"
#include "userspace/base/checksum.h"
#include "userspace/base/clock.h"
#include "userspace/base/text.h"
#include "userspace/ipc/tally.h"

#define FRAMES_PER_STEP 2048
#define REVIEW_INTERVAL (250 * NANOSECONDS_PER_MILLISECOND)
#define LEAST_PRODUCER_LIFE (100 * NANOSECONDS_PER_MILLISECOND)
#define PAUSE_AFTER_BAD_PROPERTIES (30 * NANOSECONDS_PER_SECOND)
#define TARGET_MAX_SIZE 4096

/* The cursor is written whole, so a large one is written less often, to spare the disk. */
#define SAVE_PAUSE_PER_RECORD (2 * NANOSECONDS_PER_MILLISECOND)
#define LONGEST_SAVE_PAUSE (10 * NANOSECONDS_PER_SECOND)

int shipper_open(struct shipper *shipper, struct message *call, struct diag *diag)
{
    *shipper = (struct shipper){
        .cursor.files = {MOVE_FD(call->fds[SHIPPER_FD_CURSOR]),
                         MOVE_FD(call->fds[SHIPPER_FD_OTHER_CURSOR])},
        .spool = MOVE_FD(call->fds[SHIPPER_FD_SPOOL]),
        .place = MOVE_FD(call->fds[SHIPPER_FD_PLACE]),
        .bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
    };
    struct backlog *backlog = &shipper->backlog;

    int err = shipper->bell < 0 ? -errno
                                : backlog_open(backlog, shipper->spool, call->parts[0], call->parts[1])
                                      ?: cursor_load(&shipper->cursor, &backlog->progress);
    shipper->saved = backlog->progress;
    backlog->position = backlog->progress.position;
    tally->kafka.is_connected = 0;

    if (err == -EPROTONOSUPPORT)
        return diag_fail(diag, err,
                         "a kafka.cursor file in the state folder has a version that this keyweir "
                         "does not know; remove both to send the whole spool again");
    if (err == -EBADMSG)
        say("the Kafka cursor is damaged, so the whole spool is sent again");
    else if (err < 0 && err != -ENODATA)
        return diag_error(diag, err, "cannot read the Kafka cursor");
    return 0;
}

static void dismiss_producer(struct shipper *shipper)
{
    struct backlog *backlog = &shipper->backlog;

    if (shipper->producer) {
        producer_serve(shipper->producer);
        producer_free(MOVE(shipper->producer));
    }
    shipper->knows_cluster = shipper->needs_producer = false;

    reports_conclude(shipper);
    for (struct lane *lane = backlog->lanes; lane; lane = lane->next)
        backlog_hold(backlog, lane);
}

static void make_producer(struct shipper *shipper, uint64_t now)
{
    const struct producer_listener listener = {reports_take, reports_take_error, shipper,
                                               shipper->bell};
    bool has_failed = shipper->error.kind == TROUBLE_PROPERTIES;
    struct diag diag;

    uint64_t wait =
        has_failed ? PAUSE_AFTER_BAD_PROPERTIES : MAX(shipper->pause, LEAST_PRODUCER_LIFE);
    if (shipper->started && now - shipper->started < wait)
        return;

    shipper->started = now;
    shipper->sought = shipper->sought ?: now;
    if (producer_new(shipper->destination, shipper->batch_limit, &listener, &shipper->producer,
                     &diag) < 0) {
        trouble_note(&shipper->error, TROUBLE_PROPERTIES, "%s", diag.text);
        tally->kafka.is_connected = 0;
        return;
    }

    tally->kafka.producers += shipper->tuning.window_bytes > 0;
    shipper->tuning = shipper->producer->tuning;
    if (has_failed)
        shipper->error.kind = 0;
}

void shipper_direct(struct shipper *shipper, struct destination *destination)
{
    dismiss_producer(shipper);
    if (shipper->destination)
        destination_free(shipper->destination);

    /* Whatever Kafka refused may have been put right. */
    shipper->destination = destination;
    shipper->batch_limit = UINT64_MAX;
    shipper->started = shipper->sought = 0;
    shipper->error.kind = 0;
    memset(shipper->retries, 0, sizeof(shipper->retries));
    for (struct shipment *each = shipper->backlog.progress.shipments; each; each = each->hh.next)
        each->lanes[0].refused_size = each->lanes[1].refused_size = 0;
}

/* Another cluster, or another topic, has none of what was delivered before. */
static void follow_cluster(struct shipper *shipper)
{
    AUTO_BUFFER struct buffer text = BUFFER(TARGET_MAX_SIZE);
    struct progress *progress = &shipper->backlog.progress;

    for (size_t i = 0; i < TOPIC_COUNT; i++)
        buffer_append_item(&text, shipper->destination->topics[i]);
    if (!producer_find_cluster(shipper->producer, &text) || text.failed)
        return;

    uint64_t target = checksum_of(buffer_slice(&text)) | 1;
    if (progress->target != 0 && progress->target != target) {
        say("the Kafka cluster or its topics have changed, so the whole spool is sent");
        if (shipper->knows_cluster)
            dismiss_producer(shipper);
        backlog_restart(&shipper->backlog, progress->spool, target);
    }

    progress->target = target;
    tally->kafka.is_connected |= !shipper->knows_cluster;
    shipper->knows_cluster = shipper->producer != NULL;
    shipper->sought = 0;
}

static bool follow_spool(struct shipper *shipper)
{
    struct backlog *backlog = &shipper->backlog;
    struct spool_place synced;

    int err = spool_reader_look(backlog->reader, &synced);
    if (err < 0 && err != -EAGAIN)
        trouble_note(&shipper->local, TROUBLE_SPOOL, "cannot read the spool: %s", strerror(-err));
    if (err < 0)
        return false;

    /* A spool that was put back from a copy is the same one, but shorter. */
    if (synced.spool != backlog->progress.spool || synced.at.position < backlog->position) {
        if (backlog->lanes)
            dismiss_producer(shipper);
        backlog_restart(backlog, synced.spool, backlog->progress.target);
    }
    return true;
}

static bool may_send(const struct shipper *shipper)
{
    return shipper->knows_cluster && !shipper->needs_producer;
}

static void send_parcel(struct shipper *shipper, struct parcel *parcel)
{
    const struct lane *lane = parcel->lane;

    parcel->sent = clock_now();
    rd_kafka_resp_err_t error =
        producer_send(shipper->producer, lane->topic, slice_of(lane->shipment->uid),
                      (struct slice){parcel->text, parcel->size}, parcel);
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
        reports_take(shipper, parcel, error);
}

static void send_held(struct shipper *shipper, uint64_t now)
{
    for (struct lane *lane = shipper->backlog.lanes; lane && may_send(shipper); lane = lane->next) {
        const struct retry *retry = &shipper->retries[lane->topic];

        if (!lane->is_held || lane->parcels->sent || (lane->was_refused && now < retry->time))
            continue;

        /* A producer remembers for minutes that a topic was missing or forbidden. */
        if (lane->was_refused && retry->is_for_all && shipper->started < retry->time)
            shipper->needs_producer = true;
        else
            send_parcel(shipper, lane->parcels);
    }
}

/* True if it stopped only to let others have a turn. */
static bool send_more(struct shipper *shipper)
{
    for (size_t i = 0; i < FRAMES_PER_STEP; i++) {
        struct parcel *parcel = NULL;

        if (shipper->needs_producer || outlook_is_full(shipper))
            return false;

        int err = backlog_read(&shipper->backlog, &parcel);
        shipper->is_at_end = err == -EAGAIN;
        if (err < 0 && err != -EAGAIN)
            trouble_note(&shipper->local, TROUBLE_SPOOL, "cannot read the spool: %s",
                         strerror(-err));
        else if (shipper->local.kind == TROUBLE_SPOOL)
            shipper->local.kind = 0;
        if (err < 0)
            return false;
        if (!parcel)
            continue;

        struct lane *lane = parcel->lane;
        bool joins_refused = shipper->retries[lane->topic].is_for_all && lane->parcels == parcel;
        lane->was_refused = joins_refused;
        if (may_send(shipper) && !joins_refused)
            send_parcel(shipper, parcel);
        else
            backlog_hold(&shipper->backlog, lane);
    }
    return true;
}

static int save_cursor(struct shipper *shipper, uint64_t now)
{
    struct progress *progress = &shipper->backlog.progress;

    progress_tidy(progress);
    shipper->next_save =
        now + MIN(HASH_COUNT(progress->shipments) * SAVE_PAUSE_PER_RECORD, LONGEST_SAVE_PAUSE);

    int err = cursor_save(&shipper->cursor, progress);
    if (err == 0)
        shipper->saved = *progress;
    return err;
}

static void save(struct shipper *shipper, uint64_t now)
{
    const struct progress *progress = &shipper->backlog.progress;
    const struct progress *saved = &shipper->saved;

    tally->kafka.oldest_waiting_ms = backlog_review(&shipper->backlog);
    if (progress->spool == saved->spool && progress->target == saved->target &&
        progress->position == saved->position && progress->delivered == saved->delivered)
        return;

    bool is_due = now >= shipper->next_save;
    int err = is_due ? save_cursor(shipper, now) : 0;

    /* Even so: on a full disk, this is what lets the exporter make room. */
    const struct spool_place place = {progress->spool,
                                      {progress->position, progress->delivered + 1}};
    int place_err = spool_place_write(shipper->place, &place);

    if (err < 0 || place_err < 0)
        trouble_note(&shipper->local, TROUBLE_CURSOR,
                     "cannot write the Kafka cursor, so a restart would send events again: %s",
                     strerror(-(err ?: place_err)));
    else if (is_due && shipper->local.kind == TROUBLE_CURSOR)
        shipper->local.kind = 0;
}

bool shipper_step(struct shipper *shipper)
{
    eventfd_t rings = 0;

    if (!shipper->destination)
        return false;

    eventfd_read(shipper->bell, &rings);
    if (shipper->producer)
        producer_serve(shipper->producer);

    uint64_t now = clock_now();
    bool is_review_due = now - shipper->reviewed >= REVIEW_INTERVAL;
    bool is_stalled = is_review_due && shipper->producer && outlook_is_stalled(shipper, now);
    shipper->stalls += is_stalled;
    if (shipper->needs_producer || is_stalled)
        dismiss_producer(shipper);
    if (!shipper->producer)
        make_producer(shipper, now);
    if (shipper->producer)
        follow_cluster(shipper);

    shipper->is_at_end = false;
    bool has_more = follow_spool(shipper);
    if (has_more) {
        send_held(shipper, now);
        has_more = send_more(shipper);
    }

    if (is_review_due) {
        shipper->reviewed = now;
        save(shipper, now);
        outlook_judge(shipper, clock_now());
    }
    return has_more || shipper->needs_producer;
}

bool shipper_is_done(const struct shipper *shipper)
{
    return shipper->is_at_end && !shipper->backlog.lanes;
}

void shipper_close(struct shipper *shipper)
{
    /* First, for freeing a producer can wait on a lookup for longer than the agent does. */
    shipper->next_save = 0;
    if (shipper->destination)
        save(shipper, clock_now());
    shipper_direct(shipper, NULL);
    backlog_close(&shipper->backlog);

    for (size_t i = 0; i < ARRAY_SIZE(shipper->cursor.files); i++)
        fd_close(&shipper->cursor.files[i]);
    fd_close(&shipper->spool);
    fd_close(&shipper->place);
    fd_close(&shipper->bell);
}
