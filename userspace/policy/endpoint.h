/* A host as people write one: a name, a wildcard or an address, perhaps with a port or as a URL. */
#pragma once

#include "userspace/policy/policy.h"

struct endpoint {
    char pattern[sizeof("**.") + HOSTNAME_MAX_SIZE]; /* canonical, with its stars */
    struct hostname host;                            /* without them */
    bool is_wildcard;
    bool has_scheme;
    enum protocol protocol; /* the scheme's; without one, HTTP for port 80 and otherwise HTTPS */
    uint16_t port;          /* 0 if none was written */
    struct slice rest;      /* what follows the authority */
};

/* The diag gets the problem and the fix, without a place, and never any user information. */
MUST_CHECK int endpoint_parse(struct slice text, struct endpoint *endpoint, struct diag *diag);

/* 0 for a raw protocol, which has none. */
uint16_t protocol_default_port(enum protocol protocol);
