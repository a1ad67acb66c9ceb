#include "userspace/verify/report.h"

#include <inttypes.h>

#include "userspace/base/hex.h"
#include "userspace/base/json.h"
#include "userspace/base/text.h"

#define SHOWN_PROBLEMS 20
#define SHOWN_SIGNERS 10
#define LISTED_OPEN_RECORDS 1000
#define SENTENCE_SIZE (64 * 1024)

#define COUNTED(count) (uint64_t)(count), (count) == 1 ? "" : "s"

static void put_place(const struct verifier_report *report, struct place place, struct buffer *out)
{
    if (report->file_count > 1)
        buffer_format(out, "%s, ", report->files[place.file]);
    buffer_format(out, "line %" PRIu64, place.line);
}

static void put_record(const struct audited_record *record, struct buffer *out)
{
    if (record->is_node || !record->name)
        buffer_format(out, "%s %s", record->is_node ? "node" : "sandbox", record->id);
    else
        buffer_format(out, "sandbox %s (%s)", record->name, record->id);
}

static void put_problem(const struct verifier_report *report, const struct problem *problem,
                        struct buffer *out)
{
    buffer_format(out, "%s: ", problem_kind(problem->cause));
    if (problem->place.line > 0) {
        put_place(report, problem->place, out);
        buffer_append(out, SLICE(": "));
    }

    if (problem->record)
        put_record(problem->record, out);
    if (problem->sequence > 0)
        buffer_format(out, ", %s event%s %" PRIu64, log_names[problem->log],
                      problem->count > 1 ? "s" : "", problem->sequence);
    if (problem->count > 1)
        buffer_format(out, " to %" PRIu64, problem->sequence + problem->count - 1);
    buffer_format(out, "%s%s", problem->record ? ": " : "", problem_sentence(problem->cause));
}

/* Escapes the sentence, and empties it. */
static void end_line(struct buffer *out, struct buffer *sentence)
{
    text_escape(out, buffer_slice(sentence));
    buffer_append_byte(out, '\n');
    buffer_truncate(sentence, 0);
}

static void put_problems(const struct verifier_report *report, struct buffer *out)
{
    AUTO_BUFFER struct buffer sentence = BUFFER(SENTENCE_SIZE);
    const struct problems *problems = &report->verifier->problems;
    size_t shown = problems->count < SHOWN_PROBLEMS ? problems->count : SHOWN_PROBLEMS;
    uint64_t more = problems->count - shown + problems->unlisted;

    for (size_t i = 0; i < shown; i++) {
        put_problem(report, &problems->items[i], &sentence);
        end_line(out, &sentence);
    }
    if (more > 0)
        buffer_format(out, "and %" PRIu64 " more problem%s\n", COUNTED(more));
}

static void put_gaps(const struct verifier_report *report, struct buffer *out)
{
    AUTO_BUFFER struct buffer sentence = BUFFER(SENTENCE_SIZE);

    for (size_t i = 0; i < report->verifier->gap_count; i++) {
        const struct declared_gap *gap = &report->verifier->gaps[i];

        buffer_append(&sentence, SLICE("gap: "));
        put_place(report, gap->place, &sentence);
        buffer_append(&sentence, SLICE(": "));
        put_record(gap->record, &sentence);
        if (gap->lost == 0)
            buffer_append(&sentence, SLICE(" declares an unknown number of events"));
        else
            buffer_format(&sentence, " declares %s%" PRIu64 " event%s",
                          gap->is_size_unknown ? "at least " : "", COUNTED(gap->lost));
        buffer_format(&sentence, " lost (%s)", gap->cause);
        end_line(out, &sentence);
    }
}

static void put_unproved(const struct verifier *verifier, struct buffer *out)
{
    const struct verifier_totals *totals = &verifier->totals;
    const struct {
        uint64_t count;
        const char *noun;
        const char *rest;
    } limits[] = {
        {totals->open, "record", "without an end, where a cut tail would not show"},
        {totals->unsigned_events, "event",
         "after the last signature, which anyone could have made"},
        {totals->torn_lines, "unfinished last line", "left unread"},
        {totals->late_logs, "log", "without a start, where a cut head would not show"},
        {totals->absent_records, "record", "named by the node, and not in the input"},
        {totals->unchained_events, "event", "outside any chain"},
        {totals->delivery_gaps, "gap", "in the delivery, which anyone could have declared"},
        {totals->nodes > 0 ? totals->unnamed_records : 0, "record",
         "that no node's record names, so another could be missing whole"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        if (limits[i].count > 0)
            buffer_format(out, "not covered: %" PRIu64 " %s%s %s\n", limits[i].count,
                          limits[i].noun, limits[i].count == 1 ? "" : "s", limits[i].rest);
    }
    for (enum log_kind log = 0; log < VERIFIER_LOG_COUNT; log++) {
        if (verifier->options.may_be_absent[log])
            buffer_format(out, "not covered: the %s logs\n", log_names[log]);
    }
    if (totals->nodes == 0 && totals->records > 1)
        buffer_append(out, SLICE("not covered: a sandbox that is missing whole, for the input has "
                                 "no node's record\n"));
}

static void put_signers(const struct signers *signers, struct buffer *out)
{
    AUTO_BUFFER struct buffer sentence = BUFFER(SENTENCE_SIZE);
    uint64_t count = 0;

    for (const struct signer *signer = signers->table; signer; signer = signer->hh.next) {
        if (signer->signatures == 0 || ++count > SHOWN_SIGNERS)
            continue;

        buffer_append(&sentence, SLICE("signed by "));
        hex_append(&sentence, signer->key.bytes, CHAIN_KEY_SIZE);
        if (signer->file)
            buffer_format(&sentence, " (%s)", signer->file);
        end_line(out, &sentence);
    }
    if (count > SHOWN_SIGNERS)
        buffer_format(out, "and by %" PRIu64 " more key%s\n", COUNTED(count - SHOWN_SIGNERS));
}

void verifier_report_text(const struct verifier_report *report, struct buffer *out)
{
    const struct verifier *verifier = report->verifier;
    const struct verifier_totals *totals = &verifier->totals;

    put_problems(report, out);
    put_gaps(report, out);
    if (report->is_valid)
        put_unproved(verifier, out);
    put_signers(&verifier->signers, out);
    if (!verifier->signers.are_checked)
        buffer_append(out, SLICE("the signer was not checked: anyone could have made these "
                                 "signatures; give the node's key with --key\n"));

    buffer_format(out, "%s: %" PRIu64 " event%s in %" PRIu64 " record%s",
                  report->is_valid ? "ok" : "FAILED", COUNTED(totals->events),
                  COUNTED(totals->records));
    if (totals->duplicates > 0)
        buffer_format(out, ", %" PRIu64 " duplicate%s", COUNTED(totals->duplicates));
    if (totals->gaps > 0)
        buffer_format(out, ", %" PRIu64 " declared gap%s", COUNTED(totals->gaps));
    buffer_append_byte(out, '\n');
}

static json_t *count_or_null(uint64_t count)
{
    return count > 0 ? json_integer((json_int_t)count) : NULL;
}

/* Where something is, and whose it is. What is not known is left out. */
static json_t *describe(const struct verifier_report *report, struct place place,
                        const struct audited_record *record)
{
    bool has_name = record && record->name && !record->is_node;

    return json_pack("{s:o*, s:o*, s:o*, s:o*}", "file",
                     place.line > 0 ? json_shown(report->files[place.file]) : NULL, "line",
                     count_or_null(place.line), "id", record ? json_shown(record->id) : NULL,
                     "sandbox", has_name ? json_shown(record->name) : NULL);
}

/* Takes both. */
static void append_merged(json_t *list, json_t *first, json_t *second)
{
    json_object_update_new(first, second);
    json_array_append_new(list, first);
}

static json_t *list_problems(const struct verifier_report *report)
{
    const struct problems *problems = &report->verifier->problems;
    json_t *list = json_array();

    for (size_t i = 0; i < problems->count; i++) {
        const struct problem *problem = &problems->items[i];

        append_merged(
            list, describe(report, problem->place, problem->record),
            json_pack("{s:s, s:s*, s:o*, s:o*, s:s}", "kind", problem_kind(problem->cause), "log",
                      problem->sequence > 0 ? log_names[problem->log] : NULL, "sequence",
                      count_or_null(problem->sequence), "count", count_or_null(problem->count),
                      "message", problem_sentence(problem->cause)));
    }
    return list;
}

static json_t *list_gaps(const struct verifier_report *report)
{
    json_t *list = json_array();

    for (size_t i = 0; i < report->verifier->gap_count; i++) {
        const struct declared_gap *gap = &report->verifier->gaps[i];

        append_merged(list, describe(report, gap->place, gap->record),
                      json_pack("{s:o, s:I, s:b}", "cause", json_shown(gap->cause), "lost",
                                (json_int_t)gap->lost, "size_unknown", gap->is_size_unknown));
    }
    return list;
}

static json_t *list_open(const struct verifier_report *report)
{
    json_t *list = json_array();

    for (const struct audited_record *record = report->verifier->records;
         record && json_array_size(list) < LISTED_OPEN_RECORDS; record = record->hh.next) {
        if (record->is_open)
            json_array_append_new(list, describe(report, (struct place){0}, record));
    }
    return list;
}

static json_t *list_signers(const struct signers *signers)
{
    json_t *list = json_array();

    for (const struct signer *signer = signers->table; signer; signer = signer->hh.next) {
        AUTO_BUFFER struct buffer key = BUFFER(2 * CHAIN_KEY_SIZE);

        hex_append(&key, signer->key.bytes, CHAIN_KEY_SIZE);
        if (signer->signatures > 0)
            json_array_append_new(list,
                                  json_pack("{s:s, s:o*, s:I}", "key", buffer_string(&key), "file",
                                            signer->file ? json_shown(signer->file) : NULL,
                                            "signatures", (json_int_t)signer->signatures));
    }
    return list;
}

json_t *verifier_report_json(const struct verifier_report *report)
{
    const struct verifier *verifier = report->verifier;
    const struct verifier_totals *totals = &verifier->totals;
    const struct {
        const char *key;
        uint64_t count;
    } counts[] = {
        {"events", totals->events},
        {"duplicates", totals->duplicates},
        {"records", totals->records},
        {"nodes", totals->nodes},
        {"open", totals->open},
        {"unsigned_events", totals->unsigned_events},
        {"late_logs", totals->late_logs},
        {"absent_records", totals->absent_records},
        {"unnamed_records", totals->unnamed_records},
        {"unchained_events", totals->unchained_events},
        {"delivery_gaps", totals->delivery_gaps},
        {"gap_events", totals->gaps},
        {"unlisted_problems", verifier->problems.unlisted},
    };
    json_auto_t *result = json_pack(
        "{s:b, s:b, s:o, s:o, s:o, s:o}", "valid", report->is_valid, "signer_checked",
        verifier->signers.are_checked, "problems", list_problems(report), "gaps", list_gaps(report),
        "open_records", list_open(report), "signers", list_signers(&verifier->signers));

    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        if (json_object_set_new(result, counts[i].key, json_integer((json_int_t)counts[i].count)) <
            0)
            return NULL;
    }
    return MOVE(result);
}
