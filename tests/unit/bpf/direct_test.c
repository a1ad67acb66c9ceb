/* Where a direct flow may go: the kernel's verdict beside the proxy's, and the proxy's grants. */
#include <linux/rtnetlink.h>
#include <stdio.h>

#include "proxy/grants.h"
#include "tests/unit/bpf/bench.h"
#include "userspace/agent/link.h"
#include "userspace/base/clock.h"
#include "userspace/policy/address_class.h"

#define API_PORT 7171
#define METRICS_PORT 9464
#define URL_SIZE 128

static const char policy_text[] = EGRESS
    "- {cidr: 0.0.0.0/0, protocol: tcp, ports: [22, 7171, 9464], direct: true,\n"
    "   addresses: [10.1.0.0/16, 198.51.100.1]}\n"
    "- {cidr: '::/0', protocol: tcp, ports: [22], direct: true, addresses: ['fd00:1::/32']}\n"
    "- {cidr: 10.0.0.0/7, protocol: tcp, ports: [22], direct: true, addresses: [10.2.0.0/16]}\n"
    "- {cidr: 192.168.0.0/17, protocol: tcp, ports: [22], direct: true}\n"
    "- {cidr: 192.168.1.0/24, action: deny}\n"
    "- {cidr: 203.0.113.128/25, action: deny, ports: [22]}\n"
    "- {cidr: 203.0.113.64/26, protocol: tcp, ports: [22]}\n"
    "- {cidr: '2001:db8:bad::/48', action: deny}\n"
    "- {host: db.test, protocol: tcp, ports: [5432], direct: true, addresses: [10.3.0.0/16]}\n"
    "- {host: slow.test, protocol: tcp, ports: [5432]}\n";

static const char *const node_ranges[] = {"198.51.100.1", "198.51.100.64/26", "2001:db8:a::1"};

static struct grants *grants;

static struct address_range range_of(const char *text)
{
    struct address_range range;

    cr_assert(address_range_parse(slice_of(text), &range));
    return range;
}

/* On a link whose peer is down, so that nothing is ever sent. */
static void change_node_range(const char *text,
                              int (*change)(const struct link *, const struct link_route *))
{
    static int index;
    AUTO_NETNS struct netns netns = NETNS_NONE;
    struct link near = {&netns, "near", index};
    struct link far = {&netns, "far"};
    struct diag diag;

    cr_assert_eq(netns_open_current(&netns, &diag), 0);
    cr_assert(index || (link_add_pair(&near, &far) == 0 && link_set_up(&near) == 0));
    index = near.index;

    cr_assert_eq(change(&near, &(struct link_route){range_of(text), RT_TABLE_LOCAL, RTN_LOCAL}), 0);
    cr_assert_eq(datapath_learn_addresses(programs), 0);
}

static void start(void)
{
    bench_start(policy_text, OWNER);
    for (size_t i = 0; i < ARRAY_SIZE(node_ranges); i++)
        change_node_range(node_ranges[i], link_add_route);

    const struct settings settings = {.api_port = API_PORT, .metrics_port = METRICS_PORT};
    cr_assert_eq(datapath_configure(programs, &settings), 0);
    grants = grants_new(programs_map(programs, "grants"), entry.rules);
}

static void stop(void)
{
    grants_free(grants);
    bench_stop();
}

TestSuite(direct, .init = start, .fini = stop);

static bool is_nodes(const struct address *address)
{
    for (size_t i = 0; i < ARRAY_SIZE(node_ranges); i++) {
        struct address_range range = range_of(node_ranges[i]);

        if (address_range_contains(&range, address))
            return true;
    }
    return false;
}

/* Each keeps a drawn number of leading bits of an address at which some verdict changes. */
static struct address draw_address(unsigned *seed)
{
    static const char *const landmarks[] = {
        "10.1.0.0",         "10.2.0.0",           "11.0.0.0",       "100.64.0.0",   "127.0.0.0",
        "168.63.129.16",    "169.254.0.0",        "172.16.0.0",     "192.0.0.0",    "192.168.1.0",
        "198.18.0.0",       "198.51.100.1",       "198.51.100.64",  "203.0.113.64", "203.0.113.128",
        "64:ff9b::a00:1",   "64:ff9b::cb00:7180", "64:ff9b:1::",    "2001::",       "2001:2::",
        "2002:c633:6407::", "2001:db8:a::1",      "2001:db8:bad::", "fd00:1::",     "fe80::",
        "4000::",
    };
    struct address address =
        range_of(landmarks[(unsigned)rand_r(seed) % ARRAY_SIZE(landmarks)]).first;
    unsigned span = address_is_v4(&address) ? ADDRESS_BITS - ADDRESS_MAPPED_BITS : ADDRESS_BITS;

    for (unsigned loose = (unsigned)rand_r(seed) % span; loose > 0; loose--)
        address.bytes[15 - (loose - 1) / 8] ^= (rand_r(seed) >> 8 & 1) << (loose - 1) % 8;
    return address;
}

Test(direct, the_kernel_passes_just_what_the_proxy_would_dial)
{
    unsigned seed = 1;
    unsigned seen[PASSAGE_DIRECT + 1] = {0};

    for (int i = 0; i < 4000; i++) {
        struct address address = draw_address(&seed);
        struct destination to = {hostname_from_address(&address), 22, PROTOCOL_TCP};
        char url[URL_SIZE + HOSTNAME_MAX_SIZE];

        struct verdict named = policy_judge_destination(entry.policy, &to);
        enum passage expected = PASSAGE_DENIED;
        if (named.action == ACTION_ALLOW &&
            (!named.entry->direct || address_carried(&address).count))
            expected = PASSAGE_RELAYED;
        else if (named.action == ACTION_ALLOW && !address_is_unroutable(&address) &&
                 policy_judge_address(entry.policy, named.entry, &address, 22, is_nodes(&address))
                         .action == ACTION_ALLOW)
            expected = PASSAGE_DIRECT;

        snprintf(url, sizeof(url), address_is_v4(&address) ? "tcp://%s:22" : "tcp://[%s]:22",
                 to.host.text);
        if (open_flow(url) != expected)
            cr_assert_fail("%s should have had passage %d", url, expected);
        seen[expected]++;
    }
    cr_assert(seen[PASSAGE_DENIED] > 500 && seen[PASSAGE_RELAYED] > 100 &&
              seen[PASSAGE_DIRECT] > 500);
}

Test(direct, no_listing_opens_the_apis_port_and_the_nodes_addresses_can_change)
{
    cr_assert_eq(open_flow("tcp://198.51.100.1:7171"), PASSAGE_DENIED);
    assert_denied(REASON_CONTROL_API);
    cr_assert_eq(open_flow("tcp://198.51.100.65:22"), PASSAGE_DENIED);
    assert_denied(REASON_INTERNAL_ADDRESS);
    cr_assert_eq(open_flow("tcp://198.51.100.1:22"), PASSAGE_DIRECT);
    cr_assert_eq(open_flow("tcp://198.51.100.2:7171"), PASSAGE_DIRECT);
    cr_assert_eq(open_flow("tcp://198.51.100.2:9464"), PASSAGE_DIRECT);
    cr_assert_eq(open_flow("tcp://198.51.100.1:9464"), PASSAGE_DENIED);

    change_node_range("198.51.100.64/26", link_delete_route);
    change_node_range("198.51.100.2", link_add_route);
    cr_assert_eq(open_flow("tcp://198.51.100.65:22"), PASSAGE_DIRECT);
    cr_assert_eq(open_flow("tcp://198.51.100.2:7171"), PASSAGE_DENIED);
}

static void resolve(const char *url, const char *address, uint64_t end)
{
    struct destination to = destination_of(url);
    struct grant grant = {range_of(address).first, to.port, IPPROTO_TCP};
    struct grant_terms terms = {&to.host, entry.policy,
                                policy_judge_destination(entry.policy, &to).entry, false, end};

    cr_assert_eq(grants_add(grants, &grant, &terms), 0);
}

Test(direct, a_grant_passes_as_its_entry_says_unless_the_address_has_become_the_nodes)
{
    resolve("tcp://db.test:5432", "198.51.100.7", FOR_GOOD / 2);
    resolve("tcp://db.test:5432", "10.3.0.1", FOR_GOOD / 2);
    resolve("tcp://db.test:5432", "169.254.107.128", FOR_GOOD / 2);
    resolve("tcp://slow.test:5432", "198.51.100.8", FOR_GOOD / 2);

    cr_assert_eq(open_flow("tcp://198.51.100.7:5432"), PASSAGE_DIRECT);
    cr_assert_eq(open_flow("tcp://10.3.0.1:5432"), PASSAGE_DIRECT);
    cr_assert_eq(open_flow("tcp://169.254.107.128:5432"), PASSAGE_RELAYED, "a stand-in");
    cr_assert_eq(open_flow("tcp://198.51.100.8:5432"), PASSAGE_RELAYED);
    cr_assert_eq(open_flow("tcp://198.51.100.9:5432"), PASSAGE_DENIED);

    change_node_range("198.51.100.7", link_add_route);
    cr_assert_eq(open_flow("tcp://198.51.100.7:5432"), PASSAGE_DENIED);
}

Test(direct, a_granted_flow_outlives_its_grants_end_and_waits_for_the_proxy_after_an_update)
{
    const char *url = "tcp://198.51.100.7:5432";

    resolve("tcp://db.test:5432", "198.51.100.7", FOR_GOOD / 2);
    cr_assert_eq(send_from(1000, url, TH_SYN), PASSAGE_DIRECT);
    grants_clear(grants);
    resolve("tcp://db.test:5432", "198.51.100.7", clock_now());

    bench_update(policy_text);
    cr_assert_eq(send_from(1000, url, TH_ACK), PASSAGE_DENIED);
    grants_rejudge(grants, entry.policy, entry.rules.generation);
    cr_assert_eq(send_from(1000, url, TH_ACK), PASSAGE_DIRECT);
    cr_assert_eq(open_flow(url), PASSAGE_DENIED);

    bench_update(EGRESS "- {host: other.test, protocol: tcp, ports: [5432], direct: true}");
    grants_rejudge(grants, entry.policy, entry.rules.generation);
    cr_assert_eq(send_from(1000, url, TH_ACK), PASSAGE_DENIED);
    ring_buffer__consume(ring);
    cr_assert(last_flow.is_cut);
}
