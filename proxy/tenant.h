/* What the proxy holds for one sandbox. Nothing in it is shared with another. */
#pragma once

#include "proxy/dns/dns.h"
#include "proxy/limits.h"
#include "proxy/loan.h"
#include "proxy/tls/tls.h"
#include "userspace/base/table.h"

/* What every sandbox uses. */
struct proxy_services {
    struct event_base *base;
    struct proxy_limits limits;
    struct routes *routes;
    struct dns *dns;
    struct tls *tls;
    struct hatch *hatch;
    int events;
    int flows;
    int grants;
    uint64_t last_exchange;
};

struct tenant {
    uint32_t id;
    struct proxy_services *services;
    struct policy *policy;
    struct binding *bindings; /* one for each of the policy's credentials */
    struct authority *authority;
    struct recorder *recorder;
    struct grants *grants;
    struct dns_client *dns;
    struct pool *pool;
    char *environment;
    char *public_policy; /* made on first use */

    struct connection *connections;
    struct tcp_relay *tcp_relays;
    size_t connection_count; /* of both lists */
    struct udp_relay *udp_relays;
    UT_hash_handle hh;
};

struct tenant_setup {
    uint32_t id;
    uint32_t generation; /* of the policy: see struct rule_set */
    struct slice policy;
    struct slice ca_certificate;
    struct slice ca_key;
    struct slice environment;
};

MUST_CHECK int tenant_new(struct proxy_services *services, const struct tenant_setup *setup,
                          struct tenant **out, struct diag *diag);

/* Closes its connections, and first records all that they had sent. */
void tenant_free(struct tenant *tenant);
DEFINE_AUTO(tenant, struct tenant *, tenant_free)

/* Gives the credential of that name its placeholder and value, in place of any earlier ones. */
MUST_CHECK int tenant_bind(struct tenant *tenant, struct slice name, struct slice placeholder,
                           struct slice value, struct diag *diag);

/* `credential` is one of the policy's. */
const struct binding *tenant_binding(const struct tenant *tenant,
                                     const struct credential *credential);
