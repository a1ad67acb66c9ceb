/* What is wrong with an input. The first few are kept, and the rest are counted. */
#pragma once

#include "exporters/chain.h"
#include "exporters/sink.h"

#define PROBLEMS_MAX 100

/* The name, the `kind` that users see, and what is said of the events or the line. */
#define PROBLEM_CAUSES(X) \
    X(NO_EVENT, "edited", "it is not a whole event, byte for byte as keyweir writes one") \
    X(CARRIAGE_RETURN, "edited", \
      "it ends in a carriage return; convert the line ends back to line feeds") \
    X(COMPRESSED, "edited", "the input is compressed; pipe it through zcat") \
    X(TOO_LONG, "edited", "it is longer than any event") \
    X(WRONG_HASH, "edited", "it does not match its hash") \
    X(STRIPPED, "edited", "its chain was removed") \
    X(BROKEN_LINK, "edited", \
      "the second does not follow from the first, so one was changed or replaced") \
    X(WRONG_START, "edited", "it follows from an event, but is the first") \
    X(DIFFERENT_COPY, "edited", "another event with this number came earlier") \
    X(WRONG_SIGNATURE, "edited", \
      "the signature does not match, so one was changed and the hashes made again") \
    X(UNSIGNED, "edited", "a signature was removed") \
    X(SKIPPED, "missing", "the log goes on without it") \
    X(LATE_START, "missing", "the log starts after it (--allow-late-start accepts that)") \
    X(CLAIMED, "missing", "the log stops before it, but the record's other log goes further") \
    X(ABSENT_LOG, "missing", "the input has nothing of this log (--log checks one topic alone)") \
    X(ABSENT_RECORD, "missing", \
      "the node's record names this sandbox, but the input has nothing of it") \
    X(UNDELIVERED, "missing", "this line says that events were not delivered") \
    X(REORDERED, "reordered", "it comes after a later event") \
    X(UNENDED, "unended", \
      "the record lacks its end: it was cut, or is still being written (--allow-open accepts " \
      "that)") \
    X(CUT_END, "unended", "this log lacks its end, though the sandbox was detached") \
    X(UNTRUSTED, "untrusted", "it is signed by a key that --key does not name") \
    X(UNCHAINED, "unchained", \
      "no chain covers it: it was stripped, or written before keyweir had chains " \
      "(--allow-unchained accepts that)") \
    X(UNKNOWN_VERSION, "unchained", "its chain has a version that this keyweir does not know") \
    X(EMPTY, "empty", "the input has no events") \
    X(NO_SIGNATURE, "empty", "the input has no signed event")

enum problem_cause {
#define X(name, kind, sentence) PROBLEM_##name,
    PROBLEM_CAUSES(X)
#undef X
};

struct place {
    uint64_t file; /* from 0 */
    uint64_t line; /* from 1; 0 for none */
};

struct problem {
    enum problem_cause cause;
    struct place place;
    const struct audited_record *record; /* or NULL */
    enum log_kind log;
    uint64_t sequence; /* of the first event; 0 for none */
    uint64_t count;    /* of the numbers from there on */

    uint64_t found_later; /* of those that were skipped */
    struct slice torn;    /* a copy of a line that is no event, while a whole one may follow */
    bool is_withdrawn;
};

/* Zeroed, it has none. */
struct problems {
    struct problem items[PROBLEMS_MAX];
    size_t count;
    uint64_t unlisted;
    size_t torn_count;
};

const char *problem_kind(enum problem_cause cause);
const char *problem_sentence(enum problem_cause cause);

/* One that goes on from an earlier problem of its kind and log becomes part of that. */
void problems_add(struct problems *problems, struct problem problem);

/* An event has come that its log had skipped, so it is not missing. */
void problems_find_late(struct problems *problems, const struct audited_record *record,
                        enum log_kind log, uint64_t sequence);

/*
 * A writer that dies may leave the start of a line, and its successor sends all of it. So the first
 * adds a problem, which the second withdraws if `line` starts with the same bytes.
 */
void problems_add_torn(struct problems *problems, struct place place, struct slice line);
void problems_mend(struct problems *problems, struct slice line);

/* Drops the withdrawn, and puts the rest in the input's order. */
void problems_settle(struct problems *problems);

void problems_clear(struct problems *problems);
