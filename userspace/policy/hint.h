/* What to tell the person or the model whose request was denied. */
#pragma once

#include "userspace/policy/judge.h"

struct denial {
    enum reason reason;
    const struct destination *destination; /* a lookup has port 443 and PROTOCOL_HTTPS */
    struct slice method;                   /* empty unless it was a request */
    struct slice target;
    const char *rule;              /* or NULL */
    const struct address *address; /* the internal address that was refused, or NULL */
};

/*
 * Appends the change that would allow it, such as "add --allow example.com:8443", or nothing if no
 * rule could. The text never holds the query.
 */
void policy_hint(const struct denial *denial, struct buffer *out);

/* For the hint on a refused packet: what a client probably speaks on this IPPROTO_* and port. */
enum protocol protocol_guess(uint8_t number, uint16_t port);
