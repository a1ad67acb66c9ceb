/*
 * The addresses that DNS has given one sandbox for raw entries. The kernel's map holds only what tc
 * needs; this holds the name behind each row, so that the proxy can judge the flow again.
 */
#pragma once

#include "userspace/base/auto.h"
#include "userspace/base/hostname.h"

/* Past the TTL, for clients that keep an answer longer than they should. */
#define GRANT_GRACE_SECONDS 300

struct grants;

struct grant {
    struct address address; /* as the sandbox sees it */
    uint16_t port;
    uint16_t protocol; /* IPPROTO_* */
};

/* `map` stays the caller's. NULL without memory. */
struct grants *grants_new(int map, struct rule_set rules);

/* Takes its rows out of the map. */
void grants_free(struct grants *grants);

/*
 * In force in the kernel when it returns, until `end` by clock_now() or a later end that it already
 * had. The latest name wins. Past SANDBOX_MAX_GRANTS the one given longest ago goes.
 */
MUST_CHECK int grants_add(struct grants *grants, const struct grant *grant,
                          const struct hostname *name, uint64_t end);

/* False if there is none. One that has ended is still found. */
bool grants_find(const struct grants *grants, const struct grant *grant, struct hostname *name,
                 uint64_t *end);

/*
 * The address to show in place of one on the node's loopback, which the sandbox would take for its
 * own. It stands for that one address for good. False when they have run out.
 */
bool grants_stand_in(struct grants *grants, const struct address *loopback, struct address *out);

/* What a stand-in stands for. Any other address is itself. */
struct address grants_real_address(const struct grants *grants, const struct address *address);
