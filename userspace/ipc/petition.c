#include "userspace/ipc/petition.h"

#include <string.h>
#include <sys/socket.h>

#include "userspace/ipc/calls.h"

enum petition_part {
    PART_FACTS,
    PART_DUTIES,
    PART_FIRST_TEXT,
};

enum answer_part {
    PART_ANSWER,
    PART_PINS,
};

#define ANSWER_SENT_SIZE offsetof(struct petition_answer, pins)
#define IS_TERMINATED(array) (memchr(array, '\0', sizeof(array)) != NULL)

const size_t petition_text_limits[PETITION_TEXT_COUNT] = {
    [PETITION_METHOD] = 64,
    [PETITION_HOST] = 320,
    [PETITION_URL] = 8192,
    [PETITION_SUMMARY] = 512,
    [PETITION_PROTOCOL] = 32,
    [PETITION_OPERATIONS] = 16384,
    [PETITION_HEADERS] = 12288,
    [PETITION_BODY] = PETITION_BODY_MAX_SIZE,
    [PETITION_CREDENTIAL] = PETITION_NAME_MAX_SIZE,
    [PETITION_WARNINGS] = 4096,
    [PETITION_PINS] = PETITION_PINS_MAX_SIZE,
};

bool petition_is_held(const struct petition *petition)
{
    for (size_t i = 0; i < petition->facts.duty_count; i++) {
        if (petition->duties[i].is_held)
            return true;
    }
    return false;
}

int petition_send(int channel, const struct petition *petition)
{
    struct petition_facts facts = petition->facts;
    struct message message = {
        .type = MESSAGE_PETITION,
        .sandbox = petition->sandbox,
        .parts[PART_FACTS] = SLICE_OF_OBJECT(facts),
        .parts[PART_DUTIES] = {(const char *)petition->duties,
                               facts.duty_count * sizeof(petition->duties[0])},
    };

    for (size_t i = 0; i < PETITION_TEXT_COUNT; i++) {
        message.parts[PART_FIRST_TEXT + i] = slice_head(petition->text[i], petition_text_limits[i]);
        if (petition->text[i].size > petition_text_limits[i])
            facts.cut |= 1u << i;
    }
    return message_send(channel, &message, MSG_DONTWAIT);
}

int petition_send_answer(int channel, uint32_t sandbox, const struct petition_answer *answer)
{
    struct message message = {MESSAGE_PETITION_ANSWER, sandbox,
                              .parts = {{(const char *)answer, ANSWER_SENT_SIZE}, answer->pins}};

    return message_send(channel, &message, MSG_DONTWAIT);
}

int petition_withdraw(int channel, uint32_t sandbox, uint64_t ticket)
{
    struct message message = {MESSAGE_PETITION_WITHDRAW, sandbox, (int64_t)ticket};

    return message_send(channel, &message, MSG_DONTWAIT);
}

int petition_return(int channel, uint32_t sandbox, const struct petition_answer *answer)
{
    struct message message = {MESSAGE_PETITION_RETURN, sandbox, (int64_t)answer->ticket,
                              .parts = {slice_of(answer->id)}};

    return message_send(channel, &message, MSG_DONTWAIT);
}

static bool read_duties(const struct message *message, struct petition *petition)
{
    size_t count = petition->facts.duty_count;

    if (count == 0 || count > PETITION_MAX_DUTIES ||
        !message_read_struct(message, PART_DUTIES, petition->duties,
                             count * sizeof(petition->duties[0])))
        return false;

    for (const struct petition_duty *duty = petition->duties; duty < petition->duties + count;
         duty++) {
        if (duty->count == 0 || duty->is_held > 1 || !IS_TERMINATED(duty->rule) ||
            !IS_TERMINATED(duty->approver))
            return false;
    }
    return true;
}

bool petition_from_message(const struct message *message, struct petition *petition)
{
    *petition = (struct petition){.sandbox = message->sandbox};

    if (message->type != MESSAGE_PETITION ||
        !message_read_struct(message, PART_FACTS, &petition->facts, sizeof(petition->facts)) ||
        petition->facts.ticket == 0 || !read_duties(message, petition))
        return false;

    for (size_t i = 0; i < PETITION_TEXT_COUNT; i++) {
        petition->text[i] = message->parts[PART_FIRST_TEXT + i];
        if (petition->text[i].size > petition_text_limits[i])
            return false;
    }
    return true;
}

bool petition_answer_from_message(const struct message *message, struct petition_answer *answer)
{
    answer->pins = message->parts[PART_PINS];
    return message->type == MESSAGE_PETITION_ANSWER &&
           message_read_struct(message, PART_ANSWER, answer, ANSWER_SENT_SIZE) &&
           answer->kind < ANSWER_KIND_COUNT && IS_TERMINATED(answer->id) &&
           IS_TERMINATED(answer->url) && IS_TERMINATED(answer->decided_by) &&
           IS_TERMINATED(answer->reason);
}
