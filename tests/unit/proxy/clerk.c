#include "tests/unit/proxy/clerk.h"

#include <poll.h>
#include <stdio.h>

#include "userspace/base/buffer.h"

#define CHANNEL_CAPACITY (1024 * 1024)
#define KEPT_PETITIONS 16

static int channel = -1;

void clerk_connect(void)
{
    int ends[2];

    cr_assert_eq(message_channel(ends, CHANNEL_CAPACITY), 0);
    AUTO_MESSAGE struct message call = {MESSAGE_PROXY_DESK, .fd_count = 1, .fds = {ends[1]}};
    cr_assert_eq(stage_call(&call), 0);

    channel = ends[0];
    end_limit_patience(channel);
}

void clerk_disconnect(void)
{
    fd_close(&channel);
}

const struct filed *clerk_take(void)
{
    static struct filed kept[KEPT_PETITIONS];
    static size_t count;
    struct filed *filed = &kept[count++ % KEPT_PETITIONS];
    struct message message;

    cr_assert_eq(message_receive(channel, &message, &filed->storage, 0), 0, "no petition came");
    cr_assert(petition_from_message(&message, &filed->petition), "a message %u", message.type);
    for (size_t i = 0; i < PETITION_TEXT_COUNT; i++)
        cr_assert_lt(slice_find(filed->petition.text[i], SLICE(STAGE_SECRET)), 0);
    return filed;
}

const char *clerk_text(const struct filed *filed, enum petition_text text)
{
    static char copy[MESSAGE_MAX_SIZE];

    snprintf(copy, sizeof(copy), "%.*s", SLICE_ARGS(filed->petition.text[text]));
    return copy;
}

bool clerk_is_retry(const struct filed *filed, const struct filed *first)
{
    return slice_equal(SLICE_OF_OBJECT(filed->petition.facts.fingerprint),
                       SLICE_OF_OBJECT(first->petition.facts.fingerprint));
}

static void answer(const struct filed *filed, enum answer_kind kind, const struct filed *shown)
{
    struct petition_answer answer = {
        .ticket = filed->petition.facts.ticket,
        .expires = 1,
        .kind = kind,
        .id = CLERK_ID,
        .url = CLERK_URL,
    };

    if (kind == ANSWER_APPROVED || kind == ANSWER_DENIED) {
        snprintf(answer.decided_by, sizeof(answer.decided_by), CLERK_DECIDER);
        snprintf(answer.reason, sizeof(answer.reason), CLERK_REASON);
        answer.pins = shown->petition.text[PETITION_PINS];
    }
    cr_assert_eq(petition_send_answer(channel, filed->petition.sandbox, &answer), 0);
}

void clerk_answer(const struct filed *filed, enum answer_kind kind)
{
    answer(filed, kind, filed);
}

void clerk_approve_retry(const struct filed *filed, const struct filed *first)
{
    cr_assert(clerk_is_retry(filed, first));
    answer(filed, ANSWER_APPROVED, first);
}

void clerk_expect(const struct filed *filed, enum message_type type)
{
    static struct message_storage storage;
    struct message message;

    cr_assert_eq(message_receive(channel, &message, &storage, 0), 0, "no message came");
    cr_assert_eq(message.type, type);
    cr_assert_eq((uint64_t)message.number, filed->petition.facts.ticket);
    if (type == MESSAGE_PETITION_RETURN)
        cr_assert(slice_equal(message.parts[0], SLICE(CLERK_ID)));
}

void clerk_assert_nothing_asked(void)
{
    cr_assert_eq(poll(&(struct pollfd){channel, POLLIN}, 1, 0), 0);
}
