"""`keyweir story`, the API's story, and what the agent serves to browsers."""

import json
import os
from pathlib import Path

from tests.lab import wait_until
from tests.lab.api import Api
from tests.lab.system import CHECKOUT
from tests.lab.tokens import Tokens

PORT = 7171
WORK = """
    mkdir out
    for i in 1 2 3 4 5 6; do touch out/$i.o; done
    (echo text > note; curl -sS https://api.test/a)
    getent hosts evil.test
    cp /usr/bin/true tool && bash -c 'exec -a ls ./tool'
    exec sh -c 'exit 3'
"""


def test_a_run_is_told_from_its_file(lab, api, secret):
    record = lab.folder / "shared.jsonl"
    flags = ("--secret", "KEY@api.test", "--name", "job")
    lab.run(WORK, *flags, env={"KEY": secret}, audit=record)

    summary, _, tree = lab.keyweir("story", "--audit", record).ok().stdout.partition("What happ")

    assert summary.index("getent: looked up evil.test") < summary.index("curl: used KEY at")
    assert "touch out/1.o  ×6" in tree and f"created {lab.workspace}/out/…  ×6" in tree
    assert f"created {lab.workspace}/note" in tree
    assert "GET https://api.test/a — 200, with the credential KEY" in tree
    assert f"became ls  runs {lab.workspace}/tool" in tree and tree.count(" runs ") == 1
    assert "became sh -c 'exit 3'  (exit 3)" in tree
    assert "Left out" not in tree and "keyweir-init" not in tree

    twice = lab.spawn([lab.binary, "story", "job", "--audit", "-", "--json"])
    told = json.loads(twice.wait(record.read_bytes() * 2).ok().stdout)
    assert (told["version"], told["name"], told["has_ended"]) == (1, "job", True)
    assert [each["cause"] for each in told["left_out"]] == ["duplicates"]

    link = lab.workspace / "page.html"
    link.symlink_to(lab.folder / "victim")
    for arguments, status, words in (
        (["--audit", record, "--html", link], 1, "symbolic link"),
        (["--audit", record, "--html", record], 1, "would write over it"),
        (["--audit", record, "other"], 1, "its latest are job"),
        (["--audit", "/etc/passwd"], 1, "no event of a sandbox"),
        ([], 2, "give the sandbox's name"),
    ):
        result = lab.keyweir("story", *arguments)
        assert result.status == status and words in result.stderr, result
    assert not link.exists() and record.stat().st_size > 0


def test_no_name_passes_one_program_off_as_another(lab):
    record = lab.folder / "guises.jsonl"
    guises = r"""
        ln -s /usr/bin/true cat; ./cat linked; /usr/../$PWD/cat roundabout
        bash -c 'exec -a construe true suffixed'
        printf '#!%s/cat\n' "$PWD" > script; chmod +x script; ./script
        printf '#!/bin/sh\n(: > forked)\n' > honest; chmod +x honest; ./honest; sh -c 'python3 -V'
        : > "$(printf 'un\342\200\213seen')"
    """
    lab.run(guises, audit=record).ok()

    tree = lab.keyweir("story", "--audit", record, "--all").ok().stdout

    for words in ("cat linked", "cat roundabout", "construe suffixed", "cat ./script"):
        assert f"{words}  runs /usr/bin/true\n" in tree
    assert tree.count(" runs ") == 4 and "un\\xe2\\x80\\x8bseen" in tree


def test_a_page_goes_into_nothing_that_was_left_in_its_place(lab):
    record, page, kept = (lab.folder / name for name in ("job.jsonl", "page.html", "kept"))
    lab.run("true", audit=record).ok()
    kept.write_text("another's")
    kept.chmod(0o666)
    page.hardlink_to(kept)

    lab.keyweir("story", "--audit", record, "--html", page).ok()

    assert kept.read_text() == "another's" and page.stat().st_mode & 0o777 == 0o600
    assert page.read_text().startswith("<!doctype html>")

    page.unlink()
    os.mkfifo(page)
    with open(os.open(page, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        result = lab.keyweir("story", "--audit", record, "--html", page)
        assert result.status == 1 and "not a regular file" in result.stderr and not pipe.read()


def test_a_tool_call_is_told_by_name_and_denied_once(lab, api):
    policy = "{version: 1, egress: [{host: api.test, mcp: [allow: read_*]}]}"
    params = {"name": "refund", "arguments": {"amount": 5}}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    record = lab.folder / "tools.jsonl"
    lab.run(["curl", "-sS", "--json", call, "https://api.test/mcp"], policy=policy, audit=record)

    summary, _, tree = lab.keyweir("story", "--audit", record).ok().stdout.partition("What happ")

    assert "1 denied event," in summary and "POST https://api.test/mcp · " in summary
    assert 'refund https://api.test {"amount":5} — no rule of this host matches' in tree


def test_the_agent_tells_stories_and_serves_the_console(lab):
    tokens = Tokens(lab)
    agent = lab.agent({"listen": f"127.0.0.1:{PORT}", "tokens": tokens.config(groups=["ops"])})
    reader = Api(("127.0.0.1", PORT), tokens["read"], lab.node)
    lab.run("getent hosts evil.test", "--name", "gone")

    told = reader.get("/v1/sandboxes/gone/story").ok().json
    assert told == json.loads(lab.keyweir("story", "gone", "--json").ok().stdout)
    assert told["summary"]["denials"][0]["subject"] == "evil.test"
    reader.get("/v1/sandboxes/never/story").refused(404, "not_found")
    children = Path(f"/proc/{agent.pid}/task/{agent.pid}/children")
    helpers = {str(each["pid"]) for each in agent.health()["helpers"] if each["up"]}
    wait_until(lambda: set(children.read_text().split()) <= helpers, "the teller to be reaped")

    own = {"Sec-Fetch-Site": "same-origin", "Origin": f"http://127.0.0.1:{PORT}"}
    caller = reader.get("/v1/caller", headers=own).ok().json
    assert caller == {"name": "read-token", "scopes": ["read"], "groups": ["ops"]}
    for api, headers in (
        (agent.api, own),
        (reader, own | {"Sec-Fetch-Site": "same-site"}),
        (reader, own | {"Host": f"rebound.test:{PORT}"}),
    ):
        api.get("/v1/caller", headers=headers).refused(403, "browser_refused")

    def fetch(path, host="localhost"):
        with reader.connect() as connection:
            request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
            connection.sendall(request.encode())
            return connection.makefile("rb").read().partition(b"\r\n\r\n")[::2]

    assert b"\r\nLocation: console/\r\n" in fetch("/")[0]
    for file in (CHECKOUT / "userspace/console").iterdir():
        head, body = fetch(f"/console/{file.name}")
        assert (body == file.read_bytes()) == (file.suffix not in (".c", ".h")), file
        assert b"frame-ancestors 'none'; default-src 'none'" in head
    assert fetch("/console/../v1/sandboxes")[0].startswith(b"HTTP/1.1 404")
    assert fetch("/console/", "rebound.test")[0].startswith(b"HTTP/1.1 403")
