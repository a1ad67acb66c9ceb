/* What exchange.c, which relays a request, shares with exchange_review.c, which judges it again. */
#pragma once

#include "proxy/borrower.h"
#include "proxy/reach.h"
#include "proxy/retry.h"
#include "proxy/ruling.h"

enum upload {
    UPLOAD_RUNNING,
    UPLOAD_ENDED,
    UPLOAD_STOPPED, /* one side will not go on with it */
};

struct exchange {
    struct visit *visit;
    const struct http_head *request;
    struct ruling ruling;
    uint64_t began;
    struct tie tie;
    struct borrowing borrowing;

    struct http_stream *client;
    struct reach *reach;
    struct retry retry;
    bool only_http1;
    struct http_stream *origin; /* or the proxy's own answer */
    bool origin_is_real;

    uint64_t sent;   /* when it was last forwarded */
    bool forwarded;  /* an origin may have seen the request */
    uint64_t intent; /* the number of its EVENT_HTTP_INTENT, or 0 */
    bool recorded;
    bool is_refused;

    enum upload upload;
    int status; /* of the final response, once its head has gone to the client */
    bool response_ended;
    bool aborted;
};

/* Sends a request that has just been judged on its way, unless it must wait for its credential. */
void exchange_dispatch(struct exchange *exchange);

/* The exchange's waker. It may free the exchange. */
void exchange_advance(void *context);

/* Sends its event, unless that has been done. */
void exchange_record(struct exchange *exchange);

/* Closes both streams and frees it. */
void exchange_finish(struct exchange *exchange);

/* The review of its tie. */
void exchange_review(void *context);

/* Nothing has left, so it goes on as a new request would, or gets that one's refusal. */
void exchange_review_unsent(void *context);
