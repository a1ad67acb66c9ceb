"""DNS through a real sandbox, judged by what the world's resolver received."""

import json
import shutil
import subprocess
import textwrap

import dns.message
import dns.rcode
import dns.rrset
import pytest

from tests.lab import ALLOWED, DENIED, python
from tests.lab.fixtures import require
from tests.lab.network import NODE_IPV4, RESOLVER_IPV4, RESOLVER_IPV6

GATEWAY = "169.254.107.1"
NEW_NAMES_QUOTA = 1000
SEARCH_DOMAINS = "svc.cluster.test cluster.test"

# dnspython refuses a reply that comes from another address than it asked.
PRELUDE = f"""
import json, socket, dns.edns, dns.flags, dns.message, dns.query, dns.rcode, dns.rrset

def query(name, kind="A", **options):
    return dns.message.make_query(name, kind, **options)

def ask(message, how=dns.query.udp, where="{GATEWAY}"):
    reply = how(message, where, timeout=20)
    print(json.dumps({{
        "rcode": dns.rcode.to_text(reply.rcode()),
        "data": sorted(record.to_text() for records in reply.answer for record in records),
        "truncated": bool(reply.flags & dns.flags.TC),
        "errors": [option.code for option in reply.options if option.otype == dns.edns.EDE],
    }}))
"""

RESOLVE_IN_C = """
#include <netdb.h>
int main(int count, char **words)
{
    struct addrinfo *found;
    return getaddrinfo(words[1], 0, 0, &found) != 0;
}
"""


def client(source):
    return python(PRELUDE + textwrap.dedent(source))


def replies(result):
    return [json.loads(line) for line in result.ok().stdout.splitlines()]


def test_a_lookup_is_recorded_with_its_process_and_answers(lab):
    lab.resolver.point("api.test", "198.51.100.7", ttl=30)

    result = lab.run(["getent", "ahostsv4", "api.test"], "--allow", "api.test")

    assert result.ok().stdout.startswith("198.51.100.7 ")
    assert [(query.name, query.type) for query in lab.resolver.queries] == [("api.test", "A")]
    event = result.events.one("dns.query", query__hostname="api.test", action_id=ALLOWED)
    assert event.at("actor.process.file.path") == "/usr/bin/getent"
    assert event["answers"] == [{"type": "A", "ttl": 30, "rdata": "198.51.100.7"}]


def test_a_denied_name_leaves_by_no_transport_and_no_address(lab):
    script = f"""
        for where in ("{GATEWAY}", "{RESOLVER_IPV4}", "203.0.113.9", "{RESOLVER_IPV6}"):
            for how in (dns.query.udp, dns.query.tcp):
                ask(query("stolen.other.test", use_edns=0), how, where)
    """
    result = lab.run(client(script), "--allow", "api.test")

    assert [(each["rcode"], each["errors"]) for each in replies(result)] == [("NXDOMAIN", [15])] * 8
    events = result.events.where("dns.query", query__hostname="stolen.other.test", action_id=DENIED)
    assert events.values("connection_info.protocol_name") == ["udp", "tcp"] * 4
    assert all(events.values("actor.process.pid"))
    assert "--allow stolen.other.test" in result.stderr
    lab.assert_world_received_nothing()


def test_a_denied_name_as_sni_or_host_is_not_looked_up(lab):
    script = """
        curl -sk --resolve sni.test:443:198.51.100.7 https://sni.test/
        curl -sk --resolve api.test:443:198.51.100.7 -H 'Host: host.test' https://api.test/
    """
    result = lab.run(script, "--allow", "api.test")

    assert {"sni.test", "host.test"} <= set(result.events.denied().values("dst_endpoint.hostname"))
    assert set(lab.resolver.names()) <= {"api.test"}


def test_nothing_but_the_name_reaches_the_resolver(lab):
    lab.resolver.point("*.wild.test", "198.51.100.7")
    script = r"""
        padded = query("A.wILd.TeST", options=[dns.edns.GenericOption(65001, b"hidden")])
        padded.additional.append(dns.rrset.from_text("hidden.test.", 1, "IN", "TXT", "hidden"))
        ask(padded)

        two = query("b.wild.test")
        two.question += query("hidden.wild.test").question
        with socket.socket(type=socket.SOCK_DGRAM) as udp:
            udp.sendto(two.to_wire(), ("198.51.100.53", 53))
            assert dns.message.from_wire(udp.recv(512)).rcode() == dns.rcode.FORMERR

        ask(query(r"hidden\.dot.wild.test"))
        ask(query(r"hidden\027[2J.wild.test"))
        ask(query("hidden.wild.test", rdclass="CH"))
        ask(query("hidden.wild.test", "TXT"))
        ask(query("hidden.wild.test", "HTTPS"))
    """
    result = lab.run(client(script), "--allow", "*.wild.test")

    rcodes = [each["rcode"] for each in replies(result)]
    assert rcodes == ["NOERROR", "NXDOMAIN", "NXDOMAIN", "REFUSED", "NOERROR", "NOERROR"]
    assert [(query.name, query.type) for query in lab.resolver.queries] == [("a.wild.test", "A")]
    assert not [packet for packet in lab.capture.packets() if b"hidden" in packet.data]
    assert len(result.events.where("dns.query", status_code="malformed_request")) == 4
    assert "\x1b" not in result.stderr


def searching_with_glibc(lab):
    return f"LOCALDOMAIN='{SEARCH_DOMAINS}' RES_OPTIONS=ndots:5 getent ahosts api.test"


def searching_with_musl(lab):
    """musl takes its search list only from a file, so this copy of it is told of another."""
    require(bool(shutil.which("musl-gcc")), "needs musl-tools")
    source = lab.write("resolve.c", RESOLVE_IN_C)
    program = source.with_suffix("")
    subprocess.run(["musl-gcc", "-static", "-o", program, source], check=True)
    program.write_bytes(program.read_bytes().replace(b"/etc/resolv.conf", b"./my-resolv.conf"))
    lab.write("my-resolv.conf", f"nameserver {GATEWAY}\nsearch {SEARCH_DOMAINS}\noptions ndots:5\n")
    return "./resolve api.test"


@pytest.mark.parametrize("command", [searching_with_glibc, searching_with_musl])
def test_a_search_list_finds_the_name_and_is_no_violation(lab, command):
    lab.host("api.test")
    lab.resolv_conf.write_text(f"nameserver {RESOLVER_IPV4}\nsearch {SEARCH_DOMAINS}\n")

    result = lab.run(command(lab), "--allow", "api.test").ok()

    assert lab.resolver.names() == ["api.test"]
    expansions = result.events.where(status_code="search_expansion").values("query.hostname")
    assert set(expansions) == {"api.test.svc.cluster.test", "api.test.cluster.test"}
    assert "cluster.test" not in result.stderr


def test_long_answers_move_to_tcp_on_both_sides_in_the_release_build(lab):
    addresses = sorted(f"2001:db8::{number}" for number in range(1, 61))
    lab.resolver.point("many.test", *addresses)
    script = """
        ask(query("many.test", "AAAA"))
        ask(query("many.test", "AAAA"), dns.query.tcp)
    """
    datagram, stream = replies(lab.run(client(script), "--allow", "many.test", release=True))

    assert datagram["truncated"] and not stream["truncated"]
    assert stream["data"] == addresses
    assert [query.transport for query in lab.resolver.queries] == ["udp", "tcp"]


def test_an_answer_holds_only_the_chain_and_allows_nothing_more(lab):
    def with_a_stowaway(query):
        reply = lab.resolver.answer(query)
        reply.answer.append(dns.rrset.from_text("other.test.", 60, "IN", "A", "198.51.100.66"))
        return reply

    lab.resolver.set("api.test", "CNAME", "edge.test")
    lab.resolver.point("edge.test", "198.51.100.7")
    lab.resolver.handlers["api.test"] = with_a_stowaway

    script = 'ask(query("api.test")); ask(query("edge.test"))'
    chain, target = replies(lab.run(client(script), "--allow", "api.test"))

    assert chain["data"] == ["198.51.100.7", "edge.test."]
    assert target["rcode"] == "NXDOMAIN"
    assert lab.resolver.names() == ["api.test"]


def test_a_node_without_ipv6_gives_no_aaaa_records(lab):
    lab.host("api.test")
    lab.node.shell("ip -6 route delete default")

    (reply,) = replies(lab.run(client('ask(query("api.test", "AAAA"))'), "--allow", "api.test"))

    assert (reply["rcode"], reply["data"]) == ("NOERROR", [])


def test_an_internal_address_stays_hidden_and_the_client_learns_why(lab):
    origin = lab.origin("inside.test", on_node=True)

    result = lab.run(
        "getent ahosts inside.test; curl -sS https://inside.test/", "--allow", "inside.test"
    )

    assert result.stdout.startswith(GATEWAY) and "internal_address" in result.stdout
    assert NODE_IPV4 not in result.stdout
    assert not origin.connections


def test_a_second_resolver_stands_in_and_a_fault_is_servfail(lab):
    def fail(query):
        reply = dns.message.make_response(query.message)
        reply.set_rcode(dns.rcode.REFUSED)
        return reply

    lab.resolver.point("api.wild.test", "198.51.100.7")
    lab.resolver.handlers["broken.wild.test"] = fail
    lab.resolv_conf.write_text(f"nameserver 198.51.100.54\nnameserver {RESOLVER_IPV6}\n")

    script = 'ask(query("api.wild.test")); ask(query("broken.wild.test"))'
    result = lab.run(client(script), "--allow", "*.wild.test")

    assert [each["rcode"] for each in replies(result)] == ["NOERROR", "SERVFAIL"]
    result.events.one("dns.query", status_code="lookup_failed", query__hostname="broken.wild.test")


def test_silence_from_either_side_comes_to_an_end(lab):
    lab.resolver.handlers["api.test"] = lambda query: None
    script = f"""
        idle = socket.create_connection(("{GATEWAY}", 53))
        ask(query("api.test"), dns.query.tcp)
        assert idle.recv(1) == b""
    """
    result = lab.run(client(script), "--allow", "api.test")

    assert [each["rcode"] for each in replies(result)] == ["SERVFAIL"]
    assert "in time" in result.events.one("dns.query")["status_detail"]
    assert len(lab.resolver.queries) > 1


def test_names_under_a_wildcard_are_capped(lab):
    lab.resolver.point("*.wild.test", "198.51.100.7")
    script = f"""
        for number in range({NEW_NAMES_QUOTA + 50}):
            ask(query(f"n{{number}}.wild.test"))
    """
    result = lab.run(client(script), "--allow", "*.wild.test")

    rcodes = [each["rcode"] for each in replies(result)]
    assert rcodes == ["NOERROR"] * NEW_NAMES_QUOTA + ["SERVFAIL"] * 50
    assert len(lab.resolver.names()) == NEW_NAMES_QUOTA
    assert len(result.events.where("dns.query", status_code="quota_exceeded")) == 50


def test_queries_sent_just_before_the_end_are_recorded(lab):
    script = f"""
        import os
        udp = socket.socket(type=socket.SOCK_DGRAM)
        tcp = socket.create_connection(("{GATEWAY}", 53))
        wires = [query(f"n{{number}}.other.test").to_wire() for number in range(300)]
        tcp.sendall(b"".join(len(wire).to_bytes(2) + wire for wire in wires))
        for wire in wires:
            udp.sendto(wire, ("{GATEWAY}", 53))
        os._exit(0)
    """
    result = lab.run(client(script), "--quiet", policy="version: 1").ok()

    assert len(result.events.where("dns.query", action_id=DENIED)) == 600
    lab.assert_world_received_nothing()
