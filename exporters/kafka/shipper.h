/*
 * Moves the backlog to Kafka. Every failure has one cure: the producer is freed, every lane that
 * has parcels is held, and a new producer gets the first parcel of each.
 */
#pragma once

#include "exporters/kafka/backlog.h"
#include "exporters/kafka/cursor.h"
#include "exporters/kafka/producer.h"

/* Why events are not getting through. */
struct trouble {
    int kind; /* 0 for none */
    struct diag cause;
};

#define trouble_note(trouble, which, ...) \
    ((trouble)->kind = (which), diag_set(&(trouble)->cause, __VA_ARGS__))

/* The parcels of one topic that the present producer has had refused for their size. */
struct oversize {
    size_t count;
    size_t bytes;
};

/* For the lanes of one topic that Kafka has refused. */
struct retry {
    uint64_t time;
    uint64_t backoff;
    bool is_for_all; /* the topic itself was refused, so lanes that start later wait too */
};

struct shipper {
    struct backlog backlog;
    struct cursor cursor;
    int spool;
    int place;
    int bell; /* readable when shipper_step() has work */

    struct destination *destination;
    struct producer *producer;
    struct tuning tuning;
    uint64_t started; /* the producer, or the last try for one */
    uint64_t sought;  /* since when it has been without a cluster, or 0 */
    uint64_t pause;   /* between producers; it grows while they fail and deliver nothing */
    uint64_t stalls;  /* producers that were given up since the last delivery */
    uint64_t batch_limit;
    bool knows_cluster;  /* the producer's is the one that the progress is about */
    bool needs_producer; /* the one that it has must take nothing more */
    struct retry retries[TOPIC_COUNT];
    struct oversize oversizes[TOPIC_COUNT];

    bool is_at_end;
    uint64_t reviewed;
    uint64_t next_save;
    struct progress saved; /* without its shipments */
    struct trouble error;  /* the latest, which may have passed */
    struct trouble local;  /* of the spool or the cursor */
    enum shipper_state state;
    struct trouble trouble; /* while it is failing */
};

/* From a MESSAGE_SHIPPER_CONFIGURE. Call shipper_close() even if it fails. */
MUST_CHECK int shipper_open(struct shipper *shipper, struct message *call, struct diag *diag);

/* It saves its cursor, and does not wait for Kafka. */
void shipper_close(struct shipper *shipper);

/* Takes the destination, in place of any before. */
void shipper_direct(struct shipper *shipper, struct destination *destination);

/* Does a bounded amount of work. True if there is more; otherwise call it again within 100 ms. */
bool shipper_step(struct shipper *shipper);

/* Did Kafka have all of the spool at the last step? */
bool shipper_is_done(const struct shipper *shipper);
