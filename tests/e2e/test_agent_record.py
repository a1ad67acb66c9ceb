"""The agent's record: whole across crashes, fair between sandboxes, and open to readers."""

import http.client
import os
import signal
import struct
from pathlib import Path

import pytest

from tests.lab import ocsf, wait_until

POLICY = "version: 1\negress: [{host: api.test}]"
SEGMENT_VERSION_OFFSET = 8


def of_sandbox(agent, guest):
    return agent.events().where(metadata__correlation_uid=guest.id)


def test_a_busy_sandboxs_record_is_whole_after_its_exporter_and_agent_are_killed(lab, agent):
    guest = lab.guest(cgroup=True).attach(POLICY)
    guest.start("while :; do /bin/true; sleep 0.01; done")

    def await_more_execs():
        count = len(of_sandbox(agent, guest).where("process.exec"))
        wait_until(lambda: len(of_sandbox(agent, guest).where("process.exec")) > count, "an exec")

    for _ in range(3):
        await_more_execs()
        agent.kill_part(*agent.parts("exporter"))
    await_more_execs()
    agent.restart(kill=True)
    await_more_execs()
    agent.detach(guest.name)

    events = agent.stop().events.where(metadata__correlation_uid=guest.id)
    causes = events.where("finding.gap", unmapped__size_unknown=True).values("unmapped.cause")
    assert [cause for cause in causes if cause != "sensor_skipped"] == [
        *["exporter_lost"] * 3,
        "agent_down",
    ]
    events.one("sandbox.adopt")
    attach, detach = events.one("sandbox.attach"), events.one("sandbox.detach")
    assert detach.at("unmapped.summary.execs") == len(events.where("process.exec"))
    assert detach["duration"] == pytest.approx(detach["time"] - attach["time"], abs=1000)
    assert len(agent.events().where("agent.helper_restart")) == 3


def test_what_was_queued_for_a_dead_exporter_is_recorded_by_the_next(lab, agent, api):
    guest = lab.guest(cgroup=True).attach(POLICY)
    (exporter,) = agent.parts("exporter")

    os.kill(exporter, signal.SIGSTOP)
    guest.run("curl -4sS https://api.test/queued").ok()
    os.kill(exporter, signal.SIGKILL)

    request = agent.wait_event("http.request", guest.name, http_request__url__path="/queued")
    assert request.at("actor.process.cmd_line") == "curl -4sS https://api.test/queued"


def test_each_change_is_recorded_with_its_caller_and_can_be_followed(lab, agent, api):
    guest = lab.guest().attach(POLICY, labels={"team": "red"})
    first = guest.sandbox["policy"]["hash"]

    with agent.api.follow(sandbox=guest.name) as stream:
        guest.run("curl -4sS https://api.test/before").ok()
        guest.update(POLICY + "\nlimits: {ttl: 1h}")
        guest.run("curl -4sS https://api.test/after").ok()
        agent.quarantine(guest.name)
        agent.lift(guest.name)
        agent.detach(guest.name)
        events = stream.rest()

    second = guest.sandbox["policy"]["hash"]
    assert first != second
    assert events.where("http.request").values("policy.uid") == [first, second]
    assert events.one("sandbox.update").at("policy.uid") == second
    changes = events.where(metadata__log_name="lifecycle")
    assert changes.values("metadata.event_code") == [
        f"sandbox.{word}" for word in ("attach", "update", "quarantine", "lift", "detach")
    ]
    assert set(changes.values("actor.user.name")) == {"root"}
    assert changes[0].at("unmapped.runtime") == "container"
    assert changes[-1].at("unmapped.cause") == "closed"

    agent.detach(guest.name, release=True)
    agent.wait_event("sandbox.release", guest.name, app__uid=guest.id)
    agent.restart()
    assert agent.api.events(sandbox=guest.name) == events == of_sandbox(agent, guest)
    calls = agent.api.events().where("api.call", metadata__correlation_uid=agent.health()["node"])
    assert calls.values("api.operation") == "attach update quarantine lift detach detach".split()

    with agent.api.follow() as stream:
        agent.kill_part(*agent.parts("exporter"))
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            stream.rest()


def test_a_flood_costs_only_its_own_sandbox_and_every_file_is_counted(lab):
    agent = lab.agent(config={"quotas": {"events": 50}})
    loud, quiet = (lab.guest(cgroup=True).attach(POLICY) for _ in range(2))
    files = 3000

    loud.run(f"for n in $(seq {files}); do : > $n; done; curl -4s http://other.test/; true").ok()
    quiet.run(": > one").ok()
    for guest in (loud, quiet):
        agent.detach(guest.name)

    events = of_sandbox(agent, loud)
    written = len(events.where("file.create"))
    assert 0 < written < files <= written + events[-1].at("unmapped.summary.lost")
    assert events.denied()
    assert of_sandbox(agent, quiet).one("file.create", file__name="one")
    assert of_sandbox(agent, quiet)[-1].at("unmapped.summary.lost") == 0


def test_a_rotation_splits_the_record_and_a_newer_spool_is_refused(lab, agent):
    guest = lab.guest().attach(POLICY)
    rotated = agent.audit_path.rename(agent.audit_path.with_suffix(".1"))
    agent.reload()
    wait_until(lambda: agent.api.events().where("agent.reload"), "the reload")
    agent.detach(guest.name)
    agent.wait_event("sandbox.detach", guest.name)

    agent.kill()
    ocsf.check(rotated.read_bytes() + agent.audit_path.read_bytes())

    with max((agent.state / "spool").glob("*.segment")).open("r+b") as segment:
        segment.seek(SEGMENT_VERSION_OFFSET)
        segment.write(struct.pack("=I", 3))
    agent.start(wait=False)
    running, agent.running = agent.process, None
    result = running.wait()
    assert "the spool has version 3" in result.stderr
    assert result.status != 0


def test_the_confined_exporter_keeps_a_spool_that_nothing_leads_out_of(lab):
    agent = lab.agent(release=True)
    lab.guest().attach(POLICY)
    agent.kill_part(*agent.parts("exporter"))
    assert agent.api.events().one("sandbox.attach")

    process = Path(f"/proc/{agent.parts('exporter')[0]}")
    (folder,) = (fd for fd in (process / "fd").iterdir() if fd.is_dir())
    assert not list((process / "root").iterdir())
    assert os.path.samefile(f"{folder}/..", agent.state / "spool")

    (agent.state / "spool/link").symlink_to(".")
    with pytest.raises(OSError, match="symbolic links"):
        os.listdir(folder / "link")
