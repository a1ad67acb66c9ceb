/* What the node itself puts on the record. */
#include "userspace/agent/node.h"
#include "userspace/base/text.h"
#include "userspace/ipc/tally.h"

/* A standalone run learns of a dead exporter from its channel, and ends. */
static void deliver(struct node *node, const struct message *call)
{
    struct diag diag;

    if (node_call_exporter(node, call, &diag) < 0 && node->uid)
        say("an event is missing from the record: %s", diag.text);
}

void node_note(struct node *node, const struct sandbox *sandbox, const struct note *note)
{
    AUTO_FREE char *details = note->details ? json_dumps(note->details, JSON_COMPACT) : NULL;
    struct message call = {
        .type = MESSAGE_EXPORTER_NOTE,
        .sandbox = sandbox ? sandbox->id : 0,
        .number = note->kind,
        .parts[EXPORTER_NOTE_ACTOR] = slice_of(note->actor),
        .parts[EXPORTER_NOTE_DETAILS] = slice_of(details),
        .parts[EXPORTER_NOTE_PROBLEM] = slice_of(note->problem),
        .parts[EXPORTER_NOTE_SANDBOX] = slice_head(slice_of(note->about), DIAG_SIZE),
        .parts[EXPORTER_NOTE_POLICY_HASH] =
            slice_of(sandbox ? sandbox->policy->hash : note->policy_hash),
    };

    tally->agent.displacements += note->kind == NOTE_DISPLACED;
    deliver(node, &call);
}

void node_note_waivers(struct node *node, const struct sandbox *sandbox)
{
    const char *key;
    json_t *shortfall;

    json_object_foreach(sandbox->waivers, key, shortfall) {
        struct message call = {
            .type = MESSAGE_EXPORTER_WAIVER,
            .sandbox = sandbox->id,
            .parts[EXPORTER_LIMIT_KEY] = slice_of(key),
            .parts[EXPORTER_LIMIT_DETAIL] = slice_of(json_string_value(shortfall)),
        };

        tally->agent.waivers++;
        deliver(node, &call);
    }
}

void node_note_limit(struct node *node, const struct sandbox *sandbox, enum limit limit,
                     uint64_t time, const char *consequence)
{
    struct quantity_text amount = limit_format(limit, sandbox->policy->limits.amounts[limit]);
    struct message call = {
        .type = MESSAGE_EXPORTER_LIMIT,
        .sandbox = sandbox->id,
        .number = (int64_t)time,
        .parts[EXPORTER_LIMIT_KEY] = slice_of(limit_keys[limit]),
        .parts[EXPORTER_LIMIT_DETAIL] = slice_of(consequence),
        .parts[EXPORTER_LIMIT_AMOUNT] = slice_of(amount.text),
    };

    deliver(node, &call);
}
