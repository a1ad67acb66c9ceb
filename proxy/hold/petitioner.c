#include "proxy/hold/petitioner.h"

#include <string.h>
#include <sys/socket.h>

#include "userspace/base/random.h"

#define MAX_UNANSWERED 8

/* One sandbox's pleas that have had no answer. It exists only while there are some. */
struct plea_queue {
    uint32_t sandbox;
    struct plea *unsent;
    size_t unanswered; /* of those that were sent */
    bool is_ready;     /* it has one that may be sent */
    struct plea_queue *prev, *next;
    UT_hash_handle hh;
};

/* A withdrawal or a return. No petition overtakes one, so there are never more than were sent. */
struct retraction {
    uint32_t sandbox;
    uint64_t ticket;
    char id[APPROVAL_ID_SIZE + 1]; /* empty for a withdrawal */
    struct retraction *prev, *next;
};

struct petitioner {
    struct event_base *base;
    struct event *readable; /* NULL while there is no desk */
    struct event *writable;
    uint64_t last_ticket;
    struct plea *pleas;
    struct plea_queue *queues;
    struct plea_queue *ready;
    struct retraction *retractions;
};

/* Call it after each change to the queue, which it may free. It goes to the back of the line. */
static void requeue(struct petitioner *petitioner, struct plea_queue *queue)
{
    if (queue->is_ready)
        DL_DELETE(petitioner->ready, queue);

    queue->is_ready = queue->unsent && queue->unanswered < MAX_UNANSWERED;
    if (queue->is_ready) {
        DL_APPEND(petitioner->ready, queue);
    } else if (!queue->unsent && queue->unanswered == 0) {
        HASH_DEL(petitioner->queues, queue);
        free(queue);
    }
}

static void leave_queue(struct petitioner *petitioner, struct plea *plea)
{
    struct plea_queue *queue = MOVE(plea->queue);
    if (!queue)
        return;

    if (MOVE(plea->petition))
        DL_DELETE(queue->unsent, plea);
    else
        queue->unanswered--;
    requeue(petitioner, queue);
}

static void close_plea(struct petitioner *petitioner, struct plea *plea)
{
    leave_queue(petitioner, plea);
    HASH_DEL(petitioner->pleas, plea);
    plea->ticket = 0;
}

static void drop_retraction(struct petitioner *petitioner)
{
    struct retraction *retraction = petitioner->retractions;

    DL_DELETE(petitioner->retractions, retraction);
    free(retraction);
}

static int send_retraction(struct petitioner *petitioner, int channel)
{
    const struct retraction *retraction = petitioner->retractions;
    struct petition_answer answer = {.ticket = retraction->ticket};

    memcpy(answer.id, retraction->id, sizeof(retraction->id));
    int err = answer.id[0] ? petition_return(channel, retraction->sandbox, &answer)
                           : petition_withdraw(channel, retraction->sandbox, retraction->ticket);
    if (err != -EAGAIN)
        drop_retraction(petitioner);
    return err;
}

/* One that cannot be sent at all gets no answer, and so ends when its owner's patience does. */
static int send_petition(struct petitioner *petitioner, int channel, struct plea *plea)
{
    struct plea_queue *queue = plea->queue;

    int err = petition_send(channel, plea->petition);
    if (err == -EAGAIN)
        return err;

    plea->petition = NULL;
    DL_DELETE(queue->unsent, plea);
    queue->unanswered++;
    requeue(petitioner, queue);
    return err;
}

static void send_all(struct petitioner *petitioner)
{
    while (petitioner->readable) {
        struct plea *next = petitioner->ready ? petitioner->ready->unsent : NULL;
        if (!petitioner->retractions && !next)
            return;

        int channel = event_get_fd(petitioner->readable);
        int err = petitioner->retractions ? send_retraction(petitioner, channel)
                                          : send_petition(petitioner, channel, next);
        if (err == -EAGAIN) {
            event_add(petitioner->writable, NULL);
            return;
        }
    }
}

static void retract(struct petitioner *petitioner, uint32_t sandbox, uint64_t ticket,
                    const char *id)
{
    struct retraction *retraction = petitioner->readable ? calloc(1, sizeof(*retraction)) : NULL;
    if (!retraction)
        return;

    *retraction = (struct retraction){sandbox, ticket};
    memcpy(retraction->id, id, strnlen(id, APPROVAL_ID_SIZE));
    DL_APPEND(petitioner->retractions, retraction);
    send_all(petitioner);
}

void petitioner_give_back(struct petitioner *petitioner, uint32_t sandbox,
                          const struct petition_answer *answer)
{
    retract(petitioner, sandbox, answer->ticket, answer->id);
}

void petitioner_withdraw(struct petitioner *petitioner, struct plea *plea)
{
    uint64_t ticket = plea->ticket;
    bool was_sent = !plea->petition;

    if (ticket == 0)
        return;

    close_plea(petitioner, plea);
    if (was_sent)
        retract(petitioner, plea->sandbox, ticket, "");
}

static void disconnect(struct petitioner *petitioner)
{
    const struct petition_answer gone = {.kind = ANSWER_UNAVAILABLE};

    if (petitioner->writable)
        event_free(MOVE(petitioner->writable));
    if (petitioner->readable) {
        int channel = event_get_fd(petitioner->readable);

        event_free(MOVE(petitioner->readable));
        close(channel);
    }

    while (petitioner->retractions)
        drop_retraction(petitioner);
    while (petitioner->pleas) {
        struct plea *plea = petitioner->pleas;

        close_plea(petitioner, plea);
        plea->on_answer(plea->context, &gone);
    }
}

static void take_answer(struct petitioner *petitioner, uint32_t sandbox,
                        const struct petition_answer *answer)
{
    struct plea *plea = NULL;

    HASH_FIND(hh, petitioner->pleas, &answer->ticket, sizeof(answer->ticket), plea);
    if (!plea || plea->sandbox != sandbox) {
        if (answer->kind == ANSWER_APPROVED || answer->kind == ANSWER_QUEUED)
            petitioner_give_back(petitioner, sandbox, answer);
        return;
    }

    if (answer->kind == ANSWER_PENDING)
        leave_queue(petitioner, plea);
    else
        close_plea(petitioner, plea);
    send_all(petitioner);
    plea->on_answer(plea->context, answer);
}

static void on_readable(evutil_socket_t channel, short what, void *context)
{
    static struct message_storage storage;
    AUTO_MESSAGE struct message message = {0};
    struct petition_answer answer;

    int err = message_receive(channel, &message, &storage, MSG_DONTWAIT);
    if (err == -EPIPE)
        disconnect(context);
    else if (err == 0 && petition_answer_from_message(&message, &answer))
        take_answer(context, message.sandbox, &answer);
}

static void on_writable(evutil_socket_t channel, short what, void *context)
{
    send_all(context);
}

int petitioner_connect(struct petitioner *petitioner, int channel)
{
    disconnect(petitioner);
    petitioner->readable =
        event_new(petitioner->base, channel, EV_READ | EV_PERSIST, on_readable, petitioner);
    if (!petitioner->readable) {
        close(channel);
        return -ENOMEM;
    }

    petitioner->writable = event_new(petitioner->base, channel, EV_WRITE, on_writable, petitioner);
    if (petitioner->writable && event_add(petitioner->readable, NULL) == 0)
        return 0;

    disconnect(petitioner);
    return -ENOMEM;
}

struct petitioner *petitioner_new(struct event_base *base)
{
    struct petitioner *petitioner = calloc(1, sizeof(*petitioner));
    if (!petitioner)
        return NULL;

    /* The channel may still hold answers for an earlier worker. */
    random_fill(&petitioner->last_ticket, sizeof(petitioner->last_ticket));
    petitioner->last_ticket >>= 2;
    petitioner->base = base;
    return petitioner;
}

void petitioner_free(struct petitioner *petitioner)
{
    if (petitioner)
        disconnect(petitioner);
    free(petitioner);
}

static struct plea_queue *queue_of(struct petitioner *petitioner, uint32_t sandbox)
{
    struct plea_queue *queue = NULL;

    HASH_FIND(hh, petitioner->queues, &sandbox, sizeof(sandbox), queue);
    if (queue)
        return queue;

    queue = calloc(1, sizeof(*queue));
    if (queue) {
        queue->sandbox = sandbox;
        HASH_ADD(hh, petitioner->queues, sandbox, sizeof(queue->sandbox), queue);
    }
    return queue;
}

int petitioner_ask(struct petitioner *petitioner, struct plea *plea, struct petition *petition)
{
    if (!petitioner->readable)
        return -ENOTCONN;

    plea->queue = queue_of(petitioner, petition->sandbox);
    if (!plea->queue)
        return -ENOMEM;

    plea->petition = petition;
    plea->sandbox = petition->sandbox;
    plea->ticket = ++petitioner->last_ticket;
    petition->facts.ticket = plea->ticket;
    HASH_ADD(hh, petitioner->pleas, ticket, sizeof(plea->ticket), plea);
    DL_APPEND(plea->queue->unsent, plea);

    requeue(petitioner, plea->queue);
    send_all(petitioner);
    return 0;
}
