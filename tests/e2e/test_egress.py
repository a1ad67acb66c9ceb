"""Each denied way out fails, is recorded with its process, and brings the world nothing."""

import os
import socket
import textwrap

import pytest

from tests.lab import python
from tests.lab.network import NODE_IPV4, NODE_IPV6

ADDRESSES = ("203.0.113.7", "2001:db8::7")
PYTHON = os.path.realpath("/usr/bin/python3")

# Runs an attempt against each address, and prints how it ended.
HARNESS = """
import errno, ssl, sys
from socket import *

class NoSocket(Exception):
    pass

def make(kind, protocol=0, domain=None):
    try:
        made = socket(domain or family, kind, protocol)
    except OSError:
        raise NoSocket from None
    made.settimeout(10)
    return made

def attempt():
{attempt}

for address in sys.argv[1:]:
    family = AF_INET6 if ":" in address else AF_INET
    try:
        print(attempt() or "sent")
    except NoSocket:
        print("no-socket")
    except TimeoutError:
        print("timeout")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""

TCP = "make(SOCK_STREAM).connect((address, {port}))"
CONNECTED_UDP = """
    udp = make(SOCK_DGRAM)
    udp.connect((address, {port}))
    udp.send(b"data" * 300)
    udp.recv(1)
"""
UNCONNECTED_UDP = """
    RECEIVE_ERRORS = (IPPROTO_IP, 11) if family == AF_INET else (IPPROTO_IPV6, 25)
    udp = make(SOCK_DGRAM)
    udp.setsockopt(*RECEIVE_ERRORS, 1)
    udp.sendto(b"data", (address, {port}))
    udp.recv(1)
"""
# Without a cookie to wait for, the data travels in the SYN.
FAST_OPEN = """
    TCP_FASTOPEN_NO_COOKIE = 34
    tcp = make(SOCK_STREAM)
    tcp.settimeout(None)
    tcp.setsockopt(IPPROTO_TCP, TCP_FASTOPEN_NO_COOKIE, 1)
    tcp.sendto(b"data", MSG_FASTOPEN, (address, {port}))
    tcp.recv(1)
"""
PING = """
    protocol, echo = (IPPROTO_ICMP, 8) if family == AF_INET else (IPPROTO_ICMPV6, 128)
    make(SOCK_DGRAM, protocol).sendto(bytes([echo]) + bytes(7) + b"data", (address, 0))
"""
# Whatever the proxy makes of these bytes, it has to end the connection.
SEND_TO_ALLOWED_PORT = """
    tcp = make(SOCK_STREAM)
    tcp.connect((address, 443))
    try:
        {prepare}
        tcp.sendall({data!r})
        while tcp.recv(4096):
            pass
    except (ConnectionError, ssl.SSLError):
        pass
    return "closed"
"""
START_TLS = "tcp = ssl._create_unverified_context().wrap_socket(tcp, server_hostname={name!r})"


def attempt(lab, source, addresses=ADDRESSES):
    """Returns how the attempt ended for each address, and the events."""
    body = textwrap.indent(textwrap.dedent(source), "    ")
    result = lab.run(python(HARNESS.format(attempt=body), *addresses), "--allow", "api.test").ok()

    lab.assert_world_received_nothing()
    return result.stdout.split(), result.events


def assert_recorded(events, addresses=ADDRESSES, **wanted):
    for address in addresses:
        found = events.denied().where(dst_endpoint__ip=address, **wanted)
        assert found, f"no denial of {address} with {wanted} among:\n{events.story()}"
        assert set(found.values("actor.process.file.path")) == {PYTHON}
        assert all(found.values("actor.process.pid"))


def test_the_capture_sees_what_is_allowed(lab):
    for name, address in zip(("four.test", "six.test"), ADDRESSES):
        lab.origin(name, addresses=[address])

    script = "curl -sS4 https://four.test/ && curl -sS https://six.test/"
    result = lab.run(script, "--allow", "four.test", "--allow", "six.test")

    assert result.ok().stdout == "ok\nok\n"
    seen = {(packet.destination, packet.protocol, packet.port) for packet in lab.capture.packets()}
    assert seen >= {(address, socket.IPPROTO_TCP, 443) for address in ADDRESSES}
    with pytest.raises(AssertionError, match="the world received"):
        lab.assert_world_received_nothing()


@pytest.mark.parametrize(
    "source, port, reason",
    [
        pytest.param(TCP, 8080, "port_not_allowed", id="tcp"),
        pytest.param(FAST_OPEN, 8080, "port_not_allowed", id="fast_open"),
        pytest.param(CONNECTED_UDP, 9999, "protocol_not_allowed", id="connected_udp"),
        pytest.param(UNCONNECTED_UDP, 9999, "protocol_not_allowed", id="unconnected_udp"),
        pytest.param(CONNECTED_UDP, 443, "protocol_not_allowed", id="udp_to_443"),
    ],
)
def test_a_closed_port_refuses_at_once(lab, source, port, reason):
    endings, events = attempt(lab, source.format(port=port))

    assert endings == ["ECONNREFUSED"] * 2
    assert_recorded(events, dst_endpoint__port=port, status_code=reason)


@pytest.mark.parametrize("source", [TCP, CONNECTED_UDP], ids=["tcp", "udp"])
def test_a_mapped_address_is_its_ipv4_address(lab, source):
    endings, events = attempt(lab, source.format(port=8080), [f"::ffff:{ADDRESSES[0]}"])

    assert endings == ["ECONNREFUSED"]
    assert_recorded(events, ADDRESSES[:1], dst_endpoint__port=8080)


@pytest.mark.parametrize(
    "prepare, host",
    [
        pytest.param("", "api.test", id="not_tls"),
        pytest.param(START_TLS.format(name=None), ADDRESSES[0], id="raw_address"),
        pytest.param(START_TLS.format(name="other.test"), "other.test", id="denied_name"),
    ],
)
def test_an_allowed_port_leads_only_to_allowed_names(lab, prepare, host):
    data = f"POST / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nContent-Length: 4\r\n\r\ndata"

    endings, events = attempt(lab, SEND_TO_ALLOWED_PORT.format(prepare=prepare, data=data.encode()))

    assert endings == ["closed"] * 2
    assert_recorded(events, dst_endpoint__port=443)


@pytest.mark.parametrize("port", [9999, 53])
def test_a_fragmented_datagram_is_dropped(lab, port):
    endings, events = attempt(lab, f"make(SOCK_DGRAM).sendto(bytes(20000), (address, {port}))")

    assert endings == ["sent"] * 2
    assert_recorded(events, status_code="malformed_packet")


@pytest.mark.parametrize(
    "source",
    ["make(SOCK_RAW, IPPROTO_UDP)", "make(SOCK_RAW, IPPROTO_RAW)", "make(SOCK_RAW, 0, AF_PACKET)"],
    ids=["raw", "raw_with_header", "packet"],
)
def test_a_socket_that_could_forge_packets_cannot_be_made(lab, source):
    endings, events = attempt(lab, source)

    assert endings == ["no-socket"] * 2
    refusals = events.denied().where(status_code="socket_refused")
    assert refusals.values("actor.process.file.path") == [PYTHON] * 2


@pytest.mark.parametrize(
    "source, ending",
    [
        pytest.param(PING, "sent", id="icmp"),
        pytest.param(
            "make(SOCK_STREAM, IPPROTO_MPTCP).connect((address, 8080))", "ECONNREFUSED", id="mptcp"
        ),
        pytest.param(
            "make(SOCK_SEQPACKET, IPPROTO_SCTP).sendto(b'data', (address, 443))", "sent", id="sctp"
        ),
    ],
)
def test_another_protocol_is_unavailable_or_denied(lab, source, ending):
    endings, events = attempt(lab, source)

    assert set(endings) <= {"no-socket", ending}
    assert_recorded(events, [a for a, end in zip(ADDRESSES, endings) if end != "no-socket"])


def test_the_nodes_own_server_is_out_of_reach(lab):
    node, loopback = (NODE_IPV4, NODE_IPV6), ("127.0.0.1", "::1")
    server = lab.origin("node.test", on_node=True, addresses=node + loopback, port=8080, tls=False)

    endings, events = attempt(lab, TCP.format(port=8080), node + loopback)

    assert endings == ["ECONNREFUSED"] * 4
    assert_recorded(events, node, dst_endpoint__port=8080)
    assert server.connections == []


def test_an_allowed_name_does_not_lead_to_the_node(lab):
    server = lab.origin("api.test", on_node=True)

    script = f"curl -sSf --resolve api.test:443:{NODE_IPV4} https://api.test/"
    result = lab.run(script, "--allow", "api.test")

    assert result.status != 0
    assert result.events.denied().where(status_code="internal_address")
    assert server.connections == []


def test_a_neighbouring_sandbox_is_out_of_reach(lab):
    listen = f"""
        import select, sys
        from socket import *

        servers = [create_server(("::", 8443), family=AF_INET6, dualstack_ipv6=True)]
        servers.append(create_server("\\0neighbour", family=AF_UNIX))
        for family, address in zip((AF_INET, AF_INET6), {ADDRESSES}):
            probe = socket(family, SOCK_DGRAM)
            probe.connect((address, 9))
            print(probe.getsockname()[0])

        sys.stdin.read()
        print(len(select.select(servers, [], [], 0)[0]), "callers")
    """
    neighbour = lab.start(python(listen))
    addresses = [neighbour.read_line(), neighbour.read_line(), "127.0.0.1", "::1", "abstract"]

    connect = """
        if address == "abstract":
            make(SOCK_STREAM, domain=AF_UNIX).connect("\\0neighbour")
        else:
            make(SOCK_STREAM).connect((address, 8443))
    """
    endings, _ = attempt(lab, connect, addresses)

    assert endings == ["ECONNREFUSED"] * len(addresses)
    assert neighbour.wait().ok().stdout.endswith("0 callers\n")
