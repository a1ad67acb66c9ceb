/* Telling the record, the webhooks and a waiting `run` of what happens at the desk. */
#include <poll.h>
#include <sys/socket.h>

#include "userspace/approvals/desk_state.h"
#include "userspace/approvals/exhibit.h"
#include "userspace/base/json.h"
#include "userspace/base/text.h"

/* A Unix socket is writable while three quarters of its room are free. */
bool desk_can_record(const struct desk *desk)
{
    struct pollfd writable = {desk->node->minutes.ours, POLLOUT};

    return poll(&writable, 1, 0) == 1;
}

static json_t *describe_grant(const struct grant *grant)
{
    if (grant->state == GRANT_NONE)
        return NULL;

    return json_pack("{s:s, s:I, s:o*, s:I}", "state", grant_state_words[grant->state], "expires",
                     (json_int_t)grant->expires, "count",
                     grant->count ? json_integer((json_int_t)grant->count) : NULL, "uses",
                     (json_int_t)grant->uses);
}

static json_t *gather_details(const struct desk *desk, const struct approval *approval)
{
    const struct standing *standing = &approval->standing;
    struct approval_url url = desk_url(desk, approval);

    return json_pack("{s:{s:s, s:s, s:s, s:s*, s:I, s:s*, s:s*}, s:o*, s:s}", "approval", "id",
                     approval->id, "kind", approval->is_review ? "review" : "approval", "state",
                     approval_state_words[standing->state], "url", unless_empty(url.text),
                     "expires", (json_int_t)standing->expires, "decided_by", standing->decided_by,
                     "by_grant", unless_empty(standing->by_grant), "grant",
                     describe_grant(&standing->grant), "sandbox_uid", approval->docket->uid);
}

/* A run that has no room to hear of it still finds it in the list. */
static void tell_run(const struct desk *desk, const struct sandbox *sandbox,
                     const struct message *message)
{
    if (desk->setup.listener) {
        desk->setup.listener(desk->setup.context, message);
    } else if (sandbox && sandbox->outlet_count > 0) {
        int ignored =
            message_send(sandbox->outlets[EXPORTER_ADD_FD_NOTICES], message, MSG_DONTWAIT);
        (void)ignored;
    }
}

void desk_minute(struct desk *desk, const struct approval *approval, const struct minute *minute)
{
    AUTO_FREE char *details = json_text_new(gather_details(desk, approval));
    const struct docket *docket = approval->docket;
    struct message message = {
        .type = MESSAGE_MINUTE,
        .sandbox = docket->sandbox ? docket->sandbox->id : 0,
        .number = minute->kind,
        .parts[MINUTE_PART_ID] = slice_of(approval->id),
        .parts[MINUTE_PART_SANDBOX] = slice_of(docket->name),
        .parts[MINUTE_PART_SUMMARY] = slice_of(approval->summary),
        .parts[MINUTE_PART_RULE] = slice_of(approval->duties[0].rule),
        .parts[MINUTE_PART_POLICY] = slice_of(approval->policy_hash),
        .parts[MINUTE_PART_PERSON] = slice_of(minute->person),
        .parts[MINUTE_PART_REASON] = slice_of(minute->reason),
        .parts[MINUTE_PART_PROCESS] =
            minute->process ? SLICE_OF_OBJECT(*minute->process) : SLICE(""),
        .parts[MINUTE_PART_DETAILS] = slice_of(details),
    };

    if (message_send(desk->node->minutes.ours, &message, MSG_DONTWAIT) < 0)
        say("an event is missing from the record: %s of %s", minute_codes[minute->kind],
            approval->id);
    tell_run(desk, docket->sandbox, &message);

    if (herald_wants(&desk->herald, minute->kind)) {
        json_auto_t *shown = desk_describe(desk, approval);

        herald_announce(&desk->herald, &(struct tidings){minute->kind, approval->id, minute->person,
                                                         minute->reason, shown});
    }
}

void desk_note_lost_post(void *context, const char *approval_id, const char *why)
{
    struct desk *desk = context;
    const struct approval *approval = NULL;

    /* Not by desk_find(), which might change it in the middle of a change. */
    HASH_FIND(hh, desk->approvals, approval_id, APPROVAL_ID_SIZE, approval);
    if (approval)
        desk_minute(desk, approval, &(struct minute){MINUTE_WEBHOOK_LOST, .reason = why});
}

void desk_take_from_exporter(struct desk *desk, const struct message *message)
{
    struct approval *approval =
        message->type == MESSAGE_ANCESTRY ? desk_find(desk, message->parts[ANCESTRY_ID]) : NULL;
    AUTO_FREE char *processes = approval ? json_text_new(exhibit_ancestry(message)) : NULL;

    if (processes)
        desk_set_processes(desk, approval, slice_of(processes));
}
