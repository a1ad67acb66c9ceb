/*
 * When a request is a retry of one that a person approved, and how it is made that very request.
 * What clients vary between tries is left out of the fingerprint, and put in the pins instead. The
 * desk keeps those of the request that it showed, and they replace the retry's. Pure functions.
 */
#pragma once

#include "proxy/hold/digest.h"
#include "proxy/http/head.h"
#include "userspace/base/buffer.h"
#include "userspace/policy/judge.h"

struct likeness {
    const struct destination *destination;
    const struct http_head *head;
    struct http_fields trailers;
    struct digest terms; /* of the policy, as far as they bear on the decision */

    /* Of what stands for the body. With `ignores_boundary` it is the same whatever that is. */
    struct digest body;
    bool ignores_boundary;

    struct slice aws_key_id; /* the placeholder, if the proxy signs for it; or empty */
    bool is_mcp;
};

/* Leaves `pins` empty if they pass its limit, and then nothing may vary. False without memory. */
MUST_CHECK bool fingerprint_make(const struct likeness *likeness, struct digest *fingerprint,
                                 struct buffer *pins);

/* Is it a signature for the placeholder, which the proxy replaces? */
bool field_is_signed_afresh(const struct http_field *field, struct slice aws_key_id);

/* A request's head with the fields of the approved one. Starts zeroed. */
struct pinned_head {
    struct http_head head;
    char *texts; /* of the fields */
};

/*
 * `request` has the fingerprint that the pins were made with. It may be `pinned`'s own; otherwise
 * it must outlast that. Gives `body` the approved boundary. False if the pins do not fit.
 */
MUST_CHECK bool pinned_head_make(struct pinned_head *pinned, const struct http_head *request,
                                 struct slice pins, struct buffer *body);
void pinned_head_release(struct pinned_head *pinned);
