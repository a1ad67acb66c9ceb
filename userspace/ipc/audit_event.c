#include "userspace/ipc/audit_event.h"

#include "userspace/base/tier.h"
#include "userspace/ipc/calls.h"

#define FACTS_PART EVENT_TEXT_COUNT
_Static_assert(FACTS_PART < MESSAGE_MAX_PARTS, "an event fits a message");
_Static_assert(EVENT_INSPECTOR *EVENT_TEXT_MAX_SIZE +
                       (EVENT_TEXT_COUNT - EVENT_INSPECTOR + 1) * EVENT_SHORT_TEXT_MAX_SIZE <=
                   MESSAGE_MAX_SIZE,
               "and its texts do");

static size_t limit_of(enum event_text text)
{
    return text < EVENT_INSPECTOR ? EVENT_TEXT_MAX_SIZE : EVENT_SHORT_TEXT_MAX_SIZE;
}

bool event_is_violation(const struct event_facts *facts)
{
    return facts->action == EVENT_DENIED && facts->reason != REASON_SEARCH_EXPANSION &&
           facts->kind != EVENT_OPERATION;
}

int audit_event_send(int channel, const struct audit_event *event, int flags)
{
    struct message message = {.type = MESSAGE_EVENT, .sandbox = event->sandbox};
    struct event_facts facts = event->facts;

    for (size_t i = 0; i < EVENT_TEXT_COUNT; i++) {
        message.parts[i] = slice_head(event->text[i], limit_of(i));
        facts.cut |= event->text[i].size > limit_of(i);
    }
    message.parts[FACTS_PART] = SLICE_OF_OBJECT(facts);

    return message_send(channel, &message, flags);
}

bool audit_event_from_message(const struct message *message, struct audit_event *event)
{
    struct event_facts *facts = &event->facts;

    if (message->type != MESSAGE_EVENT ||
        !message_read_struct(message, FACTS_PART, facts, sizeof(*facts)))
        return false;

    event->sandbox = message->sandbox;
    for (size_t i = 0; i < EVENT_TEXT_COUNT; i++) {
        if (message->parts[i].size > limit_of(i))
            return false;
        event->text[i] = message->parts[i];
    }

    return facts->kind < EVENT_KIND_COUNT && facts->action < EVENT_ACTION_COUNT &&
           facts->reason < REASON_COUNT && facts->tier < TIER_COUNT;
}
