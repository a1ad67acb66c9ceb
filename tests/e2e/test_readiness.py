"""/readyz follows the path that a sandbox's packets and events take."""

import json
import os
import signal
from contextlib import contextmanager

from tests.lab import wait_until
from tests.lab.metrics import ADDRESS, Endpoint


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    yield
    os.kill(pid, signal.SIGCONT)


def find_link(lab, prefix):
    links = json.loads(lab.node.shell("ip -json link"))
    return next(link for link in links if link["ifname"].startswith(prefix))


def test_each_broken_part_is_named_until_it_works_again(lab):
    agent = lab.agent({"metrics": ADDRESS})
    endpoint = Endpoint(lab.node)
    endpoint.wait_ready()
    assert endpoint.get("/readyz")[1] == "ok\ntc: ok\nrecord: ok\ngateway: ok\nproxy: ok\ndns: ok\n"
    before = agent.events()

    with stopped(agent.parts("proxy")[1]):
        text = endpoint.wait_for("/readyz", 503, "proxy: failed: worker 1 did not accept")
        assert "dns: failed: worker 1 did not answer" in text and "gateway: ok" in text
        assert endpoint.get("/healthz")[0] == 200
        assert endpoint.scrape()("ready") == 0
    endpoint.wait_ready()

    with stopped(agent.parts("exporter")[0]):
        endpoint.wait_for("/readyz", 503, "record: failed: the exporter did not read")
        assert endpoint.scrape()("bpf_ring_bytes") > 0
    endpoint.wait_ready()

    # The agent would mend the link at once, but for another that takes its index.
    uplink = find_link(lab, "kw-gw-")
    with stopped(agent.pid):
        lab.node.shell(f"ip link delete {uplink['ifname']}")
        lab.node.shell(f"ip link add squatter index {uplink['ifindex']} type bridge")
    endpoint.wait_for("/readyz", 503, "gateway: failed: cannot make the gateway's link")
    lab.node.shell("ip link delete squatter")
    endpoint.wait_ready()

    failures = endpoint.scrape()("probe_failures_total")
    lab.node.shell(f"ip link delete {find_link(lab, 'kw-sb-')['ifname']}")
    wait_until(lambda: endpoint.scrape()("probe_failures_total") > failures, "a failed probe")
    endpoint.wait_ready()

    assert agent.sandboxes() == [] and endpoint.scrape()("verdicts_total") == 0
    assert not any(each.at("class_uid") != 6002 for each in agent.events()[len(before) :])
    lab.assert_world_received_nothing()
