/* What shows only once all has been read: logs that stop too soon, and records that never came. */
#include "userspace/verify/verifier.h"

static void blame(struct verifier *verifier, enum problem_cause cause, struct place place,
                  const struct audited_record *record, enum log_kind log, uint64_t first,
                  uint64_t last)
{
    problems_add(&verifier->problems,
                 (struct problem){cause, place, record, log, first, last - first + 1});
}

/* True if the log is one that must have an end. */
static bool conclude_absent_log(struct verifier *verifier, const struct audited_record *record,
                                enum log_kind kind)
{
    const struct promise *reaches = &record->logs[kind].reaches;
    uint64_t least = reaches->sequence ?: kind == LOG_KIND_LIFECYCLE;

    if (verifier->options.may_be_absent[kind])
        return false;
    if (least == 0)
        return true;

    if (verifier->options.allow_late_start)
        verifier->totals.late_logs++;
    else
        blame(verifier, PROBLEM_ABSENT_LOG, reaches->place, record, kind, 1, least);
    return false;
}

/* Likewise. */
static bool conclude_log(struct verifier *verifier, const struct audited_record *record,
                         enum log_kind kind)
{
    const struct audited_log *log = &record->logs[kind];

    if (log->last == 0)
        return conclude_absent_log(verifier, record, kind);

    /* A keyweir that had no chains named no record, either. */
    if (log->unchained_start.line > 0 && (record->began_with_chain || record->opening.line > 0))
        blame(verifier, PROBLEM_STRIPPED, log->unchained_start, record, kind, log->first,
              log->first);

    /* Nothing answers for what came from before the first event but a signature after it. */
    if (log->is_early || (log->early_sequence > 0 && log->covered < log->first))
        blame(verifier, PROBLEM_REORDERED, log->early_place, record, kind, log->early_sequence,
              log->early_sequence);

    if (log->last < log->reaches.sequence)
        blame(verifier, PROBLEM_CLAIMED, log->reaches.place, record, kind, log->last + 1,
              log->reaches.sequence);
    else if (log->covered < log->is_signed_to.sequence)
        blame(verifier, PROBLEM_UNSIGNED, log->place, record, kind, log->is_signed_to.sequence,
              log->is_signed_to.sequence);

    verifier->totals.unsigned_events += log->last - log->covered;
    return true;
}

static void conclude_absent_record(struct verifier *verifier, const struct audited_record *record)
{
    if (record->opening.line == 0)
        return;

    if (verifier->options.allow_late_start)
        verifier->totals.absent_records++;
    else
        problems_add(&verifier->problems,
                     (struct problem){PROBLEM_ABSENT_RECORD, record->opening, record});
}

static void conclude_record(struct verifier *verifier, struct audited_record *record)
{
    bool is_detached = !record->is_node && record->logs[LOG_KIND_LIFECYCLE].closes;
    bool is_unended = false;
    enum log_kind unended = LOG_KIND_AUDIT;

    verifier->totals.records++;
    verifier->totals.nodes += record->is_node;
    verifier->totals.unnamed_records += !record->is_node && record->opening.line == 0;

    /* Such a record has nothing that says where it ends. The node names none of them. */
    if (!record->has_chain && record->opening.line == 0)
        return;

    for (enum log_kind kind = 0; kind < VERIFIER_LOG_COUNT; kind++) {
        if (conclude_log(verifier, record, kind) && !record->logs[kind].closes) {
            is_unended = true;
            unended = kind;
        }
    }

    record->is_open = is_unended && !is_detached;
    verifier->totals.open += record->is_open;
    if (is_unended && (is_detached || !record->has_chain || !verifier->options.allow_open))
        blame(verifier, is_detached ? PROBLEM_CUT_END : PROBLEM_UNENDED, (struct place){0}, record,
              unended, record->logs[unended].last + 1, record->logs[unended].last + 1);
}

bool verifier_conclude(struct verifier *verifier)
{
    struct problems *problems = &verifier->problems;

    /* This makes room for the problems to come. */
    problems_settle(problems);

    for (struct audited_record *record = verifier->records; record; record = record->hh.next) {
        if (record->logs[LOG_KIND_AUDIT].last > 0 || record->logs[LOG_KIND_LIFECYCLE].last > 0)
            conclude_record(verifier, record);
        else
            conclude_absent_record(verifier, record);
    }

    if (verifier->totals.events == 0)
        problems_add(problems, (struct problem){PROBLEM_EMPTY});
    else if (verifier->totals.signatures == 0 && problems->count == 0)
        problems_add(problems, (struct problem){PROBLEM_NO_SIGNATURE});

    problems_settle(problems);
    return problems->count == 0 && problems->unlisted == 0;
}
