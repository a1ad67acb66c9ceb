/* A request's body as far as it must be read before the verdict, and its replay afterwards. */
#pragma once

#include "proxy/http/stream.h"
#include "proxy/share.h"
#include "userspace/base/buffer.h"

struct inflater;

enum body_coding {
    CODING_NONE,
    CODING_GZIP,
    CODING_OTHER, /* also gzip that has turned out to be broken */
};

struct lookahead {
    /* It can only be read, and gives what was read ahead and then the rest from the client. */
    struct http_stream replay;
    struct http_stream *client;
    struct charge charge;

    struct buffer body; /* as it was sent, without its framing */
    size_t replayed;
    bool has_begun; /* the client needs no 100 from the origin */
    bool is_whole;
    bool is_kept; /* set by the user; otherwise the body is dropped once it has been replayed */
    struct http_fields trailers; /* once it is whole */

    struct event *timer;
    bool is_late;
    enum reason reason; /* of a failure */
    const char *detail;

    enum body_coding coding;
    struct inflater *inflater;
    struct buffer decoded;
    size_t inflated; /* of `body` */
    bool is_inflated;
};

/* A body without its content coding, from its start. */
struct plain_body {
    struct slice bytes;
    bool is_whole;
    bool is_cut; /* at the size that was asked for */
};

/* It must not move afterwards. The head is `client`'s, and its waker tells of progress. */
void lookahead_init(struct lookahead *lookahead, struct http_stream *client,
                    const struct http_head *request, struct share *share);
void lookahead_release(struct lookahead *lookahead);

/*
 * Reads some more of a body that is not whole and is shorter than `most`. Gives 0 if it did,
 * -EAGAIN, -ETIMEDOUT once `patience_ms` have passed since its first wait, or another error. The
 * last two set `reason` and `detail`.
 */
MUST_CHECK int lookahead_read(struct lookahead *lookahead, const struct http_head *request,
                              size_t most, unsigned patience_ms);

/* Enough has been read. A later lookahead_read() has all its patience again. */
void lookahead_rest(struct lookahead *lookahead);

/* At most `most` bytes, which last until the next call. False for CODING_OTHER. */
bool lookahead_decode(struct lookahead *lookahead, size_t most, struct plain_body *plain);

/* Has its gzip header a name, a comment or an extra field? Decoding leaves those out. */
bool lookahead_has_gzip_text(const struct lookahead *lookahead);
