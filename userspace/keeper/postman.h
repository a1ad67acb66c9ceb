/* Makes one attempt at each webhook that the desk hands over: see MESSAGE_KEEPER_DESK. */
#pragma once

#include "userspace/keeper/courier.h"

struct postman {
    struct courier *courier;
    struct event *channel; /* NULL until it is connected */
};

/* Takes the descriptor. */
MUST_CHECK int postman_connect(struct postman *postman, struct event_base *base, int channel);

/* The attempts that are under way are then reported to nobody. It must outlast the courier. */
void postman_disconnect(struct postman *postman);
