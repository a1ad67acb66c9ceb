"""/readyz follows the path that a sandbox's packets and events take."""

from tests.lab import wait_until
from tests.lab.breakage import cramp_spool, find_link, stopped, unwritable_spool, without_gateway
from tests.lab.metrics import ADDRESS, Endpoint


def test_each_broken_part_is_named_until_it_works_again(lab):
    cramp_spool(lab, lab.state)
    agent = lab.agent({"metrics": ADDRESS})
    endpoint = Endpoint(lab.node)
    endpoint.wait_ready()
    assert endpoint.get("/readyz")[1] == "ok\ntc: ok\nrecord: ok\ngateway: ok\nproxy: ok\ndns: ok\n"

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

    with unwritable_spool(lab, agent):
        endpoint.wait_for("/readyz", 503, "record: failed: the spool cannot be written: No space")
        assert endpoint.get("/healthz")[0] == 200 and endpoint.scrape()("spool_failing") == 1
    endpoint.wait_ready()

    with without_gateway(lab, agent):
        endpoint.wait_for("/readyz", 503, "gateway: failed: cannot make the gateway's link")
        failures = endpoint.scrape()("probe_failures_total")
        wait_until(lambda: endpoint.scrape()("probe_failures_total") > failures, "another try")
    endpoint.wait_ready()

    failures = endpoint.scrape()("probe_failures_total")
    lab.node.shell(f"ip link delete {find_link(lab, 'kw-sb-')['ifname']}")
    wait_until(lambda: endpoint.scrape()("probe_failures_total") > failures, "a failed probe")
    endpoint.wait_ready()

    assert agent.sandboxes() == [] and endpoint.scrape()("verdicts_total") == 0
    assert set(agent.events().values("metadata.event_code")) == {"agent.start", "api.call"}
    lab.assert_world_received_nothing()
