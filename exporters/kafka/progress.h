/*
 * How far Kafka has got with each log of each record. That is kept for each, and not as one place
 * in the spool, so that a stuck partition holds back no other and a loss is counted where it fell.
 */
#pragma once

#include "exporters/kafka/destination.h"
#include "userspace/base/table.h"

#define PROGRESS_MAX_RECORDS 262144

struct milestone {
    uint64_t position; /* in the spool, where its last event ends */
    uint64_t sequence;
};

struct parcel;

/* One log of one record: what must arrive in order. */
struct lane {
    struct shipment *shipment;
    size_t topic;
    struct milestone delivered;
    struct milestone taken;

    struct parcel *parcels; /* taken and not delivered, oldest first */
    bool is_held;           /* it has one parcel, and takes no more until that is delivered */
    bool was_refused;       /* that one waits for the next retry */
    uint64_t moved;         /* when it got its first parcel, or last delivered one */
    size_t suspect_size;    /* of its largest event in a batch that was too large, or 0 */
    size_t refused_size;    /* of its smallest event that was too large by itself, or 0 */
    struct lane *prev, *next;
};

/* One record. */
struct shipment {
    struct lane lanes[TOPIC_COUNT];
    char *name;             /* the sandbox's, or NULL */
    uint64_t last_position; /* of any frame of it that has been read */
    bool is_ended;
    UT_hash_handle hh;
    char uid[];
};

/* Zero is none, in no spool. */
struct progress {
    uint64_t spool;
    uint64_t target;    /* a digest of the cluster's id and the topics, or 0 */
    uint64_t position;  /* every event before it is delivered */
    uint64_t delivered; /* events, and those that a delivered gap stands for */
    uint64_t surveyed;  /* the end of the furthest commit that has been read; it is not saved */
    struct shipment *shipments;
};

/* NULL without memory, or past PROGRESS_MAX_RECORDS. */
struct shipment *progress_find_or_add(struct progress *progress, struct slice uid);

/* Forgets records that the spool will not mention again from `position` on. */
void progress_tidy(struct progress *progress);

/* No lane may have parcels. */
void progress_clear(struct progress *progress);
