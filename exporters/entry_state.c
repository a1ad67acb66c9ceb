#include "exporters/entry_state.h"

#include "userspace/base/clock.h"

/* No sandbox has it. */
#define UNCLAIMED_ID UINT32_MAX

void entry_save_state(struct ledger_entry *entry, uint64_t agent)
{
    const struct trail *trail = entry->trail;
    struct state_head *state = &entry->state;

    state->flags = (trail_is_over(trail) ? STATE_ENDED : 0) | (trail->id == 0 ? STATE_NODE : 0);
    state->audit_sequence = trail->sequences[LOG_KIND_AUDIT];
    state->lifecycle_sequence = trail->sequences[LOG_KIND_LIFECYCLE];
    memcpy(state->audit_hash, &trail->hashes[LOG_KIND_AUDIT], CHAIN_HASH_SIZE);
    memcpy(state->lifecycle_hash, &trail->hashes[LOG_KIND_LIFECYCLE], CHAIN_HASH_SIZE);
    state->unsigned_events = trail->unsigned_events;
    state->attach_time = trail->outlet->boot_time + trail->attach_time;

    state->agent = agent;
    state->lost_records = trail->kernel.lost_records;
    state->dropped_packets = trail->kernel.dropped_packets;
    state->earlier_dropped_packets = trail->earlier_dropped_packets;
    state->owed = 0;
    for (enum gap_cause cause = 0; cause < GAP_CAUSE_COUNT; cause++)
        state->owed = trail_add_counts(state->owed, trail->gaps[cause].count);

    state->lost = trail->summary.lost;
    state->execs = trail->summary.execs;
    state->file_writes = trail->summary.file_writes;
    state->lookups = trail->summary.lookups;
    state->requests = trail->summary.requests;
    state->credentials_lent = trail->summary.credentials_lent;
    state->denials = trail->summary.denials;
}

static void restore_counters(struct trail *trail, const struct state_head *state,
                             bool is_same_agent)
{
    trail->earlier_dropped_packets = state->earlier_dropped_packets;
    if (is_same_agent) {
        trail->kernel.lost_records = state->lost_records;
        trail->kernel.dropped_packets = state->dropped_packets;
    } else {
        trail->earlier_dropped_packets += state->dropped_packets;
    }

    trail->summary = (struct sandbox_summary){
        .events = state->audit_sequence + state->lifecycle_sequence,
        .lost = state->lost,
        .execs = state->execs,
        .file_writes = state->file_writes,
        .lookups = state->lookups,
        .requests = state->requests,
        .credentials_lent = state->credentials_lent,
        .denials = state->denials,
    };
}

void entry_restore_state(const struct ledger_entry *entry, uint64_t agent)
{
    const struct state_head *state = &entry->state;
    struct trail *trail = entry->trail;
    bool is_same_agent = state->agent == agent;

    trail->sequences[LOG_KIND_AUDIT] = state->audit_sequence;
    trail->sequences[LOG_KIND_LIFECYCLE] = state->lifecycle_sequence;
    memcpy(&trail->hashes[LOG_KIND_AUDIT], state->audit_hash, CHAIN_HASH_SIZE);
    memcpy(&trail->hashes[LOG_KIND_LIFECYCLE], state->lifecycle_hash, CHAIN_HASH_SIZE);
    trail->unsigned_events = state->unsigned_events;
    restore_counters(trail, state, is_same_agent);
    trail->may_lack_counters = true;
    if (state->flags & STATE_ENDED)
        trail->events_at_end = trail->summary.events;

    /* From before this boot it wraps round, and differences are still right. */
    if (state->attach_time < trail->outlet->boot_time + clock_now())
        trail->attach_time = state->attach_time - trail->outlet->boot_time;

    /* While there is no agent, nothing happens that the node's own record would hold. */
    if (is_same_agent || trail->id != 0 || state->owed > 0)
        trail->gaps[is_same_agent ? GAP_EXPORTER_LOST : GAP_AGENT_DOWN] =
            (struct gap){state->owed, .is_unbounded = true};
}

struct slice entry_make_identity(const struct trail *trail)
{
    AUTO_BUFFER struct buffer text = BUFFER(FRAME_MAX_TEXT_SIZE);

    buffer_append_item(&text, trail->name);
    buffer_append_item(&text, trail->policy_hash);
    buffer_append_item(&text, trail->creator);
    buffer_append_item(&text, trail->tags.size <= LEDGER_MAX_TAGS_SIZE ? trail->tags.data : "[]");

    char *copy = text.failed ? NULL : slice_copy(buffer_slice(&text));
    return (struct slice){copy, copy ? text.size : 0};
}

struct slice entry_name(const struct ledger_entry *entry)
{
    struct slice rest = entry->identity;
    struct slice name;

    slice_cut(&rest, '\0', &name);
    return name;
}

struct trail *entry_make_trail(const struct ledger_entry *entry, struct outlet *outlet)
{
    struct message call = {.sandbox = UNCLAIMED_ID};
    struct slice rest = entry->identity;
    struct trail *trail = NULL;
    struct slice tags;
    struct diag diag;

    call.parts[EXPORTER_ADD_UID] = slice_of(entry->uid);
    slice_cut(&rest, '\0', &call.parts[EXPORTER_ADD_NAME]);
    slice_cut(&rest, '\0', &call.parts[EXPORTER_ADD_POLICY_HASH]);
    slice_cut(&rest, '\0', &call.parts[EXPORTER_ADD_CREATOR]);
    slice_cut(&rest, '\0', &tags);
    if (trail_new(outlet, &call, &trail, &diag) < 0)
        return NULL;

    if (tags.size > 0) {
        buffer_truncate(&trail->tags, 0);
        buffer_append(&trail->tags, tags);
    }
    return trail;
}
