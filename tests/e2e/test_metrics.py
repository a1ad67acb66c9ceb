"""What /metrics counts, and how its port is served."""

import re
import socket
from contextlib import closing

from tests.lab import python, wait_until
from tests.lab.metrics import ADDRESS, PORT, Endpoint
from tests.lab.system import CHECKOUT

POLICY = {
    "version": 1,
    "egress": [{"host": "api.test", "credential": "api-key", "http": [{"allow": "GET /**"}]}],
    "credentials": {"api-key": {"from": "env:KEY", "placeholder": {"env": "KEY"}}},
}
FLOOD = """
import socket
for _ in range(300):
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("198.51.100.7", 9))
"""


def documented():
    """From each family in the manual to its type and labels."""
    text = (CHECKOUT / "docs/metrics.md").read_text()
    rows = re.findall(r"^\| `keyweir_(\w+)` \| (\w+) \|([^|]*)\|", text, re.MULTILINE)
    return {name: (kind, set(re.findall(r"`(\w+)`", labels))) for name, kind, labels in rows}


def test_what_sandboxes_do_is_counted_and_outlives_the_helpers(lab, api, secret):
    agent = lab.agent({"metrics": ADDRESS, "max_sandboxes": 2, "quotas": {"events": 20}})
    endpoint = Endpoint(lab.node)
    endpoint.wait_ready()
    idle = endpoint.scrape()
    served = {name: (kind, idle.label_names(name)) for name, kind in idle.types.items()}
    assert served == documented()
    assert idle("verdicts_total") == idle("events_lost_total") == idle("sandboxes") == 0

    guest = lab.guest("private-name", cgroup=True).attach(POLICY, secrets={"api-key": secret})
    other = lab.guest().attach(runtime="microvm")
    agent.quarantine(other.name)
    guest.run(
        "curl -s https://api.test/ https://api.test/echo; curl -s -X DELETE https://api.test/;"
        "getent ahostsv4 other.test; curl -s 198.51.100.7:22"
    )

    page = endpoint.scrape()
    assert page("verdicts_total", kind="http", action="allowed", reason="allowed") == 2
    assert page("verdicts_total", kind="http", action="denied", reason="no_rule_matched") == 1
    assert page("verdicts_total", kind="dns", action="denied", reason="host_not_allowed") >= 1
    assert page("verdicts_total", enforced_by="kernel", reason="port_not_allowed") == 1
    assert page("credential_uses_total", credential="api-key") == page("credential_uses_total") == 2
    assert page("findings_total", finding="secret_echoed") == page("findings_total") == 1
    assert page("origin_response_duration_seconds_count") == 2
    assert page("request_judging_duration_seconds_count") == 3
    assert page("dns_lookup_duration_seconds_bucket", le="+Inf") >= 1
    assert page("attach_duration_seconds_count") == 2 and page("attach_duration_seconds_sum") > 0
    assert page("api_requests_total") == page("api_request_duration_seconds_count") > 3
    assert page("sandboxes", runtime="container", state="running") == 1
    assert page("sandboxes", runtime="microvm", state="quarantined") == 1
    assert page("sandboxes") == page("sandboxes_limit") == 2
    for each in agent.sandboxes():
        for area, coverage in each["coverage"].items():
            labels = {"runtime": each["runtime"], "area": area, "level": coverage["level"]}
            assert page("sandbox_coverage", **labels) == 1, labels
    assert page("bpf_map_entries", map="cgroups") == 1
    assert 0 < page("bpf_map_entries", map="flows") < page("bpf_map_limit_entries", map="flows")
    assert not re.search(f"{secret}|private-name|api\\.test", page.text)

    # Most of these have no event, and each is counted all the same.
    guest.run(python(FLOOD)).ok()
    agent.detach(guest.name)
    page = endpoint.scrape()
    assert page("verdicts_total", enforced_by="kernel", reason="protocol_not_allowed") == 300
    gaps = agent.events().where("finding.gap")
    assert page("events_lost_total") == sum(gaps.values("unmapped.lost")) > 0
    assert page("gaps_total") == len(gaps)
    assert page("sandboxes", state="closed") == page("sandbox_coverage", area="network") == 1

    for pid in agent.parts(""):
        agent.kill_part(pid)
    later = endpoint.scrape()
    assert all(later.samples[series] >= value for series, value in page.counters().items())
    assert later("helper_restarts_total", helper="proxy") == 2
    assert later("helper_restarts_total", helper="exporter") == 1
    assert later("gaps_total", cause="exporter_lost") >= 1


def exchange(endpoint, request):
    with closing(endpoint.connect()) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def test_the_port_is_bounded_shut_to_sandboxes_and_moved_by_a_reload(lab, agent):
    endpoint, moved = Endpoint(lab.node), Endpoint(lab.node, PORT + 1)
    lab.host("node.test", addresses=["127.0.0.1"])
    entry = {"host": "node.test", "protocol": "http", "addresses": ["127.0.0.1"]}
    guest = lab.guest().attach({"version": 1, "egress": [entry | {"ports": [PORT, PORT + 1]}]})
    assert not endpoint.is_open()

    agent.reload({"metrics": ADDRESS})
    wait_until(endpoint.is_open, "the metrics port")
    endpoint.wait_ready()
    assert "control_api" in guest.run(f"curl -s http://node.test:{PORT}/metrics").stdout

    with closing(endpoint.client()) as client:
        for method, target, status in (
            ("GET", "/metrics?x=1", 200),
            ("HEAD", "/metrics", 200),
            ("GET", "/healthz", 200),
            ("GET", "/v1/sandboxes", 404),
            ("DELETE", "/metrics", 405),
        ):
            client.request(method, target)
            answer = client.getresponse()
            assert (answer.status, answer.will_close) == (status, False)
            assert bool(answer.read()) == (method != "HEAD")
    assert exchange(endpoint, b"\x16\3\1 no HTTP\r\n\r\n").startswith(b"HTTP/1.1 400 ")
    scrape = b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n"
    assert exchange(endpoint, scrape * 3).count(b"\nkeyweir_ready ") == 3

    idlers = [lab.enter_context(endpoint.connect()) for _ in range(100)]
    for idler in idlers[50:]:
        idler.sendall(scrape)
    assert endpoint.scrape()("build_info") == 1
    assert all(idler.recv(1) == b"" for idler in idlers[:36])

    with closing(lab.node.socket(socket.AF_INET, socket.SOCK_STREAM)) as squatter:
        squatter.bind(("127.0.0.1", PORT + 1))
        squatter.listen()
        agent.reload({"metrics": f"127.0.0.1:{PORT + 1}"})
        refusal = agent.wait_event("agent.reload", status_id=2)
        assert f"`metrics`: cannot listen on 127.0.0.1 port {PORT + 1}" in refusal.at("message")
        assert endpoint.get("/healthz")[0] == 200

    agent.reload()
    wait_until(moved.is_open, "the other port")
    assert moved.scrape()("verdicts_total", reason="control_api", kind="http") == 1
    assert not endpoint.is_open()
    assert "control_api" in guest.run(f"curl -s http://node.test:{PORT + 1}/metrics").stdout

    agent.reload({})
    wait_until(lambda: not moved.is_open(), "the port to close")
    wait_until(lambda: "kw-sb-" not in lab.node.shell("ip link"), "the canary's link to go")
