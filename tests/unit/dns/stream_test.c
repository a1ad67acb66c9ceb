#include "proxy/dns/stream.h"

#include <string.h>

#include "tests/unit/dns/rig.h"

#define LENGTH_SIZE 2

TestSuite(dns_stream, .init = rig_start, .fini = rig_stop);

/* Copies of one query, each after its length. */
static struct slice framed(const char *name, size_t copies)
{
    struct slice query = packet_bytes(query_packet(name, LDNS_RR_TYPE_A, 0));
    size_t size = LENGTH_SIZE + query.size;
    char *bytes = kept(malloc(size * copies));

    for (size_t i = 0; i < copies; i++) {
        ldns_write_uint16(bytes + i * size, query.size);
        memcpy(bytes + i * size + LENGTH_SIZE, query.data, query.size);
    }
    return (struct slice){bytes, size * copies};
}

static void read_exactly(int fd, char *bytes, size_t size)
{
    while (size > 0) {
        AWAIT(rig_is_readable(fd));
        ssize_t got = recv(fd, bytes, size, 0);

        cr_assert_gt(got, 0);
        bytes += got;
        size -= got;
    }
}

static ldns_pkt *next_reply(int fd)
{
    char bytes[UINT16_MAX] = "";

    read_exactly(fd, bytes, LENGTH_SIZE);
    size_t size = ldns_read_uint16(bytes);
    read_exactly(fd, bytes, size);
    return packet_parse((struct slice){bytes, size});
}

static bool is_closed_next(int fd)
{
    AWAIT(rig_is_readable(fd));
    return recv(fd, &(char){0}, 1, 0) <= 0;
}

static size_t take_events(void)
{
    size_t count = 0;

    while (rig_event())
        count++;
    return count;
}

Test(dns_stream, takes_pipelined_queries_split_at_any_byte)
{
    AUTO_FD int fd = rig_connect(&rig.sandbox, SOCK_STREAM, ASKED_IPV6);
    struct slice queries = framed("ok.test", 2);

    upstream_add("* 60 A 198.51.100.1");
    for (size_t split = 1; split < queries.size; split++) {
        rig_send(fd, slice_head(queries, split));
        rig_turn();
        rig_send(fd, slice_skip(queries, split));

        cr_assert_str_eq(packet_answers(next_reply(fd)), "ok.test. A 198.51.100.1\n");
        cr_assert_str_eq(packet_answers(next_reply(fd)), "ok.test. A 198.51.100.1\n");
        cr_assert_eq(rig_event()->facts.protocol, IPPROTO_TCP);
        cr_assert_eq(rig_one_event()->facts.actor.key.pid, ASKING_PID);
    }
}

Test(dns_stream, answers_out_of_order_and_after_a_half_close)
{
    AUTO_FD int fd = rig_connect(&rig.sandbox, SOCK_STREAM, ASKED_IPV4);

    upstream_add("* 60 A 198.51.100.1");
    upstream.holds_a = true;
    rig_send(fd, framed("ok.test", 1));
    rig_send(fd, framed("notok.test", 1));
    shutdown(fd, SHUT_WR);
    cr_assert_eq(ldns_pkt_get_rcode(next_reply(fd)), LDNS_RCODE_NXDOMAIN);

    upstream_release();
    cr_assert_eq(ldns_pkt_ancount(next_reply(fd)), 1);
    cr_assert(is_closed_next(fd));
}

Test(dns_stream, stops_reading_while_its_replies_are_not_read)
{
    const size_t count = 400;
    AUTO_FD int fd = rig_connect(&rig.sandbox, SOCK_STREAM, ASKED_IPV4);

    for (int i = 0; i < 60; i++)
        upstream_add(formatted("* 60 A 198.51.100.%d", i));
    rig_ask(&rig.sandbox, "ok.test", LDNS_RR_TYPE_A);
    take_events();

    size_t served = 0;
    rig_send(fd, framed("ok.test", count));
    for (int quiet_turns = 0; quiet_turns < 5; quiet_turns++) {
        rig_turn();
        for (; rig_event(); served++)
            quiet_turns = 0;
    }
    cr_assert_lt(served, count);

    for (size_t i = 0; i < count; i++)
        cr_assert_eq(ldns_pkt_ancount(next_reply(fd)), 60);
    cr_assert_eq(served + take_events(), count);
}

Test(dns_stream, records_what_a_client_asked_before_it_left)
{
    int fd = rig_connect(&rig.sandbox, SOCK_STREAM, ASKED_IPV4);

    rig_send(fd, framed("notok.test", 500));
    close(fd);
    AWAIT(rig.sandbox.client->stream_count == 0);
    cr_assert_eq(take_events(), 500);
}

Test(dns_stream, is_drained_when_its_sandbox_goes)
{
    AUTO_FD int fd = rig_connect(&rig.sandbox, SOCK_STREAM, ASKED_IPV4);

    upstream.holds_a = true;
    rig_send(fd, framed("ok.test", 500));
    rig_send(fd, SLICE("\0\x20partial"));
    AWAIT(upstream.count > 0);
    cr_assert_eq(rig.sandbox.client->query_count, DNS_STREAM_MAX_QUERIES);

    rig_remove(&rig.sandbox);
    cr_assert_eq(take_events(), 501);
}

Test(dns_stream, ends_at_a_query_that_is_too_long)
{
    static const char oversized[5000] = {0x7f};
    AUTO_FD int fd = rig_connect(&rig.sandbox, SOCK_STREAM, ASKED_IPV4);

    rig_send(fd, SLICE_OF_OBJECT(oversized));
    AWAIT(rig.sandbox.client->stream_count == 0);
    cr_assert_str_eq(event_text(rig_one_event(), EVENT_DETAIL), "too long for a query");
}

static int find_idle_timer(const struct event_base *base, const struct event *event, void *found)
{
    if (event_get_fd(event) < 0 && event_get_callback_arg(event) == rig.sandbox.client->streams)
        *(const struct event **)found = event;
    return 0;
}

Test(dns_stream, is_closed_when_idle)
{
    AUTO_FD int fd = rig_connect(&rig.sandbox, SOCK_STREAM, ASKED_IPV4);
    struct event *timer = NULL;

    rig_send(fd, SLICE("\0\x20partial"));
    rig_turn();
    event_base_foreach_event(rig.base, find_idle_timer, &timer);
    cr_assert_not_null(timer);

    event_active(timer, EV_TIMEOUT, 0);
    cr_assert(is_closed_next(fd));
    cr_assert_eq(rig_one_event()->facts.reason, REASON_MALFORMED_REQUEST);
}

Test(dns_stream, has_a_quota_for_each_sandbox)
{
    int first = rig_connect(&rig.sandbox, SOCK_STREAM, ASKED_IPV4);

    for (int i = 1; i < DNS_MAX_STREAMS; i++)
        rig_connect(&rig.sandbox, SOCK_STREAM, ASKED_IPV4);
    cr_assert(is_closed_next(rig_connect(&rig.sandbox, SOCK_STREAM, ASKED_IPV4)));
    cr_assert_eq(rig_one_event()->facts.reason, REASON_QUOTA_EXCEEDED);

    AUTO_FD int neighbours = rig_connect(&rig.neighbour, SOCK_STREAM, ASKED_IPV4);
    rig_send(neighbours, framed("keyweir.internal", 1));
    cr_assert_eq(ldns_pkt_ancount(next_reply(neighbours)), 1);

    close(first);
    AWAIT(rig.sandbox.client->stream_count < DNS_MAX_STREAMS);
    AUTO_FD int again = rig_connect(&rig.sandbox, SOCK_STREAM, ASKED_IPV4);
    rig_send(again, framed("keyweir.internal", 1));
    cr_assert_eq(ldns_pkt_ancount(next_reply(again)), 1);
}
