#include "exporters/intake.h"

#include <bpf/libbpf.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "userspace/base/clock.h"

/* A call waits for one step at most. */
#define STEP_ITEMS 128
#define EVENTS_PER_RECORD 128
#define MESSAGES_PER_TURN 8

/* More messages than a channel can hold: after so many, all that were waiting have been read. */
#define DRAIN_MAX_MESSAGES 100000

struct intake {
    struct exporter *exporter;
    struct ring_buffer *ring;
    int ring_fd;

    int watch;                         /* an epoll of the channels */
    int channels[INTAKE_MAX_CHANNELS]; /* -1 once the proxy has closed it */
    size_t channel_count;

    int items_left;       /* in this step */
    uint64_t ring_time;   /* every record from before this has been taken */
    uint64_t received;    /* messages from the proxy, so far */
    uint64_t times_empty; /* that all channels were found empty, so far */

    bool holds_event;
    uint32_t worker; /* that sent it */
    int turn_left;   /* messages that may be read from that one before the next is asked */
    struct audit_event event;
    struct message_storage storage;
};

/* Each channel that has a message gets a turn, for that is how epoll names them. */
static bool begin_turn(struct intake *intake)
{
    struct epoll_event ready;

    if (epoll_wait(intake->watch, &ready, 1, 0) != 1)
        return false;

    intake->worker = ready.data.u32;
    intake->turn_left = MESSAGES_PER_TURN;
    return true;
}

static int receive(struct intake *intake, struct message *message)
{
    while (intake->turn_left > 0 || begin_turn(intake)) {
        int *channel = &intake->channels[intake->worker];

        int err = message_receive(*channel, message, &intake->storage, MSG_DONTWAIT);
        if (err == 0 || err == -EBADMSG) {
            intake->turn_left--;
            return err;
        }

        intake->turn_left = 0;
        if (err != -EAGAIN) {
            epoll_ctl(intake->watch, EPOLL_CTL_DEL, *channel, NULL);
            fd_close(channel);
        }
    }
    return -EAGAIN;
}

/* Reads one message, unless an event is held already. False if there is nothing to read. */
static bool fetch_event(struct intake *intake)
{
    AUTO_MESSAGE struct message message = {0};

    if (intake->holds_event)
        return true;

    int err = receive(intake, &message);
    if (err == -EAGAIN) {
        intake->times_empty++;
        return false;
    }

    intake->received++;
    intake->items_left--;
    if (message.sandbox == 0) {
        exporter_take_nameless(intake->exporter, intake->worker);
        return true;
    }
    if (!exporter_vouch(intake->exporter, intake->worker, message.sandbox))
        return true;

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
    /* Again, for its sandbox may have been added while it was held. */
    if (intake->holds_event &&
        exporter_vouch(intake->exporter, intake->worker, intake->event.sandbox))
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

struct intake *intake_new(struct exporter *exporter, int ring)
{
    AUTO_FD int owned_ring = ring;
    AUTO_FD int watch = epoll_create1(EPOLL_CLOEXEC);
    AUTO_FREE struct intake *intake = calloc(1, sizeof(*intake));
    if (!intake || watch < 0)
        return NULL;

    intake->ring = ring_buffer__new(ring, take_record, intake, NULL);
    if (!intake->ring)
        return NULL;

    intake->exporter = exporter;
    intake->ring_fd = MOVE_FD(owned_ring);
    intake->watch = MOVE_FD(watch);
    return MOVE(intake);
}

void intake_free(struct intake *intake)
{
    ring_buffer__free(intake->ring);
    fd_close(&intake->ring_fd);
    fd_close(&intake->watch);
    for (size_t i = 0; i < intake->channel_count; i++)
        fd_close(&intake->channels[i]);
    free(intake);
}

bool intake_add_channel(struct intake *intake, int channel)
{
    AUTO_FD int owned = channel;
    struct epoll_event readable = {.events = EPOLLIN, .data.u32 = intake->channel_count};

    if (intake->channel_count == INTAKE_MAX_CHANNELS ||
        epoll_ctl(intake->watch, EPOLL_CTL_ADD, channel, &readable) < 0)
        return false;

    intake->channels[intake->channel_count++] = MOVE_FD(owned);
    return true;
}

size_t intake_list_fds(const struct intake *intake, struct pollfd fds[INTAKE_MAX_FDS])
{
    fds[0] = (struct pollfd){.fd = intake->ring_fd, .events = POLLIN};
    fds[1] = (struct pollfd){.fd = intake->watch, .events = POLLIN};
    return INTAKE_MAX_FDS;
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
    uint64_t last_message = intake->received + DRAIN_MAX_MESSAGES * intake->channel_count;

    while (intake_step(intake)) {
        bool channel_drained = intake->times_empty > times_empty || intake->received > last_message;

        if (channel_drained && intake->ring_time > start)
            return;
    }
}
