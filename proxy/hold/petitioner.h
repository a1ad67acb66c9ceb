/*
 * The worker's end of its channel to the desk. Sandboxes take turns at it, and each has only a few
 * petitions unanswered, so one that asks a thousand times does not keep another waiting.
 */
#pragma once

#include <event2/event.h>

#include "userspace/base/table.h"
#include "userspace/ipc/petition.h"

struct petitioner;
struct plea_queue;

/* One petition, until its last answer. Starts zeroed but for the first two, and must not move. */
struct plea {
    /* It may free the plea. After any answer but ANSWER_PENDING, that has been withdrawn. */
    void (*on_answer)(void *context, const struct petition_answer *answer);
    void *context;

    struct petition *petition; /* until it is sent */
    uint32_t sandbox;
    uint64_t ticket;          /* 0 unless it is open */
    struct plea_queue *queue; /* until its first answer */
    struct plea *prev, *next;
    UT_hash_handle hh;
};

/* It has no desk yet. NULL without memory. */
struct petitioner *petitioner_new(struct event_base *base);

/* Takes the channel even on failure, in place of any other, whose open pleas get
 * ANSWER_UNAVAILABLE. */
MUST_CHECK int petitioner_connect(struct petitioner *petitioner, int channel);

/* No plea may be open. */
void petitioner_free(struct petitioner *petitioner);

/*
 * Gives the petition a ticket. It must last until the first answer, which never comes from within
 * this call. -ENOTCONN if there is no desk.
 */
MUST_CHECK int petitioner_ask(struct petitioner *petitioner, struct plea *plea,
                              struct petition *petition);

/* Does nothing to a plea that is not open. An approval that crosses this is given back. */
void petitioner_withdraw(struct petitioner *petitioner, struct plea *plea);

/* As petition_return(). */
void petitioner_give_back(struct petitioner *petitioner, uint32_t sandbox,
                          const struct petition_answer *answer);
