#include "userspace/keeper/postman.h"

#include <string.h>
#include <sys/socket.h>

#include "userspace/base/wipe.h"
#include "userspace/ipc/calls.h"

struct attempt {
    struct postman *postman;
    int64_t number;
};

/* If the desk does not hear of it, it tries again. */
static void report(const struct attempt *attempt, const char *failure)
{
    struct event *channel = attempt->postman->channel;
    struct message outcome = {MESSAGE_WEBHOOK_OUTCOME, .number = attempt->number,
                              .parts = {slice_of(failure)}};

    int ignored = channel ? message_send(event_get_fd(channel), &outcome, MSG_DONTWAIT) : 0;
    (void)ignored;
}

static void on_reply(void *context, const struct courier_reply *reply)
{
    AUTO_FREE struct attempt *attempt = context;
    struct diag refusal;

    diag_set(&refusal, "it answered with status %d", reply->status);
    report(attempt, courier_succeeded(reply) ? NULL
                    : reply->status          ? refusal.text
                                             : reply->failure);
}

static void post(struct postman *postman, const struct message *order)
{
    AUTO(wiped) char *url = slice_copy(order->parts[WEBHOOK_URL]);
    AUTO_FREE char *body = slice_copy(order->parts[WEBHOOK_BODY]);
    struct attempt *attempt = url && body ? malloc(sizeof(*attempt)) : NULL;
    struct courier_request request = {
        .method = "POST",
        .url = url,
        .headers = {{"Content-Type", .value = SLICE("application/json")},
                    {"webhook-id", .value = order->parts[WEBHOOK_ID]},
                    {"webhook-timestamp", .value = order->parts[WEBHOOK_TIMESTAMP]},
                    {"webhook-signature", .value = order->parts[WEBHOOK_SIGNATURE]}},
        .form = body,
    };

    if (!attempt) {
        report(&(struct attempt){postman, order->number}, "the keeper is out of memory");
        return;
    }

    *attempt = (struct attempt){postman, order->number};
    courier_send(postman->courier, &request, on_reply, attempt);
}

static void on_order(evutil_socket_t channel, short what, void *context)
{
    static struct message_storage storage;
    AUTO_MESSAGE struct message order = {0};

    int err = message_receive(channel, &order, &storage, MSG_DONTWAIT);
    if (err == 0 && order.type == MESSAGE_WEBHOOK_POST)
        post(context, &order);
    if (err == -EPIPE)
        postman_disconnect(context);
    explicit_bzero(&storage, sizeof(storage));
}

int postman_connect(struct postman *postman, struct event_base *base, int channel)
{
    postman_disconnect(postman);
    postman->channel = event_new(base, channel, EV_READ | EV_PERSIST, on_order, postman);
    if (!postman->channel) {
        close(channel);
        return -ENOMEM;
    }
    return event_add(postman->channel, NULL) < 0 ? -ENOMEM : 0;
}

void postman_disconnect(struct postman *postman)
{
    if (!postman->channel)
        return;

    int channel = event_get_fd(postman->channel);
    event_free(MOVE(postman->channel));
    close(channel);
}
