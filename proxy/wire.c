#include "proxy/wire.h"

#include <openssl/err.h>
#include <sys/socket.h>

#include "proxy/socket.h"
#include "userspace/base/auto.h"

#define TURN_SIZE (256 * 1024)

/* More than a socket's receive buffer holds, yet an end to a peer that keeps on sending. */
#define CATCH_UP_SIZE (8 * 1024 * 1024)

DEFINE_AUTO(wire, struct wire *, wire_free)

/* OpenSSL keeps a buffer of its own for as long as any of it is unread. */
static void settle_account(struct wire *wire)
{
    size_t bytes = wire->held + wire->outbox.capacity + (wire->inbox ? wire->inbox_size : 0);

    if (wire->tls && SSL_has_pending(wire->tls))
        bytes += WIRE_BUFFER_SIZE;
    charge_set(&wire->charge, bytes);
}

static size_t buffer_size(const struct wire *wire)
{
    return share_is_full(wire->charge.share) ? WIRE_FRUGAL_SIZE : WIRE_BUFFER_SIZE;
}

static void set_broken(struct wire *wire, int error)
{
    wire->broken = true;
    if (wire->error == 0)
        wire->error = error;
    outbox_release(&wire->outbox);
    settle_account(wire);
}

static void check_socket(struct wire *wire)
{
    int error = 0;
    socklen_t size = sizeof(error);

    if (getsockopt(wire->fd, SOL_SOCKET, SO_ERROR, &error, &size) == 0 && error != 0)
        set_broken(wire, error);
}

static void on_turn(void *context)
{
    struct wire *wire = context;

    wire->allowance = TURN_SIZE;
    waker_call(wire->waker);
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct wire *wire = context;

    /* While the owner is not reading, no read will report a reset. */
    if ((what & EV_READ) && (wire->readable || wire->ended))
        check_socket(wire);

    wire->readable |= (what & EV_READ) != 0;
    wire->writable |= (what & EV_WRITE) != 0;
    share_take_turn(wire->charge.share, &wire->turn);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    struct wire *wire = context;

    wire->expired = true;
    waker_call(wire->waker);
}

struct wire *wire_new(struct event_base *base, int fd, struct waker waker)
{
    AUTO(wire) struct wire *wire = calloc(1, sizeof(*wire));
    if (!wire) {
        close(fd);
        return NULL;
    }

    wire->fd = fd;
    wire->waker = waker;
    wire->turn.waker = (struct waker){on_turn, wire};
    wire->allowance = TURN_SIZE;
    socket_tune(fd);

    /* Edge-triggered, so that back-pressure costs no system call to switch an interest off. */
    wire->ready = event_new(base, fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_ready, wire);
    wire->soon = evtimer_new(base, on_ready, wire);
    wire->deadline = evtimer_new(base, on_deadline, wire);
    if (!wire->ready || !wire->soon || !wire->deadline || event_add(wire->ready, NULL) < 0)
        return NULL;

    return MOVE(wire);
}

void wire_free(struct wire *wire)
{
    if (!wire)
        return;

    struct event *events[] = {wire->ready, wire->soon, wire->deadline};
    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        if (events[i])
            event_free(events[i]);
    }

    share_cancel_turn(wire->charge.share, &wire->turn);
    share_remove_socket(wire->charge.share);
    charge_set(&wire->charge, 0);

    SSL_free(wire->tls);
    close(wire->fd);
    outbox_release(&wire->outbox);
    free(wire->inbox);
    free(wire);
}

void wire_join(struct wire *wire, struct share *share)
{
    wire->charge.share = share;
    share_add_socket(share);
}

void wire_hold(struct wire *wire, size_t bytes)
{
    wire->held = bytes;
    settle_account(wire);
}

void wire_set_deadline(struct wire *wire, unsigned milliseconds)
{
    struct timeval delay = delay_of(milliseconds);

    wire->expired = false;
    evtimer_add(wire->deadline, &delay);
}

void wire_clear_deadline(struct wire *wire)
{
    wire->expired = false;
    evtimer_del(wire->deadline);
}

void wire_wake_soon(struct wire *wire)
{
    /* A timer, because an event made active would run before the loop polls for anyone else. */
    evtimer_add(wire->soon, &(struct timeval){0});
}

int wire_connected(struct wire *wire)
{
    if (!wire->writable)
        return -EAGAIN;

    check_socket(wire);
    return -wire->error;
}

/* These three give a count, 0 at the end of input, or a negative errno. */
static ssize_t tls_outcome(struct wire *wire, int result)
{
    int error = errno;

    switch (SSL_get_error(wire->tls, result)) {
    case SSL_ERROR_NONE:
        return result;
    case SSL_ERROR_ZERO_RETURN:
        return 0;
    case SSL_ERROR_WANT_READ:
        wire->readable = false;
        return -EAGAIN;
    case SSL_ERROR_WANT_WRITE:
        wire->writable = false;
        return -EAGAIN;
    case SSL_ERROR_SYSCALL:
        return error == 0 || error == EAGAIN ? -EPIPE : -error;
    default:
        return -EPROTO;
    }
}

static ssize_t receive(struct wire *wire)
{
    if (wire->tls && !wire->discarding) {
        ration_renew(&wire->ration, wire->tls, RATION_FOR_DATA);
        ERR_clear_error();
        return tls_outcome(wire, SSL_read(wire->tls, wire->inbox, (int)wire->inbox_size));
    }

    ssize_t size = recv(wire->fd, wire->inbox, wire->inbox_size, 0);
    if (size < 0 && errno == EAGAIN)
        wire->readable = false;
    return size < 0 ? -errno : size;
}

static ssize_t transmit(struct wire *wire, struct slice bytes)
{
    if (wire->tls) {
        if (wire->owes_ticket)
            SSL_new_session_ticket(wire->tls);
        wire->owes_ticket = false;

        ERR_clear_error();
        return tls_outcome(wire, SSL_write(wire->tls, bytes.data, (int)bytes.size));
    }

    ssize_t size = send(wire->fd, bytes.data, bytes.size, MSG_NOSIGNAL);
    if (size < 0 && errno == EAGAIN)
        wire->writable = false;
    return size < 0 ? -errno : size;
}

int wire_handshake(struct wire *wire, unsigned long *tls_error)
{
    ration_renew(&wire->ration, wire->tls, RATION_FOR_HANDSHAKE);
    ERR_clear_error();
    ssize_t outcome = tls_outcome(wire, SSL_do_handshake(wire->tls));

    *tls_error = ERR_peek_error();
    if (outcome == -EAGAIN || outcome == -EPROTO)
        return (int)outcome;
    if (outcome <= 0)
        return -EPIPE;

    /* OpenSSL may have read past the handshake. */
    wire->readable = true;
    return 0;
}

int wire_peek(struct wire *wire)
{
    unsigned char byte = 0;
    ssize_t size = recv(wire->fd, &byte, 1, MSG_PEEK);

    if (size < 0 && errno == EAGAIN)
        return -EAGAIN;
    return size > 0 ? byte : -EPIPE;
}

/* Each turn has one read at least. What a broken wire still holds is its last, and is all read. */
static bool must_make_way(const struct wire *wire)
{
    return wire->allowance == 0 ||
           (wire->allowance < TURN_SIZE && !wire->broken && share_is_spent(wire->charge.share));
}

bool wire_fill(struct wire *wire)
{
    if (wire->input.size > 0)
        return true;
    if (wire->ended || !wire->readable)
        return false;
    if (must_make_way(wire)) {
        wire_wake_soon(wire);
        return false;
    }

    if (!wire->inbox || wire->inbox_size != buffer_size(wire)) {
        free(wire->inbox);
        wire->inbox_size = buffer_size(wire);
        wire->inbox = malloc(wire->inbox_size);
    }

    ssize_t size = wire->inbox ? receive(wire) : -ENOMEM;
    if (size > 0) {
        wire->input = (struct slice){wire->inbox, (size_t)size};
        wire->allowance -= wire->input.size < wire->allowance ? wire->input.size : wire->allowance;
        settle_account(wire);
        return true;
    }

    free(MOVE(wire->inbox));
    settle_account(wire);
    wire->input = (struct slice){0};
    wire->ended = size != -EAGAIN;
    if (wire->ended && size < 0)
        set_broken(wire, (int)-size);
    return false;
}

bool wire_is_quiet(struct wire *wire)
{
    wire->readable = true;
    wire->allowance = TURN_SIZE;
    return !wire_fill(wire) && !wire->ended && !wire->broken;
}

void wire_discard(struct wire *wire)
{
    wire->discarding = true;
    while (wire_fill(wire))
        wire->input.size = 0;
}

size_t wire_room(struct wire *wire)
{
    size_t most = buffer_size(wire);

    if (outbox_pending(&wire->outbox).size >= most)
        wire_flush(wire);

    size_t pending = outbox_pending(&wire->outbox).size;
    return wire->broken || pending >= most ? 0 : most - pending;
}

void wire_write(struct wire *wire, struct slice bytes)
{
    size_t capacity = wire->outbox.capacity;

    wire->outbox.is_frugal = share_is_full(wire->charge.share);
    if (!wire->broken && !outbox_append(&wire->outbox, bytes))
        set_broken(wire, ENOMEM);
    if (wire->outbox.capacity != capacity)
        settle_account(wire);
}

void wire_expect_secret(struct wire *wire)
{
    wire->outbox.holds_secret = true;
}

int wire_flush(struct wire *wire)
{
    while (!wire->broken && outbox_pending(&wire->outbox).size > 0) {
        ssize_t size = wire->writable ? transmit(wire, outbox_pending(&wire->outbox)) : -EAGAIN;
        if (size == -EAGAIN)
            return -EAGAIN;

        if (size > 0)
            outbox_consume(&wire->outbox, (size_t)size);
        else
            set_broken(wire, size < 0 ? (int)-size : EPIPE);
    }

    settle_account(wire);
    return wire->broken ? -EPIPE : 0;
}

int wire_shut_down(struct wire *wire, bool complete)
{
    if (wire->tls && complete && !wire->broken) {
        ERR_clear_error();
        int result = SSL_shutdown(wire->tls);
        if (result < 0 && SSL_get_error(wire->tls, result) == SSL_ERROR_WANT_WRITE)
            return -EAGAIN;
    }

    shutdown(wire->fd, SHUT_WR);
    return 0;
}

void wire_reset_on_close(struct wire *wire)
{
    const struct linger at_once = {.l_onoff = 1};

    setsockopt(wire->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

void wire_cut(struct wire *wire)
{
    /* This sends the reset and empties the kernel's queues, yet leaves the owner its descriptor. */
    if (connect(wire->fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) < 0)
        wire_reset_on_close(wire);

    wire->input.size = 0;
    wire->ended = true;
    wire->discarding = true;
    wire->is_cut = true;
    wire->error = ECONNABORTED;
    set_broken(wire, ECONNABORTED);
    wire_wake_soon(wire);
}

void wire_catch_up(struct wire *wire)
{
    wire->readable = true;
    wire->allowance = CATCH_UP_SIZE;
}

void wire_abandon(struct wire *wire)
{
    wire_catch_up(wire);
    set_broken(wire, ECONNABORTED);
}
