"""Deciding for a `run`, from a second terminal."""

import json
import os
import pty
import re
import shlex
import socket

from tests.lab import Caller, wait_until

POLICY = """
    version: 1
    egress:
      - host: api.test
        http:
          - review: POST /note
          - approve: POST /pay
    approval: {timeout: 10m}
"""
SCRIPT = "curl -sS -d a https://api.test/note; curl -sS -d b https://api.test/pay"

# LeakSanitizer cannot work where /proc is another process namespace's.
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}


def printed_command(reader):
    for line in reader:
        if found := re.search(r"to allow it: (.*)", line):
            return shlex.split(found[1])
    raise AssertionError("the run printed no command")


def start(lab, script, **options):
    read, write = os.pipe()
    run = lab.start(script, policy=POLICY, stderr=write, **options)
    os.close(write)
    return run, open(read)


def test_a_run_on_its_own_prints_the_command_and_lists_what_nobody_reviewed(lab, api):
    run, messages = start(lab, f"ls {lab.state}/desks; {SCRIPT}", caller=Caller.SUDO)
    with messages:
        sudo, *words = printed_command(messages)
        assert sudo == "sudo" and [request.target for request in api.requests] == ["/note"]

        (door,) = (lab.state / "desks").iterdir()
        assert "POST" in lab.keyweir("approvals").ok().stdout
        assert "no run in" in lab.keyweir("deny", "0" * 26).stderr
        for apart in (["--pid", "--fork"], ["--user", "--map-root-user"]):
            contained = lab.spawn(["unshare", *apart, *words], env=NO_LEAK_CHECK).wait()
            assert "no agent is listening" in contained.stderr and len(api.requests) == 1

        lab.spawn(words, env={"KEYWEIR_STATE_DIR": ""}).wait().ok()
        result = run.wait().ok()

        assert result.stdout == "ok\nok\n" and not door.exists()
        assert re.search(r"sent, and not reviewed: POST .*/note", messages.read())
    result.events.one("approval.approve", actor__user__name="root")
    result.events.one("review.expire", unmapped__approval__kind="review")


def test_a_run_is_decided_for_behind_a_full_screen(lab, api):
    (lab.state / "desks").mkdir(0o700, parents=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as dead:
        dead.bind(str(lab.state / "desks/dead"))

    master, terminal = pty.openpty()
    script = r"printf '\033[?1049h'; read go; curl -sS -d b https://api.test/pay"
    run = lab.start(script, policy=POLICY, stdin=terminal, stdout=terminal, stderr=terminal)
    screen = b""

    def shows(text):
        nonlocal screen
        try:
            screen += os.read(master, 65536)
        except BlockingIOError:
            pass
        return text in screen

    os.set_blocking(master, False)
    wait_until(lambda: shows(b"\x1b[?1049h"), "the full screen")
    os.write(master, b"\n")
    wait_until(lambda: shows(b"\a"), "the bell")
    assert b"in another terminal with" in screen and b"waiting for approval" not in screen

    (approval,) = json.loads(lab.keyweir("approvals", "--json").ok().stdout)
    lab.keyweir("deny", approval["id"], "--reason", "too much").ok()
    wait_until(lambda: shows(b"too much"), "the denial")
    run.wait().ok()
    os.close(master)
    os.close(terminal)
    assert not api.requests and not list((lab.state / "desks").iterdir())


def test_a_run_under_an_agent_prints_the_command_and_leaves_its_reviews(lab, api, agent):
    run, messages = start(lab, SCRIPT)
    with messages:
        lab.spawn(printed_command(messages)).wait().ok()

        assert run.wait().ok().stdout == "ok\nok\n" and "1 to review" in messages.read()
    assert [each["kind"] for each in agent.approvals()] == ["review"]
    assert not (lab.state / "desks").exists()
