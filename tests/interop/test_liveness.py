"""What must not fail /healthz or /readyz. Their patience makes this slow."""

import time

from tests.lab import wait_until
from tests.lab.breakage import cramp_spool, unwritable_spool, without_gateway
from tests.lab.crashes import CLIENT, DENIED_ADDRESSES, RESOLVERS
from tests.lab.kafka import MockKafka
from tests.lab.metrics import ADDRESS, PORT, Endpoint
from tests.lab.waiting import TIMEOUT

PATIENCE = 60
ROUND_SECONDS = 3  # the rest between two rounds of probes, and the time that a probe has


def test_only_a_lasting_fault_of_the_data_path_ends_liveness(lab):
    severed = lab.agent({"metrics": ADDRESS})
    endpoint = Endpoint(lab.node)
    endpoint.wait_ready()

    # Another agent's Kafka and spool fail first, and so for longer.
    kafka = MockKafka(lab)
    kafka.stop()
    config = {"metrics": f"127.0.0.1:{PORT + 1}", "kafka": kafka.config()}
    cramp_spool(lab, lab.folder / "mute")
    mute = lab.agent(config, state=lab.folder / "mute")
    other = Endpoint(lab.node, PORT + 1)
    wait_until(lambda: other.scrape()("kafka_lag_seconds") > 0, "events to wait for Kafka")
    wait_until(lambda: other.scrape()("kafka_lag_events") > 0, "the exporter to count them")
    other.wait_ready()
    assert other.scrape()("kafka_connected") == 0

    with unwritable_spool(lab, mute):
        other.wait_for("/readyz", 503, "the spool cannot be written")
        with without_gateway(lab, severed):
            endpoint.wait_for("/healthz", 503, "gateway: failed", PATIENCE + TIMEOUT)
            assert other.get("/healthz")[0] == 200
            assert other.scrape()("kafka_lag_seconds") > PATIENCE

    kafka.start()
    endpoint.wait_for("/healthz", 200)
    other.wait_ready()
    for name in ("kafka_lag_events", "kafka_lag_seconds", "kafka_lag_bytes"):
        wait_until(lambda: other.scrape()(name) == 0, f"no {name}")
    assert other.scrape()("kafka_connected") == 1


def test_an_idle_node_tries_its_spool_and_records_nothing(lab):
    agent = lab.agent({"metrics": ADDRESS})
    endpoint = Endpoint(lab.node)
    endpoint.wait_ready()
    wait_until(lambda: endpoint.scrape()("spool_bytes") > 0, "the spool's size")
    sizes = set()

    def has_grown_twice():
        page = endpoint.scrape()
        sizes.add(sum(path.stat().st_size for path in (agent.state / "spool").iterdir()))
        assert page("events_stored_total") == page("spool_events") == 1
        return len(sizes) > 2

    wait_until(has_grown_twice, "commits without events")


def test_a_flood_of_denials_fails_no_probe(lab):
    lab.agent({"metrics": ADDRESS, "workers": 1})
    endpoint = Endpoint(lab.node)
    endpoint.wait_ready()
    flood = lab.guest().attach().start([*CLIENT, "flood", *DENIED_ADDRESSES, *RESOLVERS])
    assert flood.read_line() == "flooding"

    end = time.monotonic() + 2 * ROUND_SECONDS
    wait_until(lambda: endpoint.get("/readyz")[0] != 200 or time.monotonic() > end, "two rounds")

    page = endpoint.scrape()
    assert page("ready") == 1 and page("probe_failures_total") == 0
    assert page("verdicts_total", action="denied") > 0
    flood.wait().ok()
