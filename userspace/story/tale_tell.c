#include <inttypes.h>

#include "userspace/base/json.h"
#include "userspace/base/member.h"
#include "userspace/story/tale.h"

#define DOCUMENT_VERSION 1
#define OUTCOME_SIZE (4 * STORY_TEXT_MAX_SIZE)

static const char *const topic_words[TOPIC_COUNT] = {
    "denials", "findings", "gaps", "credentials", "approvals",
};

void tale_note(json_t *document, const char *cause, uint64_t count, const char *what)
{
    if (count == 0)
        return;

    json_array_append_new(
        json_object_get(document, "left_out"),
        json_pack("{s:s, s:I, s:s}", "cause", cause, "count", (json_int_t)count, "message", what));
}

static enum deed_verdict verdict_of(struct slice state)
{
    if (slice_equal(state, SLICE("pending")))
        return DEED_HELD;
    if (slice_equal(state, SLICE("approved")))
        return DEED_ALLOWED;
    return slice_equal(state, SLICE("denied")) ? DEED_DENIED : DEED_FAILED;
}

static void list_approval(struct tale *tale, const json_t *approval)
{
    AUTO_BUFFER struct buffer outcome = BUFFER(OUTCOME_SIZE);
    struct slice state = member_text(approval, "state");
    struct deed deed = {DEED_APPROVAL, verdict_of(state), member_count(approval, "time")};

    buffer_append(&outcome,
                  slice_of(json_get_text(approval, "kind")[0] ? json_get_text(approval, "kind")
                                                              : "approval"));
    if (json_object_get(approval, "decided_by"))
        buffer_format(&outcome, " decided by %s", json_get_text(approval, "decided_by"));
    if (json_object_get(approval, "reason"))
        buffer_format(&outcome, ": %s", json_get_text(approval, "reason"));

    deed.text[DEED_VERB] = state;
    deed.text[DEED_SUBJECT] = member_text(approval, "subject");
    deed.text[DEED_OUTCOME] = buffer_slice(&outcome);
    deed.text[DEED_BY] = member_text(approval, "by");
    tale_list(tale, TOPIC_APPROVALS, &deed);
}

static json_t *tell_summary(struct tale *tale)
{
    json_t *summary = json_object();
    const char *id;
    json_t *approval;

    json_object_foreach(tale->approvals, id, approval)
        list_approval(tale, approval);

    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
        json_auto_t *lines = json_array();

        chronicle_tell(&tale->topics[topic].chronicle, lines);
        json_object_set_new(summary, topic_words[topic], story_sort_by_time(lines));
    }
    return summary;
}

static json_t *tell_counts(const struct tale *tale)
{
    const struct tale_counts *counts = &tale->counts;
    const struct {
        const char *name;
        uint64_t value;
    } rows[] = {
        {"events", counts->events},
        {"execs", counts->execs},
        {"file_changes", counts->kinds[DEED_FILE]},
        {"lookups", counts->kinds[DEED_LOOKUP]},
        {"connections", counts->kinds[DEED_CONNECTION]},
        {"requests", counts->kinds[DEED_REQUEST]},
        {"operations", counts->kinds[DEED_OPERATION]},
        {"denials", counts->denials},
        {"findings", counts->kinds[DEED_FINDING]},
        {"gaps", counts->kinds[DEED_GAP]},
        {"credentials", counts->kinds[DEED_CREDENTIAL]},
        {"approvals", json_object_size(tale->approvals)},
        {"checkpoints", counts->checkpoints},
    };
    json_t *object = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        json_object_set_new(object, rows[i].name, json_integer((json_int_t)rows[i].value));
    return object;
}

static void tell_what_is_left_out(const struct tale *tale, json_t *document)
{
    static const char *const unlisted[TOPIC_COUNT] = {
        "denials for which the summary had no room",
        "findings for which the summary had no room",
        "gaps for which the summary had no room",
        "uses of credentials for which the summary had no room",
        "events of approvals for which the summary had no room",
    };

    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++)
        tale_note(document, topic_words[topic], tale->topics[topic].unlisted, unlisted[topic]);
    tale_note(document, "missing", sequences_count_missing(&tale->sequences),
              "events that were recorded, and that this copy of the record lacks");
    tale_note(document, "tree_full", tale->counts.unplaced,
              "events for which the tree had no room; the summary still counts them");
    tale_note(document, "too_deep", tale->cast.too_deep,
              "processes that lie too deep to be shown under their own parents");
    tale_note(document, "idle_forks", tale->cast.idle_forks,
              "forks that ran no program and did nothing that is recorded");
    tale_note(document, "duplicates", tale->counts.duplicates, "repeats of events");
}

json_t *tale_tell(struct tale *tale)
{
    cast_fold(&tale->cast);

    json_t *document =
        json_pack("{s:i, s:s, s:s, s:b, s:I, s:I, s:o, s:o, s:o, s:o, s:[]}", "version",
                  DOCUMENT_VERSION, "id", "", "name", "", "has_ended", false, "time",
                  (json_int_t)tale->timeline.first, "until", (json_int_t)tale->timeline.last,
                  "counts", tell_counts(tale), "summary", tell_summary(tale), "timeline",
                  timeline_tell(&tale->timeline), "steps", cast_tell(&tale->cast.top), "left_out");

    json_object_update(document, tale->sandbox);
    tell_what_is_left_out(tale, document);
    return document;
}
