#include "proxy/recorder.h"

#include <poll.h>

#include "proxy/recent_denials.h"
#include "userspace/base/clock.h"

#define LAST_GAP_PATIENCE_MS 2000

_Static_assert(RECENT_DENIALS_MAX_JSON_SIZE <= RECORDER_MAX_DENIALS_SIZE, "the list fits");

struct recorder {
    int channel;
    uint32_t sandbox;
    struct event *room; /* pending while a gap is owed */
    uint64_t lost;
    uint64_t first_loss_time;
    struct recent_denials denials;
};

/*
 * A Unix socket polls as writable only while at most a quarter of its buffer is in use, but takes
 * messages until all of it is. The other three quarters are the room that is kept.
 */
static bool has_spare_room(const struct recorder *recorder, int patience_ms)
{
    struct pollfd channel = {.fd = recorder->channel, .events = POLLOUT};

    return TEMP_FAILURE_RETRY(poll(&channel, 1, patience_ms)) > 0;
}

static int send_gap(struct recorder *recorder)
{
    struct audit_event gap = {
        .sandbox = recorder->sandbox,
        .facts = {.kind = EVENT_GAP, .time = recorder->first_loss_time, .count = recorder->lost},
    };

    int err = recorder->lost > 0 ? audit_event_send(recorder->channel, &gap, MSG_DONTWAIT) : 0;
    if (err == 0)
        recorder->lost = 0;
    return err;
}

static void on_room(evutil_socket_t channel, short what, void *context)
{
    struct recorder *recorder = context;

    if (send_gap(recorder) == -EAGAIN)
        event_add(recorder->room, NULL);
}

struct recorder *recorder_new(struct event_base *base, int channel, uint32_t sandbox)
{
    AUTO_FREE struct recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder)
        return NULL;

    recorder->channel = channel;
    recorder->sandbox = sandbox;
    recorder->room = event_new(base, channel, EV_WRITE, on_room, recorder);
    return recorder->room ? MOVE(recorder) : NULL;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;

    if (send_gap(recorder) == -EAGAIN) {
        has_spare_room(recorder, LAST_GAP_PATIENCE_MS);
        send_gap(recorder);
    }

    event_free(recorder->room);
    recent_denials_clear(&recorder->denials);
    free(recorder);
}

struct audit_event recorder_begin(enum event_kind kind, const struct peer *peer)
{
    struct event_facts facts = {
        .kind = kind,
        .time = clock_now(),
        .actor = peer->actor,
        .destination = peer->destination,
        .port = peer->port,
        .protocol = peer->protocol,
    };

    return (struct audit_event){.sandbox = peer->sandbox, .facts = facts};
}

static bool may_use_kept_room(const struct event_facts *facts)
{
    return event_is_violation(facts) || facts->kind == EVENT_HTTP_INTENT || facts->exchange != 0 ||
           facts->kind == EVENT_FOREIGN_CREDENTIAL;
}

static bool deliver(struct recorder *recorder, const struct audit_event *event)
{
    if (has_spare_room(recorder, 0))
        send_gap(recorder);
    else if (!may_use_kept_room(&event->facts))
        return false;

    return audit_event_send(recorder->channel, event, MSG_DONTWAIT) == 0;
}

bool recorder_send(struct recorder *recorder, const struct audit_event *event)
{
    recorder_remember(recorder, event);
    if (deliver(recorder, event))
        return true;

    recorder_count_lost(recorder, 1);
    return false;
}

void recorder_count_lost(struct recorder *recorder, uint64_t count)
{
    if (recorder->lost == 0)
        recorder->first_loss_time = clock_now();
    recorder->lost += count;
    event_add(recorder->room, NULL);
}

void recorder_remember(struct recorder *recorder, const struct audit_event *event)
{
    /* A finding comes with the request's own event, which is the denial. */
    if (event_is_violation(&event->facts) && event->facts.kind != EVENT_FOREIGN_CREDENTIAL)
        recent_denials_add(&recorder->denials, event);
}

void recorder_list_denials(const struct recorder *recorder, struct buffer *out)
{
    recent_denials_list(&recorder->denials, out);
}
