/* One request's dealings with the desk, for a rule of the tier `review` or `approve`. */
#pragma once

#include "proxy/hold/dossier.h"
#include "proxy/hold/fingerprint.h"
#include "proxy/hold/imprint.h"
#include "proxy/hold/petitioner.h"
#include "proxy/visit.h"

/* The largest body that is held. A review is shown what a petition has room for. */
#define HOLD_MAX_BODY ((size_t)16 * 1024 * 1024)

enum hold_state {
    HOLD_UNASKED,
    HOLD_ASKING, /* until the desk's receipt */
    HOLD_PENDING,
    HOLD_PAUSED, /* the desk knows another policy, which this worker is about to be given */
    HOLD_CLEARED,
    HOLD_REFUSED,
};

struct hold {
    struct visit *visit;
    struct waker waker; /* called when the desk or a deadline changes the state */
    enum hold_state state;
    struct digest terms;
    struct imprint imprint;

    struct dossier *dossier; /* until the receipt */
    struct plea plea;
    struct event *timer;
    struct charge charge;
    unsigned pauses;
    bool needs_pins;

    struct petition_answer answer; /* the latest */
    struct buffer pins;            /* the answer's */
    enum reason reason;            /* of HOLD_REFUSED */
    const char *detail;
    bool is_settled; /* it has been spent or ended */
    bool is_told;    /* set by the user, once the record says that it is held */
};

/* NULL without memory. */
struct hold *hold_new(struct visit *visit, const struct submission *submission, struct waker waker);

/* Ends it first. */
void hold_free(struct hold *hold);

/* After an update: would a person be asked the same, by the same rules? */
bool hold_has_terms(const struct hold *hold, const struct submission *submission);

/* Call it as the body comes. */
void hold_take_body(struct hold *hold, const struct submission *submission);

/* Once enough of the body has been taken. It is then asking, or refused. */
void hold_ask(struct hold *hold, const struct submission *submission);

/* It is refused, unless it has been decided. A pending approval stays pending. */
void hold_give_up(struct hold *hold);

/* Of one that is cleared: makes `request` the one that was approved, or else refuses it. */
void hold_pin(struct hold *hold, struct pinned_head *pinned, const struct http_head **request,
              struct buffer *body);

/* The request is about to leave. For NULL these two do nothing. */
void hold_spend(struct hold *hold);

/* Nothing more will leave: withdraws a petition, or gives back an approval that was not spent. */
void hold_end(struct hold *hold);

/* By a person or by a grant, unlike a review. False for NULL. */
bool hold_is_approved(const struct hold *hold);

/* The answer that names its approval. NULL if there is none, and for NULL. */
const struct petition_answer *hold_approval(const struct hold *hold);
