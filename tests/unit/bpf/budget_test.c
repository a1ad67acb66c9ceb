/* What keeps one sandbox from using up what all of them share. */
#include "tests/unit/bpf/bench.h"
#include "userspace/base/clock.h"

/* So slow that no test lasts long enough to earn one more. */
#define INTERVAL (3600 * NANOSECONDS_PER_SECOND)
#define BURST 8

static void start(void)
{
    bench_start(EGRESS "- {host: api.test}\n"
                       "- {cidr: 198.51.100.0/24, protocol: udp, ports: [123]}\n",
                OWNER);
}

TestSuite(budget, .init = start, .fini = bench_stop);

static void limit(enum budget budget)
{
    struct node_rules rules = {0};

    rules.paces[budget] = (struct pace){INTERVAL, BURST * INTERVAL - INTERVAL / 2};
    cr_assert_eq(
        bpf_map_update_elem(programs_map(programs, "node_rules"), &(uint32_t){0}, &rules, BPF_ANY),
        0);
}

static void hand_interface_to_neighbour(void)
{
    datapath_close(programs, &entry);
    entry.rules.sandbox = NEIGHBOUR;
    cr_assert_eq(datapath_add(programs, &entry), 0);
}

Test(budget, each_way_into_a_worker_has_its_own)
{
    const char *const urls[] = {
        [BUDGET_LOOKUPS] = "udp://198.51.100.7:53",
        [BUDGET_DATAGRAMS] = "udp://198.51.100.7:123",
        [BUDGET_CONNECTIONS] = "tcp://198.51.100.7:443",
    };

    for (enum budget budget = BUDGET_LOOKUPS; budget < BUDGET_COUNT; budget++) {
        limit(budget);
        for (int i = 0; i < BURST; i++)
            cr_assert_neq(send_from(1000, urls[budget], TH_SYN), PASSAGE_DENIED);

        cr_assert_eq(send_from(1000, urls[budget], TH_SYN), PASSAGE_DENIED);
        assert_denied(REASON_QUOTA_EXCEEDED);
    }
    cr_assert_eq(send_from(1000, urls[BUDGET_CONNECTIONS], TH_ACK), PASSAGE_INSPECTED);
}

Test(budget, a_flood_of_records_is_counted_and_leaves_room_for_denials_and_neighbours)
{
    const int flood = 100;

    limit(BUDGET_RECORDS);
    for (int i = 0; i < flood; i++) {
        struct frame frame = frame_build(
            &(struct segment){families->origin, families->guest, IPPROTO_TCP, 5000, 22, TH_SYN});

        send_in(&frame);
    }

    int kept = ring_buffer__consume(ring);
    cr_assert(kept > 0 && kept < BURST);
    cr_assert_eq(state_of(SANDBOX).lost_records, (uint64_t)(flood - kept));
    cr_assert_eq(open_flow("tcp://198.51.100.7:22"), PASSAGE_DENIED);
    assert_denied(REASON_PORT_NOT_ALLOWED);

    hand_interface_to_neighbour();
    for (int i = 0; i < BURST; i++)
        open_flow("tcp://198.51.100.7:22");
    cr_assert_eq(ring_buffer__consume(ring), BURST);
}

static void assure_until(uint64_t until)
{
    cr_assert_eq(bpf_map_update_elem(programs_map(programs, "assurance"), &(uint32_t){0},
                                     &(struct assurance){until}, BPF_ANY),
                 0);
}

Test(budget, a_strict_node_passes_a_direct_flow_only_with_its_record)
{
    const char *url = "tcp://198.51.100.7:5432";
    struct node_rules rules = {.refuses_unrecorded = true};
    int passed = 0;

    bench_update(EGRESS "- {cidr: 198.51.100.0/24, protocol: tcp, ports: [5432], direct: true}\n");
    rules.paces[BUDGET_RECORDS] = (struct pace){INTERVAL, BURST * INTERVAL};
    cr_assert_eq(datapath_learn_addresses(programs), 0);
    cr_assert_eq(
        bpf_map_update_elem(programs_map(programs, "node_rules"), &(uint32_t){0}, &rules, BPF_ANY),
        0);

    assure_until(clock_now());
    cr_assert_eq(open_flow(url), PASSAGE_DENIED);
    assert_denied(REASON_RECORD_UNAVAILABLE);

    assure_until(FOR_GOOD);
    for (; passed <= BURST && open_flow(url) == PASSAGE_DIRECT; passed++)
        cr_assert_eq(ring_buffer__consume(ring), 1);
    cr_assert(passed > 0 && passed < BURST);
    assert_denied(REASON_RECORD_UNAVAILABLE);
    cr_assert_eq(state_of(SANDBOX).lost_records, 0);
}

Test(budget, a_sandbox_holds_no_more_flows_than_it_leaves_free)
{
    const int64_t left_free = 10;
    const struct kernel_tally counts = {programs_constants(programs)->flow_capacity - left_free};

    cr_assert_eq(bpf_map_update_elem(programs_map(programs, KERNEL_TALLY_SECTION), &(uint32_t){0},
                                     &counts, BPF_ANY),
                 0);

    while (open_flow("tcp://198.51.100.7:443") != PASSAGE_DENIED)
        continue;
    assert_denied(REASON_QUOTA_EXCEEDED);
    cr_assert_eq(state_of(SANDBOX).flows, left_free / 2);

    hand_interface_to_neighbour();
    open_flow("tcp://198.51.100.7:443");
    cr_assert_eq(state_of(NEIGHBOUR).flows, 1);
}
