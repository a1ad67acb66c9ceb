/* What is known of one name in one address family: its CNAME chain, and the addresses at its end.
 */
#pragma once

#include "userspace/base/buffer.h"
#include "userspace/base/hostname.h"

#define DNS_MAX_ALIASES 12
#define DNS_MAX_ADDRESSES 128
#define DNS_MAX_TTL 3600
#define DNS_MAX_NEGATIVE_TTL 300

/* One text for both: c-ares 1.18 reports SERVFAIL and REFUSED as it does a closed port. */
#define DNS_RESOLVER_FAILED "the node's resolver failed or cannot be reached"

enum dns_family {
    DNS_IPV4,
    DNS_IPV6,
    DNS_FAMILY_COUNT,
};

enum dns_outcome {
    DNS_EXISTS, /* perhaps with no address of this family */
    DNS_NO_SUCH_NAME,
    DNS_FAILED,
};

/* It borrows its arrays. It has aliases only if it has addresses. */
struct dns_answer {
    enum dns_outcome outcome;
    const char *failure; /* a constant, if it failed */
    uint32_t ttl;        /* the least of its records' */
    const struct hostname *aliases;
    size_t alias_count;
    const struct address *addresses;
    size_t address_count;
};

struct dns_answer_storage {
    struct hostname aliases[DNS_MAX_ALIASES];
    struct address addresses[DNS_MAX_ADDRESSES];
};

/* The type of the records that hold a family's addresses. */
uint16_t dns_family_type(enum dns_family family);

struct dns_answer dns_answer_failure(const char *why);

/* Reads a resolver's response. Records off the chain that starts at `name` are left out. */
struct dns_answer dns_answer_parse(struct slice response, const struct hostname *name,
                                   enum dns_family family, struct dns_answer_storage *storage);

/* A copy with its arrays, in one block to free(); or NULL. */
struct dns_answer *dns_answer_copy(const struct dns_answer *answer);

/* Appends a line for each record: TYPE TTL DATA. */
void dns_answer_format(const struct dns_answer *answer, struct buffer *out);
