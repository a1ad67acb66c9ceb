/* Only the classifier is called, so nothing is sent to these addresses. */
#include "proxy/clearance.h"

#include <criterion/criterion.h>

#include "tests/unit/dns/network.h"

#define API_PORT 8080

static const char permissive_policy[] =
    "{version: 1, egress: [{host: a.test, ports: [8080, 8081],"
    "addresses: [127.0.0.0/8, 198.51.100.0/24, '64:ff9b::/96', '2002::/16']}]}";

Test(clearance, knows_the_control_api_in_every_spelling)
{
    const struct {
        const char *address;
        bool is_the_node;
    } cases[] = {
        {"198.51.100.1", true},
        {"::ffff:198.51.100.1", true},
        {"64:ff9b::198.51.100.1", true},
        {"2002:c633:6401::1", true},
        {"2001:0:cb00:7109::39cc:9bfe", true},
        {"64:ff9b::127.0.0.1", true},
        {"2002:7f00:1::", true},
        {"0.0.0.0", true},
        {"::", true},
        {"203.0.113.9"},
        {"64:ff9b::203.0.113.9"},
        {"2002:cb00:7109::1"},
    };
    AUTO(policy) struct policy *policy = NULL;
    struct diag diag;

    network_enter("nameserver 198.51.100.53\n");
    network_configure("address add 198.51.100.1/32 dev lo\n");
    cr_assert_eq(policy_parse(slice_of(permissive_policy), "policy", &policy, &diag), 0, "%s",
                 diag.text);

    struct proxy_services services = {
        .routes = routes_open(), .api_port = API_PORT, .metrics_port = API_PORT + 1};
    const struct tenant tenant = {.services = &services, .policy = policy};

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct address address;
        enum route_kind route;

        cr_assert(address_parse(slice_of(cases[i].address), &address));
        for (uint16_t port = API_PORT; port <= API_PORT + 2; port++) {
            struct outcome outcome =
                clearance_of_address(&tenant, policy->entries, &address, port, &route);

            cr_expect_eq(outcome.reason == REASON_CONTROL_API,
                         cases[i].is_the_node && port <= API_PORT + 1, "%s", cases[i].address);
        }
    }
    routes_close(services.routes);
}
