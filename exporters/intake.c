#include "exporters/intake.h"

#include <bpf/libbpf.h>
#include <sys/socket.h>

#include "userspace/base/clock.h"

#define STEP_ITEMS 1024
#define EVENTS_PER_RECORD 256

/* More messages than the channel can hold: after so many, all that were waiting have been read. */
#define DRAIN_MAX_MESSAGES 100000

struct intake {
    struct exporter *exporter;
    struct ring_buffer *ring;
    int ring_fd;
    int channel; /* -1 once the proxy has closed it */

    int items_left;       /* in this step */
    uint64_t ring_time;   /* every record from before this has been taken */
    uint64_t received;    /* messages from the proxy, so far */
    uint64_t times_empty; /* that the channel was found empty, so far */

    bool holds_event;
    struct audit_event event;
    struct message_storage storage;
};

/* Reads one message, unless an event is held already. False if there is nothing to read. */
static bool fetch_event(struct intake *intake)
{
    AUTO_MESSAGE struct message message = {0};

    if (intake->holds_event)
        return true;

    int err = intake->channel < 0
                  ? -EPIPE
                  : message_receive(intake->channel, &message, &intake->storage, MSG_DONTWAIT);
    if (err < 0 && err != -EBADMSG) {
        if (err != -EAGAIN)
            fd_close(&intake->channel);
        intake->times_empty++;
        return false;
    }

    intake->received++;
    intake->items_left--;
    intake->holds_event = err == 0 && audit_event_from_message(&message, &intake->event);
    if (!intake->holds_event) {
        exporter_take_malformed(intake->exporter, message.sandbox);
        return true;
    }

    /* An event from the future would wait behind a busy ring for ever. */
    uint64_t now = clock_now();
    if (intake->event.facts.time > now)
        intake->event.facts.time = now;
    return true;
}

static void release_event(struct intake *intake)
{
    if (intake->holds_event)
        exporter_take_event(intake->exporter, &intake->event);
    intake->holds_event = false;
}

static void release_events_before(struct intake *intake, uint64_t time)
{
    for (int i = 0; i < EVENTS_PER_RECORD && fetch_event(intake); i++) {
        if (intake->holds_event && intake->event.facts.time >= time)
            return;
        release_event(intake);
    }
}

/* A negative result makes libbpf stop after this record. */
static int take_record(void *context, void *bytes, size_t size)
{
    struct intake *intake = context;
    struct record record;

    if (record_parse((struct slice){bytes, size}, &record)) {
        /* File records come in floods, and are not worth a look at the channel each. */
        if (intake->holds_event || record.header.kind != RECORD_FILE)
            release_events_before(intake, record.header.time);

        intake->ring_time = record.header.time;
        exporter_take_record(intake->exporter, &record);
    } else {
        exporter_take_malformed(intake->exporter, record.header.sandbox);
    }

    return --intake->items_left > 0 ? 0 : -EAGAIN;
}

struct intake *intake_new(struct exporter *exporter, int ring, int channel)
{
    AUTO_FD int owned_ring = ring;
    AUTO_FD int owned_channel = channel;
    AUTO_FREE struct intake *intake = calloc(1, sizeof(*intake));
    if (!intake)
        return NULL;

    intake->ring = ring_buffer__new(ring, take_record, intake, NULL);
    if (!intake->ring)
        return NULL;

    intake->exporter = exporter;
    intake->ring_fd = MOVE_FD(owned_ring);
    intake->channel = MOVE_FD(owned_channel);
    return MOVE(intake);
}

void intake_free(struct intake *intake)
{
    ring_buffer__free(intake->ring);
    fd_close(&intake->ring_fd);
    fd_close(&intake->channel);
    free(intake);
}

void intake_list_fds(const struct intake *intake, struct pollfd fds[INTAKE_FD_COUNT])
{
    fds[0] = (struct pollfd){.fd = intake->ring_fd, .events = POLLIN};
    fds[1] = (struct pollfd){.fd = intake->channel, .events = POLLIN};
}

bool intake_step(struct intake *intake)
{
    for (intake->items_left = STEP_ITEMS; intake->items_left > 0;) {
        bool has_message = fetch_event(intake);
        uint64_t received = intake->received;
        uint64_t now = clock_now();

        if (ring_buffer__consume(intake->ring) < 0)
            return true;
        intake->ring_time = now;

        /* An event that was read meanwhile needs another look at the ring. */
        if (received != intake->received)
            continue;
        if (!has_message)
            return false;
        release_event(intake);
    }
    return true;
}

void intake_drain(struct intake *intake)
{
    uint64_t start = clock_now();
    uint64_t times_empty = intake->times_empty;
    uint64_t last_message = intake->received + DRAIN_MAX_MESSAGES;

    while (intake_step(intake)) {
        bool channel_drained = intake->times_empty > times_empty || intake->received > last_message;

        if (channel_drained && intake->ring_time > start)
            return;
    }
}
