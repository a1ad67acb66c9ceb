/* What is kept of one sandbox's events, and the document that it becomes. */
#pragma once

#include "userspace/story/cast.h"
#include "userspace/story/sequences.h"
#include "userspace/story/timeline.h"

enum topic {
    TOPIC_DENIALS,
    TOPIC_FINDINGS,
    TOPIC_GAPS,
    TOPIC_CREDENTIALS,
    TOPIC_APPROVALS,
    TOPIC_COUNT,
};

struct tale_counts {
    uint64_t events;
    uint64_t execs;
    uint64_t kinds[DEED_KIND_COUNT];
    uint64_t denials;
    uint64_t checkpoints;
    uint64_t duplicates;
    uint64_t unplaced; /* for which the tree had no room */
};

struct tale {
    json_t *sandbox;   /* what the lifecycle says of it */
    json_t *approvals; /* by id: the latest that is known of each */
    struct cast cast;
    struct timeline timeline;
    struct sequences sequences;
    struct sequences aftermath; /* of the node's record, of which only a part comes here */
    struct tale_counts counts;
    struct deed_scratch scratch;
    uint64_t next_fold; /* no sooner than after so many events */

    /* Each has its own purse, so that no flood crowds out another topic. */
    struct {
        struct chronicle chronicle;
        struct purse purse;
        uint64_t unlisted;
    } topics[TOPIC_COUNT];
};

/* NULL without memory. */
struct tale *tale_new(bool folds_nothing);
void tale_free(struct tale *tale);

void tale_add(struct tale *tale, const json_t *event);

/* For an event of another record: a decision that was made after the sandbox had gone. */
void tale_add_aftermath(struct tale *tale, const json_t *event);

void tale_list(struct tale *tale, enum topic topic, const struct deed *deed);

/* Call once. NULL without memory. */
json_t *tale_tell(struct tale *tale);

/* Adds to a document's `left_out`, unless `count` is 0. */
void tale_note(json_t *document, const char *cause, uint64_t count, const char *what);
