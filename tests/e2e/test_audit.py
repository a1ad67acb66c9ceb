"""The audit file as a whole: its order, what it hides, and what becomes of it after a fault."""

import os
import re
import signal
import threading
import time
from pathlib import Path

import pytest

from tests.lab import DENIED, Response, ocsf, python, wait_until
from tests.lab.audit import Events
from tests.lab.system import CHECKOUT

both_builds = pytest.mark.parametrize("release", [False, True], ids=["sanitized", "release"])


def denial_lines(result):
    return [line for line in result.stderr.splitlines() if line.startswith("keyweir: denied")]


@both_builds
def test_a_request_follows_the_exec_of_its_process_and_names_it(lab, api, secret, release):
    start = time.time()
    result = lab.run(
        "curl -4sS -d x 'https://api.test/a?b=1'; exit 0",
        *("--secret", "TOKEN@api.test", "--name", "job"),
        env={"TOKEN": secret},
        release=release,
    )

    events = result.ok().events
    curl = events.one("process.exec", process__name="curl")
    assert (events[0].code, events[-1].code) == ("sandbox.attach", "sandbox.detach")
    assert set(events.values("unmapped.sandbox")) == {"job"}
    assert all(start - 1 <= event["time"] / 1000 <= time.time() + 1 for event in events)

    for code in ("dns.query", "network.connect", "http.request"):
        event = events.where(code)[0]
        assert events.index(event) > events.index(curl)
        assert event.at("actor.process.cmd_line") == curl.at("process.cmd_line")
        assert event.at("actor.process.parent_process.name") == "sh"
        assert event.at("policy.uid") == events[0].at("policy.uid")

    request = events.one("http.request", http_request__http_method="POST", http_response__code=200)
    assert request.at("http_request.url.query_string") == "b=1"
    assert request.at("unmapped.credential")
    summary = events[-1].at("unmapped.summary")
    assert [summary[key] for key in ("execs", "requests", "credentials_lent")] == [2, 1, 1]
    assert (summary["denials"], summary["lost"]) == (0, 0)


def test_the_sandboxs_own_secrets_reach_neither_the_file_nor_the_terminal(lab, api, secret):
    policy = "{version: 1, egress: [{host: api.test, http: [{allow: GET /open}]}]}"
    token = f"ghp_{secret}".ljust(40, "x")
    script = f"""
        export API_KEY={secret}
        curl -sS -u ann:{secret} -H 'X-Auth-Token: {secret}' 'https://api.test/open?key={secret}'
        curl -so /dev/null -A 'tool token={secret}' https://ann:{secret}@api.test/{token}
    """
    result = lab.run(script, policy=policy).ok()

    assert api.requests[0].target == f"/open?key={secret}"
    assert secret.encode() not in result.audit
    assert secret not in result.stderr
    assert result.events.one("http.request", action_id=DENIED).at("http_request.url.path") == (
        "/[REDACTED]"
    )


def test_a_foreign_credential_is_a_finding(lab, api, secret):
    command = "curl -sS -H 'Authorization: Bearer their-own-key' https://api.test/"
    result = lab.run(command, "--secret", "TOKEN@api.test", env={"TOKEN": secret}).ok()

    finding = result.events.one("finding.foreign_credential", actor__process__name="curl")
    assert finding["evidences"][0]["http_request"]["url"]["hostname"] == "api.test"
    assert "REDACTED" not in finding["status_detail"]
    assert b"their-own-key" not in result.audit


def test_each_attempt_is_one_line_and_one_denial(lab, api):
    script = """
        curl -s https://other.test/
        curl -s https://other.test/
        curl -s --connect-to other.test:443:api.test:443 https://other.test/
        curl -s https://api.test:8443/
        exit 0
    """
    result = lab.run(script, "--allow", "api.test").ok()

    refused = result.events.where("network.connect", unmapped__enforced_by="kernel")[0]
    assert refused.at("dst_endpoint.hostname") == "api.test"
    assert "api.test:8443" in refused.at("unmapped.hint")
    assert len(denial_lines(result)) == 3, result.stderr
    assert result.events[-1].at("unmapped.summary.denials") == 4
    assert result.events[-1].at("unmapped.dropped_packets") >= 1
    assert not api.requests


def test_without_a_file_denials_are_still_reported(lab):
    result = lab.run("getent hosts other.test", audit=False)

    (line,) = denial_lines(result)
    assert "other.test" in line
    lab.assert_world_received_nothing()


def test_runs_can_share_a_file(lab):
    audit = lab.folder / "shared.jsonl"
    source = "input(); [open(f'/tmp/{number}', 'w').close() for number in range(500)]"
    runs = [lab.start(python(source), "--audit", audit, audit=False) for _ in range(2)]

    for run in runs:
        run.write("\n")
    for run in runs:
        run.wait().ok()

    ocsf.check(audit.read_bytes())
    assert len(Events.parse(audit.read_bytes()).where("file.create")) == 1000


def test_a_write_in_flight_when_the_proxy_dies_is_in_the_record(lab, api, secret):
    answer = threading.Event()
    api.routes["/slow"] = lambda request: answer.wait(30) and Response(b"late")
    run = lab.start(
        "curl -s -d x https://api.test/slow; read line",
        *("--secret", "TOKEN@api.test"),
        env={"TOKEN": secret},
    )

    wait_until(lambda: api.requests, "the request")
    os.kill(run.part("proxy"), signal.SIGKILL)
    wait_until(lambda: run.events().where("finding.gap"), "a gap")
    answer.set()

    events = run.wait().events
    assert events.one("http.request", http_request__url__path="/slow").at(
        "unmapped.outcome_unknown"
    )
    assert events.one("finding.gap", unmapped__cause="proxy_lost").at("unmapped.size_unknown")


@pytest.fixture
def small_disk(lab):
    """A folder on a file system that is nearly full, and that only the node sees."""
    folder = lab.folder / "disk"
    folder.mkdir()
    lab.node.shell(f"mount -t tmpfs -o size=8m none {folder}; fallocate -l 8180k {folder}/filler")
    return folder


def read_on_node(lab, path):
    text = lab.node.shell(f"cat {path}").encode()
    ocsf.check(text)
    return Events.parse(text)


@both_builds
def test_a_full_disk_is_told_and_leaves_only_whole_lines(lab, small_disk, release):
    audit = small_disk / "audit.jsonl"
    script = "for n in $(seq 100); do : > /tmp/$n; done"
    result = lab.run(script, "--audit", audit, audit=False, release=release)

    assert re.search(r"cannot write \d+ events to the audit file: No space left", result.stderr)
    assert result.stderr.count("cannot write the audit file: No space left") == 1
    assert 0 < len(read_on_node(lab, audit)) < 100


def test_what_a_full_disk_cost_is_written_once_there_is_room(lab, small_disk):
    audit, made = small_disk / "audit.jsonl", 3000
    source = """
        import socket, sys
        for number in range(int(sys.argv[1])):
            open(f"/tmp/{number}", "w").close()
        socket.socket().connect_ex(("198.51.100.9", 22))
        input()
    """
    run = lab.start(python(source, made), "--audit", audit, audit=False)

    wait_until(lambda: "keyweir: denied" in run.stderr.text, "the denial that follows the files")
    lab.node.shell(f"rm {small_disk}/filler")
    wait_until(lambda: "finding.gap" in lab.node.shell(f"tail {audit}"), "a gap")
    assert "No space left" in run.wait("\n").stderr

    events = read_on_node(lab, audit)
    gaps = events.where("finding.gap", unmapped__cause="write_failed")
    written = len(events.where("file.create")) + len(events.where("network.connect"))
    assert written + sum(gaps.values("unmapped.lost")) == made + 1
    assert events[-1].code == "sandbox.detach"


def test_the_exporter_has_no_privileges_and_no_files(lab):
    run = lab.start("echo ready; read line", release=True)
    assert run.read_line() == "ready"

    process = Path(f"/proc/{run.part('exporter')}")
    status = dict(line.split(":\t") for line in (process / "status").read_text().splitlines())
    assert "0" not in status["Uid"].split()
    assert int(status["CapPrm"], 16) == int(status["CapBnd"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert not list((process / "root").iterdir())
    run.wait("\n").ok()


def test_the_reference_lists_every_reason_and_event_code():
    reference = (CHECKOUT / "docs/events.md").read_text()
    source = (CHECKOUT / "bpf/reasons.h").read_text().replace("\\\n", "")
    reasons = re.findall(r'X\(\w+,\s*"(\w+)",\s*(\d+),\s*"(.*?)"\)', source)
    table = reference.partition("## Reasons")[2].partition("\n## ")[0]

    assert len(reasons) == source.count('")') > 0
    assert re.findall(r"^\| `(\w+)` \| ?(\d*) \| (.*) \|$", table, re.MULTILINE) == [
        (word, "" if status == "0" else status, phrase) for word, status, phrase in reasons
    ]
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", reference, re.MULTILINE))
    assert [code for code in ocsf.BY_CODE if f"`{code}`" not in first_cells] == []
