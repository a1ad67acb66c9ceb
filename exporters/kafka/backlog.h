/*
 * What Kafka lacks, as parcels taken from the spool in its order. It knows nothing of brokers.
 *
 * A lane that cannot deliver is held: it keeps its first parcel, and the reading goes on past its
 * other events. Once that parcel is delivered, the reading goes back for them, and passes over what
 * the other lanes have taken meanwhile. So a lane costs one parcel however far behind it is.
 */
#pragma once

#include "exporters/kafka/stand_in.h"
#include "exporters/spool_reader.h"

struct parcel {
    struct lane *lane;
    uint64_t position; /* from which it would be read again */
    struct milestone after;
    uint64_t count;   /* of the events that it is, or stands for */
    uint64_t time_ms; /* its event's */
    uint64_t sent;    /* when the present producer got it, or 0 */
    bool is_stand_in;
    bool is_for_oversized; /* a stand-in for an event that Kafka will not take */
    bool is_delivered;     /* before one ahead of it, as when partitions are added */
    struct parcel *prev, *next;
    size_t size;
    char text[];
};

struct backlog {
    struct progress progress;
    struct spool_reader *reader;
    struct outlet outlet;
    char *node;
    uint64_t position;

    struct lane *lanes; /* those that have parcels */
    size_t held_count;
    size_t parcel_count;
    uint64_t bytes; /* of their memory */
    uint64_t taken; /* the sum of their counts */
};

/* `folder` stays the caller's. Call backlog_close() even if it fails. */
MUST_CHECK int backlog_open(struct backlog *backlog, int folder, struct slice node,
                            struct slice hostname);
void backlog_close(struct backlog *backlog);

/* Drops every parcel and all progress. No producer may have a parcel. */
void backlog_restart(struct backlog *backlog, uint64_t spool, uint64_t target);

/*
 * Reads one frame, and gives the parcel that it makes, or NULL. -EAGAIN at the end of the spool.
 * After an error nothing is skipped.
 */
MUST_CHECK int backlog_read(struct backlog *backlog, struct parcel **out);

/* Kafka has it. It may be freed. */
void backlog_settle(struct backlog *backlog, struct parcel *parcel);

/*
 * Keeps only its first parcel, as one that is not sent; or a gap in its place, if it has the
 * lane's refused size. No producer may have any of them.
 */
void backlog_hold(struct backlog *backlog, struct lane *lane);

/* Brings the progress's position up to date. Gives the time of the oldest parcel, or 0. */
uint64_t backlog_review(struct backlog *backlog);
