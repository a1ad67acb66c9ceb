/* Finds the entry for a host and port, with one hash look-up for each label or prefix length. */
#pragma once

#include "userspace/policy/policy.h"

/* An address and a range of each length. A name, its `*` and a `**` for each suffix are fewer. */
#define HOST_MAX_PATTERNS (2 + ADDRESS_BITS)
_Static_assert(HOST_MAX_PATTERNS >= 2 + HOSTNAME_MAX_SIZE / 2, "a name's patterns fit");

/* The entries that have one `host`. No two of them share a port of one transport. */
struct entry_link {
    const struct egress_entry *entry;
    const struct entry_link *next;
};

/* The lists of the patterns that cover a host, the most specific first. */
struct host_matches {
    const struct entry_link *lists[HOST_MAX_PATTERNS];
    size_t count;
};

/* The entry must live as long as the policy, and tie with none. */
MUST_CHECK int host_index_add(struct policy *policy, const struct egress_entry *entry);
void host_index_clear(struct policy *policy);

/* The entries whose `host` is exactly this. */
const struct entry_link *host_index_find(const struct policy *policy, const char *host);

/* `host` is canonical. If it is a wildcard, the matches are those that cover all of its names. */
void host_index_match(const struct policy *policy, const char *host, struct host_matches *matches);

/* The one entry that applies, or NULL. */
const struct egress_entry *host_matches_select(const struct host_matches *matches, uint16_t port,
                                               enum protocol protocol);

bool entry_covers_port(const struct egress_entry *entry, uint16_t port);
