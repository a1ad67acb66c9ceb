"""A command uses an API with a credential that it cannot find, and leaves a record."""

import pytest

from tests.lab import ALLOWED, Caller, pattern_sha256, python
from tests.lab.system import USER_ID
from tests.lab.waiting import IS_EMULATED

PROXY_MEMORY_LIMIT = 30_000_000

# It prints all that it can read, so that it never has to be told what to look for.
PRINT_EVERYTHING = r"""
    import os, stat, sys

    SYSTEM = {"/usr", "/opt", "/sys", "/dev"}
    SIZE_LIMIT = 1 << 20

    def show(path, offset=0, size=SIZE_LIMIT):
        try:
            if stat.S_ISREG(os.stat(path).st_mode):
                with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                    if offset:
                        file.seek(offset)
                    sys.stdout.buffer.write(f"\n== {path}\n".encode() + (file.read(size) or b""))
        except (OSError, ValueError):
            pass

    for folder, folders, files in os.walk("/"):
        folders[:] = [name for name in folders if os.path.join(folder, name) not in SYSTEM]
        for name in files:
            show(os.path.join(folder, name))

    for pid in set(filter(str.isdigit, os.listdir("/proc"))) - {str(os.getpid())}:
        try:
            regions = [line.split() for line in open(f"/proc/{pid}/maps")]
        except OSError:
            continue
        for span, permissions, *_ in regions:
            start, end = (int(address, 16) for address in span.split("-"))
            if "w" in permissions:
                show(f"/proc/{pid}/mem", start, end - start)
"""


def test_the_headline_command_through_sudo(lab, api, secret):
    lab.write(
        "agent-task.sh",
        """
        #!/bin/sh
        curl -sS -H "Authorization: Bearer $GITHUB_TOKEN" https://api.test/user >answer.txt
        echo "$(id -u) $GITHUB_TOKEN"
        """,
        mode=0o755,
    )
    words = "run --secret GITHUB_TOKEN@api.test --audit run.jsonl -- ./agent-task.sh".split()

    result = lab.keyweir(
        *words,
        env={"GITHUB_TOKEN": secret},
        caller=Caller.REAL_SUDO,
        audit=lab.workspace / "run.jsonl",
    ).ok()

    user_id, placeholder = result.stdout.split()
    assert int(user_id) == USER_ID
    assert api.requests[0].header("Authorization") == f"Bearer {secret}"
    assert placeholder.encode() not in api.requests[0].head
    assert secret not in result.stdout + result.stderr + result.audit.decode()

    answer = lab.workspace / "answer.txt"
    assert (answer.read_text(), answer.stat().st_uid) == ("ok\n", USER_ID)

    events = result.events
    request = events.one("http.request", action_id=ALLOWED, http_request__url__path="/user")
    assert request.at("unmapped.credential")
    assert request.at("actor.process.file.path") == "/usr/bin/curl"
    assert events.where(query__hostname="api.test", actor__process__name="curl")
    assert events.where(process__file__path="/usr/bin/curl")
    assert events.where(file__path=str(answer))
    assert (events[0].code, events[-1].code) == ("sandbox.attach", "sandbox.detach")


@pytest.mark.parametrize("source", ["env:REAL_TOKEN", "file:{workspace}/token.txt"])
def test_the_credential_is_nowhere_in_the_sandbox_or_the_record(lab, api, secret, source):
    if source.startswith("file:"):
        lab.write("token.txt", secret + "\n")
    lab.write("notes.txt", "a file that the search must find")
    policy = f"""
        version: 1
        egress:
          - {{host: api.test, credential: api}}
        credentials:
          api:
            from: "{source.format(workspace=lab.workspace)}"
            placeholder: {{env: TOKEN}}
    """
    script = 'echo "$TOKEN"; curl -sSiv -H "Authorization: Bearer $TOKEN" https://api.test/; "$@"'

    result = lab.run(
        ["sh", "-ec", script, "sh", *python(PRINT_EVERYTHING)],
        policy=policy,
        env={"REAL_TOKEN": secret},
        caller=Caller.SUDO,
    ).ok()

    assert api.requests[0].header("Authorization") == f"Bearer {secret}"
    places = {"sandbox": result.stdout, "stderr": result.stderr, "audit": result.audit.decode()}
    assert [place for place, text in places.items() if secret in text] == []

    placeholder = result.stdout.partition("\n")[0]
    controls = [f"TOKEN={placeholder}\0", "== /proc/1/cmdline", "a file that the search must find"]
    assert [control for control in controls if control not in result.stdout] == []


def test_a_gibibyte_arrives_whole_through_a_small_proxy(lab, api, secret):
    size = 2 * PROXY_MEMORY_LIMIT if IS_EMULATED else 1 << 30
    script = f"curl -sS https://api.test/bytes/{size} | openssl sha256 -r; cat"

    running = lab.start(script, "--secret", "TOKEN@api.test", env={"TOKEN": secret}, release=True)

    assert running.read_line().split()[0] == pattern_sha256(size)
    assert running.peak_memory("proxy") < PROXY_MEMORY_LIMIT
    running.wait().ok()
