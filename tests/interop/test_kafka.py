"""The shipper against Apache Kafka, with SASL over TLS, read back by kcat."""

import json
import os
import signal
from pathlib import Path

import pytest
from confluent_kafka import libversion

from tests.interop.kafka_broker import CERTIFICATE_SERVERS, Broker
from tests.lab import Agent, Events, python, wait_until
from tests.lab.kafka import AUDIT, LIFECYCLE, wait_caught_up, wait_for_state
from tests.lab.metrics import PORT, Endpoint
from tests.lab.waiting import TIMEOUT

EVENTS = int(os.environ.get("KAFKA_EVENTS", 1_000_000))
SANDBOXES = 4
PARTITIONS = 6
FIRST_WITH_SOUND_SCRAM = 0x02060100
LONG = 10 * TIMEOUT
SHIPPER_MAX_MEMORY = 128 << 20

# For each line of its input: that many file events.
WRITER = """
    import os, sys
    for line in sys.stdin:
        for number in range(int(line)):
            os.close(os.open(f"{sys.argv[1]}/{number % 500}", os.O_WRONLY | os.O_CREAT))
        print("done")
"""
BURST = 1000

PARTITIONER = """
    import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;

    class Partitions {
        public static void main(String[] keys) {
            for (String key : keys)
                System.out.println(
                    key + " " + BuiltInPartitioner.partitionForKey(key.getBytes(), %d));
        }
    }
"""


@pytest.fixture
def broker(lab, secret):
    return Broker(lab, secret)


def read(lab, broker, *topics):
    script = "; ".join(f"{broker.kcat()} -t {topic}" for topic in topics)
    return lab.spawn(f"set -e; {script}").wait().ok().stdout.encode().splitlines()


def test_a_million_events_survive_a_broker_stop_and_crashes(lab, broker):
    for topic in AUDIT, LIFECYCLE:
        broker.create_topic(topic, PARTITIONS)

    # With no audit file, for the lab would check each of its lines.
    agent = lab.last_agent = Agent(lab, lab.state, {}, lab.binary)
    lab.callback(agent.close)
    agent.audit_path = Path(os.devnull)
    agent.configure(
        {
            "kafka": {"properties": broker.login() | {"message.timeout.ms": 5000}},
            "metrics": f"127.0.0.1:{PORT}",
            "quotas": {"events": 1_000_000},
        }
    )
    agent.start()
    metrics = Endpoint(lab.node)
    guests = [lab.guest(cgroup=True).attach("version: 1") for _ in range(SANDBOXES)]
    writers = [guest.start(python(WRITER, lab.workspace)) for guest in guests]

    def write_until(share):
        while metrics.scrape()("events_stored_total") < share * EVENTS:
            for writer in writers:
                writer.write(f"{BURST}\n")
            for writer in writers:
                writer.read_line()

    def kill(part):
        for writer in writers:
            writer.write(f"{BURST}\n")
        agent.kill_part(*agent.parts(part))
        for writer in writers:
            writer.read_line()

    write_until(0.15)
    kill("exporter")
    write_until(0.25)
    kill("shipper")
    write_until(0.3)
    broker.stop()
    write_until(0.5)
    kill("exporter")
    wait_for_state(agent, "failing")
    write_until(0.7)
    wait_until(lambda: metrics.scrape()("kafka_lag_events") >= 0.35 * EVENTS, "a backlog")

    delivered = agent.health()["kafka"]["delivered"]
    broker.start()
    wait_until(
        lambda: agent.health()["kafka"]["delivered"] > delivered + 0.1 * EVENTS, "catching up", LONG
    )
    assert agent.process.peak_memory("shipper") < SHIPPER_MAX_MEMORY
    kill("shipper")
    write_until(1)

    for guest, writer in zip(guests, writers):
        writer.wait().ok()
        agent.detach(guest.name)
    wait_until(lambda: metrics.scrape()("kafka_lag_events") == 0, "no lag", LONG)
    assert agent.process.peak_memory("shipper") < SHIPPER_MAX_MEMORY
    key = lab.write("key.pem", lab.keyweir("audit", "key").ok().stdout)
    agent.stop()

    both = f"{{ {broker.kcat()} -t {AUDIT}; {broker.kcat()} -t {LIFECYCLE}; }}"
    verified = lab.spawn(f"{both} | {lab.binary} audit verify - --key {key} --json")
    verdict = json.loads(verified.wait(timeout=LONG).ok().stdout)
    assert verdict["valid"] and verdict["events"] >= EVENTS
    assert verdict["records"] == SANDBOXES + 1 and not verdict["open_records"]

    show = f"{broker.kcat()} -f '%k %p\\n'"
    places = f"{show} -t {LIFECYCLE}; {show} -t {AUDIT} -o -1"
    found = set(lab.spawn(places).wait().ok().stdout.splitlines())
    keys = {line.split()[0] for line in found}
    source = lab.write("Partitions.java", PARTITIONER % PARTITIONS)
    assert len(keys) == SANDBOXES + 1 and found == set(broker.java(source, *keys).splitlines())


def test_each_refusal_is_named_and_loses_nothing(lab, broker, secret):
    limit = 6000
    broker.create_topic(AUDIT, PARTITIONS, {"max.message.bytes": str(limit)})
    password = lab.write(lab.folder / "password", "not-the-password", 0o600)
    properties = broker.login("guest") | {
        "sasl.password": f"file:{password}",
        "compression.type": "none",
        "topic.metadata.propagation.max.ms": 0,
        "reconnect.backoff.max.ms": 500,
    }
    agent = lab.agent({"kafka": {"properties": properties}})
    guest = lab.guest(cgroup=True).attach("version: 1")
    guest.run(
        f"for i in $(seq 50); do /bin/true; done; /bin/true {'large ' * 2000}; /bin/true"
    ).ok()

    def failing(cause):
        wait_for_state(agent, "failing", cause)

    failing("Authentication failed")
    password.write_text(secret)
    failing("uthorization failed")
    broker.allow("guest", "Write", "keyweir.")
    agent.reload()
    failing(f"the topic {LIFECYCLE} does not exist")
    broker.create_topic(LIFECYCLE, PARTITIONS)
    agent.reload()
    wait_caught_up(agent)

    agent.reload({"kafka": {"properties": properties | {"sasl.mechanism": "SCRAM-SHA-512"}}})
    if libversion()[1] < FIRST_WITH_SOUND_SCRAM:
        failing("install 2.6.1 or later")

    # A broker whose name is not the certificate's; then a client certificate that is rotated.
    lab.host("impostor.test", addresses=lab.host("kafka.test"))
    agent.reload(
        {"kafka": {"properties": properties | {"bootstrap.servers": "impostor.test:9093"}}}
    )
    failing("certificate verify failed")

    identity = lab.write(
        lab.folder / "client.pem", lab.authority.issue(["node.test"], "expired", client=True), 0o600
    )
    properties = {
        "bootstrap.servers": CERTIFICATE_SERVERS,
        "security.protocol": "ssl",
        "ssl.ca.location": str(lab.ca_file),
        "ssl.certificate.location": str(identity),
        "ssl.key.location": str(identity),
        "compression.type": "none",
    }
    agent.reload({"kafka": {"properties": properties}})
    failing(CERTIFICATE_SERVERS)
    agent.quarantine(guest.name)
    lab.write(
        lab.folder / "next.pem", lab.authority.issue(["node.test"], client=True), 0o600
    ).rename(identity)
    wait_for_state(agent, "ok")

    (shipper,) = agent.parts("shipper")
    os.kill(shipper, signal.SIGSTOP)
    agent.detach(guest.name)
    agent.wait_event("agent.helper_restart", unmapped__helper="shipper")
    wait_caught_up(agent)
    result = agent.stop()

    shipped = dict.fromkeys(read(lab, broker, AUDIT, LIFECYCLE))
    stored = result.audit.splitlines()
    large = Events.parse(b"\n".join(line for line in stored if len(line) > limit))
    gaps = Events.parse(b"\n".join(shipped)).where(unmapped__cause="too_large")
    assert large and gaps.values("unmapped.first_sequence") == large.values("metadata.sequence")
    assert {line for line in stored if len(line) <= limit} <= shipped.keys()

    audit = Events.parse(b"\n".join(shipped), checkpoints=True).where(
        metadata__log_name="audit", metadata__correlation_uid=guest.sandbox["id"]
    )
    assert audit.values("metadata.sequence") == sorted(audit.values("metadata.sequence"))
    assert "the shipper does not answer" in result.stderr
    assert secret not in result.stderr and secret.encode() not in result.audit
