#include "userspace/monitor/prober.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/agent/canary.h"
#include "userspace/ipc/tally.h"

#define PATIENCE_SECONDS 2
#define REST_MS 1000
#define DISCARD_PORT 9

/* The exporter's count makes no descriptor ready, so a step looks at all that it awaits by turns.
 */
#define FIRST_PAUSE_MS 1
#define LONGEST_PAUSE_MS 64

struct prober {
    struct canary canary;
    struct health *health;
    struct event *timer;
    void (*step)(struct prober *prober); /* what the timer calls */

    uint64_t deadline;
    unsigned pause_ms;
    int datagrams; /* each is a negative errno if it could not be used */
    int stream;
    uint64_t records; /* that the exporter had read before */

    unsigned worker;
    bool has_failed[CHECK_COUNT]; /* in this round */
};

static void begin_round(struct prober *prober);
static void begin_worker(struct prober *prober);

static void go_on(struct prober *prober, void (*step)(struct prober *prober), unsigned pause_ms)
{
    struct timeval pause = {pause_ms / MILLISECONDS_PER_SECOND,
                            pause_ms % MILLISECONDS_PER_SECOND * 1000L};

    prober->step = step;
    evtimer_add(prober->timer, &pause);
}

static void await(struct prober *prober, void (*step)(struct prober *prober))
{
    prober->deadline = clock_now() + PATIENCE_SECONDS * NANOSECONDS_PER_SECOND;
    prober->pause_ms = FIRST_PAUSE_MS;
    go_on(prober, step, prober->pause_ms);
}

/* False, with the sockets closed, once nothing is awaited or the time is up. */
static bool keep_waiting(struct prober *prober, bool is_pending)
{
    if (is_pending && clock_now() < prober->deadline) {
        prober->pause_ms = MIN(2 * prober->pause_ms, LONGEST_PAUSE_MS);
        go_on(prober, prober->step, prober->pause_ms);
        return true;
    }

    fd_close(&prober->datagrams);
    fd_close(&prober->stream);
    return false;
}

/* The first cause in a round is the one to tell. */
static void fail(struct prober *prober, enum check check, const struct diag *cause)
{
    if (!prober->has_failed[check])
        health_fail(prober->health, check, clock_now(), cause->text);
    prober->has_failed[check] = true;
}

/* For the checks from `first` on that have not failed. */
static void end_round(struct prober *prober, enum check first,
                      void (*conclude)(struct health *health, enum check check))
{
    for (enum check check = first; check < CHECK_COUNT; check++) {
        if (!prober->has_failed[check])
            conclude(prober->health, check);
    }
    go_on(prober, begin_round, REST_MS);
}

static void explain(struct diag *cause, int err)
{
    if (err == -EAGAIN)
        diag_append(cause, " within %d s", PATIENCE_SECONDS);
    else
        diag_append_error(cause, err);
}

static int send_datagram(const struct prober *prober, uint16_t port)
{
    AUTO_FD int fd = canary_connect(&prober->canary, SOCK_DGRAM, port);

    return fd >= 0 && send(fd, "", 1, 0) < 0 ? -errno : MOVE_FD(fd);
}

/* 0 once a byte has come, or -EAGAIN. An error is told only once, so it replaces the socket. */
static int hear(int *fd)
{
    char byte;

    if (*fd < 0)
        return *fd;

    ssize_t size = recv(*fd, &byte, 1, MSG_PEEK);
    if (size > 0)
        return 0;

    int err = size == 0 ? -EPIPE : -errno;
    if (err != -EAGAIN) {
        fd_close(fd);
        *fd = err;
    }
    return err;
}

/* The gateway's kernel completes the handshake, whatever the worker is doing. */
static bool has_connected(int stream)
{
    struct pollfd writable = {stream, POLLOUT};

    return stream == -EPIPE || (stream >= 0 && poll(&writable, 1, 0) == 1);
}

static void fail_worker(struct prober *prober, enum check check, const char *what, int err)
{
    struct diag cause;

    diag_set(&cause, "worker %u %s", prober->worker, what);
    explain(&cause, err);
    if (!helper_is_up(node_proxy(prober->canary.node, prober->worker)))
        diag_append(&cause, "; it is being restarted");
    fail(prober, check, &cause);
}

static void hear_worker(struct prober *prober)
{
    int accepted = hear(&prober->stream);
    int answered = hear(&prober->datagrams);
    bool is_connected = has_connected(prober->stream);
    struct diag cause;

    if (keep_waiting(prober, accepted == -EAGAIN || answered == -EAGAIN))
        return;

    if (!is_connected) {
        diag_set(&cause, "no connection reached the listener of worker %u", prober->worker);
        explain(&cause, accepted);
        fail(prober, CHECK_GATEWAY, &cause);
        end_round(prober, CHECK_PROXY, health_skip);
        return;
    }

    if (accepted < 0)
        fail_worker(prober, CHECK_PROXY, "did not accept a connection", accepted);
    if (answered < 0)
        fail_worker(prober, CHECK_DNS, "did not answer on port 53", answered);

    if (++prober->worker < prober->canary.node->worker_count)
        begin_worker(prober);
    else
        end_round(prober, CHECK_GATEWAY, health_pass);
}

static void begin_worker(struct prober *prober)
{
    int err = canary_aim(&prober->canary, prober->worker);

    prober->stream = err ?: canary_connect(&prober->canary, SOCK_STREAM, GATEWAY_HTTP_PORT);
    prober->datagrams = err ?: send_datagram(prober, DNS_PORT);
    await(prober, hear_worker);
}

static const struct record_tally *exporters_tally(const struct prober *prober)
{
    return &node_exporter(prober->canary.node)->tally->record;
}

static void judge_record(struct prober *prober, bool was_read)
{
    struct node *node = prober->canary.node;
    uint64_t reported = exporters_tally(prober)->spool_error;
    int error = (int)MIN(reported, INT16_MAX);
    struct diag cause;

    if (was_read && error == 0 && !node_refuses_egress(node)) {
        health_pass(prober->health, CHECK_RECORD);
        return;
    }

    if (!was_read)
        diag_set(&cause, "the exporter did not read a record within %d s", PATIENCE_SECONDS);
    else if (error != 0)
        diag_set(&cause, "the spool cannot be written: %s", strerror(error));
    else
        diag_set(&cause, "egress is refused: %s", record_trouble_phrase(node_check_record(node)));
    fail(prober, CHECK_RECORD, &cause);
}

static void hear_refusal(struct prober *prober)
{
    int err = hear(&prober->datagrams);
    bool was_read = exporters_tally(prober)->probes != prober->records;
    struct diag cause;

    if (keep_waiting(prober, err == -EAGAIN || (err == -ECONNREFUSED && !was_read)))
        return;

    if (err == -ECONNREFUSED) {
        health_pass(prober->health, CHECK_TC);
        judge_record(prober, was_read);
        prober->worker = 0;
        begin_worker(prober);
        return;
    }

    /* Whatever was done to the link, the next round has a fresh one. */
    diag_set(&cause, "a datagram that no rule allows was not refused");
    explain(&cause, err ?: -EPROTO);
    fail(prober, CHECK_TC, &cause);
    canary_close(&prober->canary);
    end_round(prober, CHECK_RECORD, health_skip);
}

static void begin_round(struct prober *prober)
{
    bool was_cut_off = prober->has_failed[CHECK_GATEWAY];
    struct diag cause;

    memset(prober->has_failed, 0, sizeof(prober->has_failed));
    if ((was_cut_off || !prober->canary.policy) && canary_mend(&prober->canary, &cause) < 0) {
        fail(prober, was_cut_off ? CHECK_GATEWAY : CHECK_TC, &cause);
        end_round(prober, CHECK_TC, health_skip);
        return;
    }

    prober->records = exporters_tally(prober)->probes;
    prober->datagrams = send_datagram(prober, DISCARD_PORT);
    await(prober, hear_refusal);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct prober *prober = context;

    prober->step(prober);
}

struct prober *prober_new(struct event_base *base, struct node *node, struct health *health)
{
    AUTO_FREE struct prober *prober = malloc(sizeof(*prober));
    if (!prober)
        return NULL;

    *prober = (struct prober){CANARY_NONE(node), health, evtimer_new(base, on_timer, prober),
                              .datagrams = -1, .stream = -1};
    if (!prober->timer)
        return NULL;

    go_on(prober, begin_round, FIRST_PAUSE_MS);
    return MOVE(prober);
}

void prober_free(struct prober *prober)
{
    event_free(prober->timer);
    fd_close(&prober->datagrams);
    fd_close(&prober->stream);
    canary_close(&prober->canary);
    free(prober);
}
