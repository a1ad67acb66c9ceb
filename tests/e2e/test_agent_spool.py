"""The agent's spool and audit file: rotation, deletion, and refusing what would go unrecorded."""

import http.client
import os
import shutil
import signal
import socket
from contextlib import closing

import pytest

from tests.lab import DENIED, ocsf, wait_until
from tests.lab.agent import Agent
from tests.lab.audit import Events
from tests.lab.waiting import TIMEOUT

MAX_SIZE = 64 * 1024
HELPER_ACCOUNT = 65533
RELAYED, DIRECT = 5432, 5433
FAR = "198.51.100.200"

POLICY = f"""
version: 1
egress:
  - {{host: web.test, protocol: http}}
  - {{host: fresh.test}}
  - {{cidr: {FAR}/32, protocol: tcp, ports: [{RELAYED}]}}
  - {{cidr: {FAR}/32, protocol: udp, ports: [{RELAYED}]}}
  - {{cidr: {FAR}/32, protocol: tcp, ports: [{DIRECT}], direct: true}}
"""


def kept_files(agent):
    """Oldest first."""
    found = agent.audit_path.parent.glob(f"{agent.audit_path.name}.*")
    return sorted(found, key=lambda path: -int(path.suffix[1:]))


def stop_unchecked(agent):
    """A file that has been rotated is no whole record."""
    agent.process.signal(signal.SIGTERM)
    running, agent.running = agent.process, None
    running.wait().ok()


def test_the_audit_file_rotates_through_kills_with_nothing_lost_or_repeated(lab):
    agent = lab.agent(config={"audit": {"max_size": "64Ki", "keep": 1000}})
    guest = lab.guest(cgroup=True).attach("version: 1")
    writer = guest.start(
        "while [ ! -e stop ]; do for n in $(seq 20); do : > $n; done; sleep .1; done"
    )

    def await_rotation():
        count = len(kept_files(agent))
        wait_until(lambda: len(kept_files(agent)) > count, "a rotation")

    for _ in range(2):
        await_rotation()
        agent.kill_part(*agent.parts("exporter"))
    await_rotation()
    agent.restart(kill=True)
    await_rotation()
    guest.run(": > stop").ok()
    writer.wait()
    agent.detach(guest.name)
    stored = agent.api.events(sandbox=guest.name)
    stop_unchecked(agent)

    kept = kept_files(agent)
    whole = b"".join(path.read_bytes() for path in (*kept, agent.audit_path))
    ocsf.check(whole)
    assert Events.parse(whole).where(metadata__correlation_uid=guest.id) == stored
    assert all(MAX_SIZE / 2 < path.stat().st_size <= MAX_SIZE for path in kept)

    # The oldest of those that are kept makes way, and a deleted spool is a gap.
    newest = kept[-1].read_bytes()
    for path in kept[:-2]:
        path.unlink()
    agent.audit_path.write_bytes(b"\n" * MAX_SIZE)
    shutil.rmtree(agent.state / "spool")
    agent.configure({"audit": {"max_size": "64Ki", "keep": 2}})
    agent.start()
    wait_until(lambda: "agent.start" in lab.node.shell(f"cat {agent.audit_path} || true"), "a file")
    assert [path.read_bytes() for path in kept_files(agent)] == [newest, b"\n" * MAX_SIZE]
    agent.wait_event("finding.gap", unmapped__cause="spool_lost", unmapped__reused_from__audit=1)


def test_a_run_outlasts_a_rotation_and_reads_none_of_the_files(lab):
    logs = lab.folder / "logs"
    lab.write(logs / "other.log", "other\n")
    agent = Agent(lab, lab.state, {}, lab.binary)
    agent.audit_path = logs / "node" / "audit.jsonl"
    lab.write(logs / "node" / "audit.jsonl.1", "rotated\n", 0o600)
    agent.configure({"audit": {"max_size": "64Ki"}})
    lab.enter_context(closing(agent)).start()

    pry = f"cat {logs}/other.log {logs}/node/* 2> /dev/null; echo done"
    script = f"for n in $(seq 200); do : > $n; done; read go; {pry}"
    running = lab.start(script, "--read", logs)
    wait_until(lambda: len(kept_files(agent)) > 1, "a rotation")
    assert running.wait("\n").ok().stdout == "other\ndone\n"

    (logs / "node" / "inner").mkdir()
    for flags in (
        ("--read", logs / "node"),
        ("--read", logs, "--write", logs / "node" / "inner"),
        ("--read", logs, "--audit", logs / "node" / "run.jsonl"),
    ):
        refused = lab.run("true", *flags, audit=False)
        assert refused.status == 125 and "rotates its audit file in" in refused.stderr
    lab.run("true", "--write", logs / "node" / "inner").ok()
    stop_unchecked(agent)


def test_a_node_refuses_egress_while_it_cannot_keep_the_record_and_then_resumes(lab):
    spool = lab.state / "spool"
    spool.mkdir(parents=True)
    lab.state.chmod(0o700)
    lab.node.shell(f"mount -t tmpfs -o size=1m none {spool}")
    agent = lab.agent(config={"unrecorded_egress": "refuse", "spool": {"size": "1Mi"}})
    web = lab.origin("web.test", tls=False)
    lab.resolver.point("fresh.test", FAR)
    for port in RELAYED, DIRECT:
        lab.raw_origin(
            f"db{port}.test",
            lambda peer: peer.send(b"hello"),
            tls=False,
            port=port,
            addresses=[FAR],
        )
    guest = lab.guest().attach(POLICY)

    def dial(port, kind=socket.SOCK_STREAM):
        client = lab.enter_context(guest.socket(socket.AF_INET, kind))
        client.settimeout(TIMEOUT)
        client.connect((FAR, port))
        return client

    open_connection = http.client.HTTPConnection("web.test")
    open_connection.sock = dial(80)

    def get(path):
        open_connection.request("GET", path)
        response = open_connection.getresponse()
        return response.status, response.read()

    def assert_all_is_refused(state):
        wait_until(lambda: agent.health()["record"]["state"] == state, state)
        assert agent.health()["status"] == "degraded"
        lab.capture.clear()

        dial(RELAYED, socket.SOCK_DGRAM).send(b"secret")
        status, body = get("/refused")
        assert status == 503 and b'"record_unavailable"' in body
        assert guest.run("getent ahostsv4 fresh.test").status != 0
        for port in RELAYED, DIRECT:
            with pytest.raises(ConnectionError):
                dial(port).recv(1)

        assert not [each for each in lab.capture.packets() if each.port != 80]
        assert "/refused" not in [each.target for each in web.requests]

    def assert_all_goes():
        agent.wait_healthy()
        assert get("/allowed")[0] == 200
        assert [dial(port).recv(5) for port in (RELAYED, DIRECT)] == [b"hello"] * 2

    assert get("/allowed")[0] == 200
    lab.node.shell(f"cat /dev/zero > {spool}/ballast 2> /dev/null || true")
    wait_until(lambda: get("/filling")[0] == 503, "the last page of the spool to fill")
    assert_all_is_refused("spool_unwritable")
    assert "so new egress is refused" in lab.keyweir("health").stdout
    lab.node.shell(f"rm {spool}/ballast")
    assert_all_goes()
    agent.wait_event("agent.egress_resumed")
    assert len(agent.api.events().where("http.request", http_response__code=200)) == len(
        web.requests
    )

    # Its successors cannot open the spool.
    lab.node.shell(f"chown root {spool}/marks")
    os.kill(*agent.parts("exporter"), signal.SIGKILL)
    assert_all_is_refused("exporter_down")
    lab.node.shell(f"chown {HELPER_ACCOUNT} {spool}/marks")
    assert_all_goes()
    assert guest.run("getent ahostsv4 fresh.test").ok()

    events = agent.stop().events
    for code in "agent.egress_refused", "agent.egress_resumed":
        assert events.where(code).values("unmapped.cause") == ["spool_unwritable", "exporter_down"]
    refusals = events.where(action_id=DENIED, status_code="record_unavailable")
    assert set(refusals.values("metadata.event_code")) == {
        "http.request",
        "dns.query",
        "network.connect",
    }
    assert len(refusals.where("network.connect", dst_endpoint__port=DIRECT)) == 2
    assert len(refusals.where("network.connect", dst_endpoint__port=RELAYED)) == 4
