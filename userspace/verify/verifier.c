#include "userspace/verify/verifier.h"

#include <stdio.h>
#include <string.h>

#include "exporters/trail.h"
#include "userspace/base/json.h"

/* One event, and where it belongs. */
struct visit {
    struct verifier *verifier;
    const struct line_claim *claim;
    struct place place;
    struct audited_record *record;
    struct audited_log *log;
};

int verifier_new(const struct verifier_options *options, struct verifier **out, struct diag *diag)
{
    AUTO(verifier) struct verifier *verifier = calloc(1, sizeof(*verifier));
    if (verifier)
        verifier->chainer = chainer_new(SLICE(""));
    if (!verifier || !verifier->chainer)
        return diag_error(diag, -ENOMEM, "cannot start to verify");

    verifier->options = *options;
    int err = fingerprints_open(&verifier->fingerprints, diag);
    if (err == 0)
        *out = MOVE(verifier);
    return err;
}

void verifier_free(struct verifier *verifier)
{
    struct audited_record *record = verifier->records;

    HASH_CLEAR(hh, verifier->records);
    for (struct audited_record *next; record; record = next) {
        next = record->hh.next;
        free(record->id);
        free(record->name);
        free(record);
    }

    if (verifier->fingerprints)
        fingerprints_free(verifier->fingerprints);
    if (verifier->chainer)
        chainer_free(verifier->chainer);
    signers_clear(&verifier->signers);
    problems_clear(&verifier->problems);
    free(verifier);
}

static int find_record(struct verifier *verifier, struct slice id, struct audited_record **out,
                       struct diag *diag)
{
    unsigned count = HASH_COUNT(verifier->records);

    HASH_FIND(hh, verifier->records, id.data, id.size, *out);
    if (*out)
        return 0;
    if (count == VERIFIER_MAX_RECORDS)
        return diag_fail(diag, -E2BIG, "the input has more than %d records; verify it in parts",
                         VERIFIER_MAX_RECORDS);

    AUTO_FREE char *copy = slice_copy(id);
    struct audited_record *record = copy ? calloc(1, sizeof(*record)) : NULL;
    if (!record)
        return diag_error(diag, -ENOMEM, "cannot keep track of the records");

    record->id = MOVE(copy);
    for (size_t log = 0; log < VERIFIER_LOG_COUNT; log++)
        record->logs[log].page.log = (uint64_t)count * VERIFIER_LOG_COUNT + log;
    HASH_ADD_KEYPTR(hh, verifier->records, record->id, id.size, record);
    *out = record;
    return 0;
}

static void blame_range(const struct visit *visit, enum problem_cause cause, struct place place,
                        uint64_t first, uint64_t last)
{
    problems_add(
        &visit->verifier->problems,
        (struct problem){cause, place, visit->record, visit->claim->log, first, last - first + 1});
}

static void blame(const struct visit *visit, enum problem_cause cause)
{
    blame_range(visit, cause, visit->place, visit->claim->sequence, visit->claim->sequence);
}

/* Only the node's events can be about no sandbox, and its checkpoints always are. */
static void learn_name(struct audited_record *record, const struct line_claim *claim)
{
    if (record->name && !claim->link.is_signed)
        return;

    if (claim->link.is_signed && !record->is_name_signed) {
        free(MOVE(record->name));
        record->is_node = false;
        record->is_name_signed = true;
    }

    struct slice name = line_claim_sandbox(claim);
    record->is_node |= (name.size == 0 && claim->state != CLAIM_EDITED) ||
                       slice_equal(claim->code, SLICE("api.call"));
    if (!record->name)
        record->name = slice_copy(name);
}

static void note_gap(const struct visit *visit, const json_t *event)
{
    struct verifier *verifier = visit->verifier;
    const json_t *unmapped = json_object_get(event, "unmapped");
    struct declared_gap added = {visit->record, .place = visit->place};
    struct declared_gap *gap = verifier->gaps;

    verifier->totals.gaps++;
    snprintf(added.cause, sizeof(added.cause), "%s", json_get_text(unmapped, "cause"));
    while (gap < verifier->gaps + verifier->gap_count &&
           (gap->record != added.record || strcmp(gap->cause, added.cause) != 0))
        gap++;
    if (gap == verifier->gaps + VERIFIER_MAX_GAPS)
        return;
    if (gap == verifier->gaps + verifier->gap_count)
        verifier->gaps[verifier->gap_count++] = added;

    gap->lost = trail_add_counts(gap->lost, json_get_count(unmapped, "lost"));
    gap->is_size_unknown |= json_get_flag(unmapped, "size_unknown");
}

/* Nobody signs these, so one excuses nothing, and must be nothing more than it seems. */
static void take_delivery_gap(const struct visit *visit)
{
    struct verifier *verifier = visit->verifier;
    json_auto_t *event = NULL;

    line_claim_parse(visit->claim, &event);
    const json_t *metadata = json_object_get(event, "metadata");
    if (strcmp(json_get_text(metadata, "event_code"), "finding.gap") != 0 ||
        strcmp(json_get_text(metadata, "log_name"), log_names[LOG_KIND_DELIVERY]) != 0) {
        problems_add_torn(&verifier->problems, visit->place, visit->claim->line);
        return;
    }

    note_gap(visit, event);
    verifier->totals.delivery_gaps++;
    if (!verifier->options.allow_late_start)
        problems_add(&verifier->problems,
                     (struct problem){PROBLEM_UNDELIVERED, visit->place, visit->record});
}

static void check_line(const struct visit *visit)
{
    const struct audited_log *log = visit->log;
    struct verifier *verifier = visit->verifier;

    switch (visit->claim->state) {
    case CLAIM_INTACT:
        visit->record->has_chain = true;
        break;
    case CLAIM_EDITED:
        blame(visit, PROBLEM_WRONG_HASH);
        break;
    case CLAIM_UNKNOWN_VERSION:
        blame(visit, PROBLEM_UNKNOWN_VERSION);
        break;
    case CLAIM_UNCHAINED:
        verifier->totals.unchained_events++;
        if (log->first > 0 && log->state != CLAIM_UNCHAINED)
            blame(visit, PROBLEM_STRIPPED);
        else if (!verifier->options.allow_unchained)
            blame(visit, PROBLEM_UNCHAINED);
        else if (log->first == 0)
            visit->log->unchained_start = visit->place;
    }
}

/* The event has the next number. Before the first, the log's hash is zero. */
static void check_link(const struct visit *visit)
{
    const struct audited_log *log = visit->log;
    const struct line_claim *claim = visit->claim;

    if (claim->state != CLAIM_INTACT || log->state > CLAIM_UNCHAINED ||
        chain_hash_equal(&claim->link.previous, &log->hash))
        return;

    if (log->last == 0)
        blame(visit, PROBLEM_WRONG_START);
    else if (log->state == CLAIM_UNCHAINED)
        blame_range(visit, PROBLEM_STRIPPED, log->place, log->last, log->last);
    else
        blame_range(visit, PROBLEM_BROKEN_LINK, log->place, log->last, claim->sequence);
}

static void check_order(const struct visit *visit)
{
    struct audited_log *log = visit->log;
    uint64_t sequence = visit->claim->sequence;

    if (sequence == log->last + 1) {
        check_link(visit);
        return;
    }

    log->covered = sequence - 1;
    if (log->last == 0 && visit->verifier->options.allow_late_start)
        visit->verifier->totals.late_logs++;
    else
        blame_range(visit, log->last == 0 ? PROBLEM_LATE_START : PROBLEM_SKIPPED, visit->place,
                    log->last + 1, sequence - 1);
}

static void raise_promise(struct promise *promise, uint64_t sequence, struct place place)
{
    if (sequence > promise->sequence)
        *promise = (struct promise){sequence, place};
}

static int take_promises(const struct visit *visit, struct diag *diag)
{
    const struct chain_link *link = &visit->claim->link;
    bool is_audit = visit->claim->log == LOG_KIND_AUDIT;
    struct audited_log *other =
        &visit->record->logs[is_audit ? LOG_KIND_LIFECYCLE : LOG_KIND_AUDIT];
    struct audited_record *opened = NULL;

    if (!is_audit && visit->claim->sequence == 1 && link->other_sequence == 0)
        visit->record->began_with_chain = true;

    /* The audit log ends first, and the lifecycle log's end is written straight after. */
    raise_promise(&other->reaches, link->other_sequence + (is_audit && link->closes), visit->place);
    if (!is_audit && link->closes)
        raise_promise(&other->is_signed_to, link->other_sequence, visit->place);
    if (link->opens.size == 0)
        return 0;

    int err = find_record(visit->verifier, link->opens, &opened, diag);
    if (err == 0)
        opened->opening = visit->place;
    return err;
}

/* It answers for the events from `first` on. */
static int take_signature(const struct visit *visit, uint64_t first, struct diag *diag)
{
    const struct line_claim *claim = visit->claim;

    if (!chain_signature_is_right(&claim->link)) {
        blame_range(visit, PROBLEM_WRONG_SIGNATURE, visit->place, first, claim->sequence);
        return 0;
    }

    visit->verifier->totals.signatures++;
    if (signers_note(&visit->verifier->signers, &claim->link.key) < 0)
        blame(visit, PROBLEM_UNTRUSTED);
    return take_promises(visit, diag);
}

static int check_signature(const struct visit *visit, struct diag *diag)
{
    const struct line_claim *claim = visit->claim;
    struct audited_log *log = visit->log;
    uint64_t first = log->covered + 1;

    if (claim->state == CLAIM_INTACT && !claim->link.is_signed) {
        if (claim->log == LOG_KIND_LIFECYCLE ||
            slice_equal(claim->code, SLICE("audit.checkpoint")) ||
            claim->sequence - log->covered >= CHAIN_SIGNING_PERIOD)
            blame(visit, PROBLEM_UNSIGNED);
        return 0;
    }

    log->covered = claim->sequence;
    return claim->state == CLAIM_INTACT ? take_signature(visit, first, diag) : 0;
}

static int take_next(const struct visit *visit, struct diag *diag)
{
    const struct line_claim *claim = visit->claim;
    struct audited_log *log = visit->log;

    check_order(visit);
    int err = check_signature(visit, diag);

    log->first = log->first ?: claim->sequence;
    log->last = claim->sequence;
    log->place = visit->place;
    log->state = claim->state;
    log->hash = claim->link.hash;
    log->closes = claim->link.closes;
    return err;
}

/* Where retention took a log's start, a redelivery may reach back before its first event. */
static int take_early(const struct visit *visit, struct diag *diag)
{
    const struct line_claim *claim = visit->claim;
    struct audited_log *log = visit->log;

    if (!log->is_early) {
        log->is_early = true;
        log->early_sequence = claim->sequence;
        log->early_place = visit->place;
    } else if (!chain_hash_equal(&claim->link.previous, &log->early_hash)) {
        blame(visit, PROBLEM_REORDERED);
    }
    log->early_hash = claim->link.hash;
    visit->verifier->totals.duplicates++;
    return claim->link.is_signed ? take_signature(visit, claim->sequence, diag) : 0;
}

static void take_duplicate(const struct visit *visit)
{
    struct audited_log *log = visit->log;

    if (chain_hash_equal(&visit->claim->link.previous, &log->early_hash))
        log->is_early = false;
    visit->verifier->totals.duplicates++;
}

static int take_first_copy(const struct visit *visit, struct diag *diag)
{
    const struct line_claim *claim = visit->claim;
    json_auto_t *event = NULL;

    visit->verifier->totals.events++;
    check_line(visit);
    if (slice_equal(claim->code, SLICE("finding.gap")) && line_claim_parse(claim, &event))
        note_gap(visit, event);
    if (claim->sequence > visit->log->last)
        return take_next(visit, diag);

    problems_find_late(&visit->verifier->problems, visit->record, claim->log, claim->sequence);
    blame(visit, PROBLEM_REORDERED);
    return 0;
}

int verifier_take(struct verifier *verifier, const struct line_claim *claim, struct place place,
                  struct diag *diag)
{
    struct visit visit = {verifier, claim, place};
    uint64_t fingerprint = line_claim_fingerprint(claim);
    uint64_t earlier = 0;

    int err = find_record(verifier, claim->record, &visit.record, diag);
    if (err < 0)
        return err;

    learn_name(visit.record, claim);
    if (claim->log == LOG_KIND_DELIVERY) {
        take_delivery_gap(&visit);
        return 0;
    }

    visit.log = &visit.record->logs[claim->log];
    if (claim->state == CLAIM_INTACT)
        problems_mend(&verifier->problems, claim->line);
    if (claim->state == CLAIM_INTACT && claim->sequence < visit.log->first &&
        verifier->options.allow_late_start)
        return take_early(&visit, diag);

    err = fingerprints_note(verifier->fingerprints, &visit.log->page, claim->sequence, fingerprint,
                            &earlier, diag);
    if (err < 0 || earlier == 0)
        return err ?: take_first_copy(&visit, diag);

    if (earlier == fingerprint)
        take_duplicate(&visit);
    else
        blame(&visit, claim->state == CLAIM_EDITED ? PROBLEM_WRONG_HASH : PROBLEM_DIFFERENT_COPY);
    return 0;
}
