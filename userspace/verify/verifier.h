/* Checks a stream of events in which any number of records and logs are interleaved. */
#pragma once

#include "userspace/verify/fingerprints.h"
#include "userspace/verify/line_claim.h"
#include "userspace/verify/problem.h"
#include "userspace/verify/signers.h"

#define VERIFIER_MAX_RECORDS 1000000
#define VERIFIER_MAX_GAPS 100
#define VERIFIER_LOG_COUNT 2 /* audit and lifecycle */

struct verifier_options {
    bool allow_open;
    bool allow_late_start;
    bool allow_unchained;
    bool may_be_absent[VERIFIER_LOG_COUNT];
};

/* What a signed event says of its record's other log. */
struct promise {
    uint64_t sequence;
    struct place place;
};

struct audited_log {
    uint64_t first; /* sequence; 0 while it has no events */
    uint64_t last;
    struct place place; /* of the last */
    enum claim_state state;
    struct chain_hash hash;
    bool closes;
    struct place unchained_start; /* of the first, if that has no chain */

    uint64_t covered; /* the last that is signed, or before the chain */
    struct promise reaches;
    struct promise is_signed_to;

    /* The last redelivery from before `first`. */
    bool is_early; /* it has yet to arrive there */
    uint64_t early_sequence;
    struct place early_place;
    struct chain_hash early_hash;

    struct fingerprint_page page;
};

struct audited_record {
    char *id;
    char *name; /* NULL until it has an event */
    bool is_node;
    bool is_name_signed; /* `name` and `is_node` come from signed events alone */
    bool has_chain;
    bool began_with_chain; /* its very first event is signed */
    bool is_open;
    struct place opening; /* where the node's record names it */
    struct audited_log logs[VERIFIER_LOG_COUNT];
    UT_hash_handle hh;
};

/* All of one record's `finding.gap` events with one cause. */
struct declared_gap {
    const struct audited_record *record;
    char cause[32];
    struct place place; /* of the first */
    uint64_t lost;
    bool is_size_unknown;
};

struct verifier_totals {
    uint64_t events;
    uint64_t duplicates;
    uint64_t records;
    uint64_t nodes;
    uint64_t signatures;
    uint64_t gaps;

    /* What the options may have let through. */
    uint64_t open;
    uint64_t unsigned_events;
    uint64_t late_logs;
    uint64_t absent_records;
    uint64_t unnamed_records;
    uint64_t unchained_events;
    uint64_t delivery_gaps;
    uint64_t torn_lines;
};

struct verifier {
    struct verifier_options options;
    struct signers signers;
    struct chainer *chainer;
    struct fingerprints *fingerprints;
    struct audited_record *records;

    struct verifier_totals totals;
    struct problems problems;
    struct declared_gap gaps[VERIFIER_MAX_GAPS];
    size_t gap_count;
};

MUST_CHECK int verifier_new(const struct verifier_options *options, struct verifier **out,
                            struct diag *diag);
void verifier_free(struct verifier *verifier);
DEFINE_AUTO(verifier, struct verifier *, verifier_free)

/* These fail only if the check cannot go on. What is wrong with the input goes in `problems`. */
MUST_CHECK int verifier_read(struct verifier *verifier, int fd, uint64_t file, struct diag *diag);
MUST_CHECK int verifier_take(struct verifier *verifier, const struct line_claim *claim,
                             struct place place, struct diag *diag);

/* Call it once, after the last input. True if that passes. */
bool verifier_conclude(struct verifier *verifier);
