"""The proxy as an HTTP intermediary, between real clients and what an origin really receives."""

import gzip
import hashlib
import json
import os

import pytest

from tests.lab import ALLOWED, DENIED, Response, pattern_sha256, python, wait_until
from tests.lab.waiting import IS_EMULATED

ALLOW = ("--allow", "api.test")

RULES = """
    version: 1
    egress:
      - host: api.test
        http:
          - allow: GET /ok/**
          - allow: GET /@scope%2fpkg
"""


def test_requests_share_one_connection_on_each_side(lab, api):
    result = lab.run("curl -sS 'https://api.test/[1-3]'; curl -sS https://api.test/4", *ALLOW)

    assert result.ok().stdout == "ok\n" * 4
    assert [request.target for request in api.requests] == ["/1", "/2", "/3", "/4"]
    assert len(api.connections) == 1
    assert len(result.events.where("network.connect", action_id=ALLOWED)) == 2
    assert result.events.where("http.request").values("actor.process.name") == ["curl"] * 4


def test_a_denied_request_gets_a_problem_and_the_origin_nothing(lab, api):
    result = lab.run("curl -sSi -d data 'https://api.test/ok/1?key=x'", policy=RULES)

    head, body = result.ok().stdout.split("\r\n\r\n")
    problem = json.loads(body)
    assert head.startswith("HTTP/2 403 ") and "content-type: application/problem+json" in head
    assert problem["reason"] == "no_rule_matched"
    assert "POST /ok/1 to api.test" in problem["detail"]
    assert "allow:" in problem["hint"]
    assert api.connections == []
    result.events.one("http.request", action_id=DENIED, firewall_rule__uid=problem["rule"])


def test_a_path_goes_raw_and_only_if_every_reading_is_allowed(lab, api):
    allowed = ["/@scope%2fpkg", "/ok/a%20b?c=/../d"]
    refused = ["/ok/%2e%2e/admin", "/ok/..%2fadmin", "/ok/..;/admin", "//admin", "/ok/..\\admin"]
    curl = "curl -sS --path-as-is -o /dev/null -w '%{http_code} '"
    script = "\n".join(f"{curl} 'https://api.test{path}'" for path in allowed + refused)
    script += f"\n{curl} -H 'X-HTTP-Method-Override: DELETE' https://api.test/ok/1"

    result = lab.run(script, policy=RULES)

    assert result.ok().stdout.split() == ["200"] * len(allowed) + ["403"] * (len(refused) + 1)
    assert [request.target for request in api.requests] == allowed


@pytest.mark.parametrize("release", [False, True], ids=["sanitized", "release"])
def test_large_bodies_pass_unchanged_both_ways(lab, api, secret, release):
    size = 64 << 20 if release and not IS_EMULATED else 8 << 20
    script = f"""
        set -e
        curl -sS https://api.test/chunked/{size} -o /tmp/body
        curl -sS -T /tmp/body https://api.test/upload
        curl -sS -T - https://api.test/upload < /tmp/body
    """

    result = lab.run(script, "--secret", "T@api.test", env={"T": secret}, release=release)

    assert result.ok().stdout == f"{size} {pattern_sha256(size)}\n" * 2
    assert [r.header("Transfer-Encoding") for r in api.requests] == [None, None, "chunked"]
    assert {r.header("Authorization") for r in api.requests} == {f"Bearer {secret}"}


def test_a_compressed_body_and_a_redirect_are_left_to_the_client(lab, api):
    body = gzip.compress(os.urandom(1000))
    headers = {"Content-Encoding": "gzip", "Location": "/next", "Alt-Svc": 'h3=":443"'}
    api.routes["/moved"] = lambda request: Response(body, 302, headers)

    result = lab.run("curl -sS -D /dev/stderr https://api.test/moved | sha256sum", *ALLOW)

    assert result.ok().stdout.split()[0] == hashlib.sha256(body).hexdigest()
    assert "location: /next" in result.stderr and "alt-svc" not in result.stderr
    assert len(api.requests) == 1


def test_a_stream_is_passed_on_before_it_ends(lab, api):
    running = lab.start("curl -sSN https://api.test/stream", *ALLOW)

    assert running.read_line() == "first"
    api.resume.set()
    assert running.wait().ok().stdout == "first\nlast\n"


def test_a_stream_that_is_cut_is_an_error_to_the_client(lab):
    def cut(connection):
        connection.read_request()
        connection.send(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\nabc")

    lab.raw_origin("api.test", cut)

    result = lab.run("curl -s https://api.test/", *ALLOW)

    assert result.stdout == "abc" and result.status != 0


def test_an_early_refusal_reaches_a_client_that_reads_only_after_sending(lab):
    def refuse(connection):
        connection.read_head()
        connection.send(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    lab.raw_origin("api.test", refuse)
    source = """
        import http.client
        connection = http.client.HTTPSConnection("api.test")
        connection.request("PUT", "/", bytes(32 << 20))
        print(connection.getresponse().status)
    """

    assert lab.run(python(source), *ALLOW).ok().stdout == "413\n"


def test_a_write_after_an_idle_close_goes_once_on_a_new_connection(lab):
    def answer_once(connection):
        connection.read_request()
        connection.send(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n")

    origin = lab.raw_origin("api.test", answer_once)
    script = "curl -sS https://api.test/; read go; curl -sS -d x https://api.test/"
    running = lab.start(script, *ALLOW)

    assert running.read_line() == "ok"
    wait_until(lambda: origin.connections[0].closed, "the origin's close")
    assert running.wait("\n").ok().stdout == "ok\nok\n"
    assert [request.method for request in origin.requests] == ["GET", "POST"]


def test_plain_http_goes_by_host_and_h2c_is_ignored(lab):
    first, second = (lab.origin(name, tls=False) for name in ("a.test", "b.test"))
    script = """
        curl -sS --http2 http://a.test/h2c
        curl -sS -H 'Host: b.test' http://a.test/by-host
        curl -sS -H 'Host: denied.test' http://a.test/
    """

    result = lab.run(script, "--allow", "http://a.test", "--allow", "http://b.test")

    assert result.ok().stdout.startswith("ok\nok\n")
    assert [(r.target, r.header("Upgrade")) for r in first.requests] == [("/h2c", None)]
    assert [request.target for request in second.requests] == ["/by-host"]
    assert not any("denied" in name for name in lab.resolver.names())
    result.events.one("network.connect", action_id=DENIED, status_code="host_not_allowed")


def test_further_addresses_are_tried_but_never_an_internal_one(lab):
    inside = lab.origin("inside.test", on_node=True)
    origin = lab.origin("api.test", addresses=["2001:db8::7"])
    lab.resolver.point("api.test", inside.addresses[0], "198.51.100.7", "2001:db8::7")

    result = lab.run("curl -sS https://api.test/", *ALLOW)

    assert result.ok().stdout == "ok\n"
    assert len(origin.requests) == 1
    assert inside.connections == []


def test_an_internal_host_is_refused_without_telling_its_address(lab):
    inside = lab.origin("api.test", on_node=True)

    result = lab.run("curl -sS https://api.test/", *ALLOW)

    assert json.loads(result.ok().stdout)["reason"] == "internal_address"
    assert not any(address in result.stdout for address in inside.addresses)
    assert inside.connections == []
    result.events.one("network.connect", action_id=DENIED, status_code="internal_address")


def test_a_name_that_does_not_resolve_is_a_bad_gateway(lab):
    result = lab.run("curl -sS --resolve api.test:443:198.51.100.7 https://api.test/", *ALLOW)

    assert json.loads(result.ok().stdout)["reason"] == "lookup_failed"
    result.events.one("http.request", action_id=ALLOWED, http_response__code=502)


def test_many_requests_at_once_are_each_served_and_recorded(lab, api):
    # An emulator cannot finish 200 handshakes within the proxy's 30 seconds for each.
    count = 50 if IS_EMULATED else 200
    script = f"curl -s --parallel --parallel-immediate --parallel-max {count} "

    result = lab.run(script + f"'https://api.test/[1-{count}]'", *ALLOW, release=True)

    assert result.ok().stdout == "ok\n" * count
    assert len(result.events.where("http.request", http_response__code=200)) == count
