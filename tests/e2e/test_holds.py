"""Real clients give up on a held request and try again. tests/unit/proxy has the breadth."""

import json
import shlex
import signal

from tests.e2e.test_sigv4 import CURL, Verifier, real_variables
from tests.lab import ALLOWED, DENIED, python, wait_until
from tests.lab.git import GitServer

HELD = 99
POLICY = """
    version: 1
    egress:
      - host: api.test
        credential: token
        endpoints: {mcp: /mcp}
        mcp: [approve: refund]
        git: [allow: fetch app, approve: push app refs/heads/main]
        http: [{approve: POST /pay, name: pay}, review: POST /upload]
      - {host: aws.test, credential: aws, action: approve}
    credentials:
      token: {from: "env:TOKEN"}
      aws: {from: "env:AWS_ACCESS_KEY_ID", kind: aws_sigv4, services: [sqs], regions: lab-1}
    approval: {timeout: TIMEOUT}
"""

PYTHON = """
    import sys, urllib.request, uuid

    headers = {"Idempotency-Key": str(uuid.uuid4()), "X-Stainless-Retry-Count": sys.argv[1]}
    request = urllib.request.Request("https://api.test/pay", iter([b"to=", b"eve"]), headers)
    print(urllib.request.urlopen(request).read().decode(), end="")
"""
NODE = """
    const body = new FormData();
    body.set("sheet", new Blob(["eve,5"]), "payroll.csv");
    fetch("https://api.test/pay", {method: "POST", body})
        .then(response => response.text()).then(text => process.stdout.write(text));
"""


def attach(lab, secret, timeout="10m"):
    keys = {
        name.lower().removeprefix("aws_"): each for name, each in real_variables(secret).items()
    }
    secrets = {"token": secret, "aws": json.dumps(keys)}
    return lab.guest("box").attach(POLICY.replace("TIMEOUT", timeout), secrets=secrets)


def waiting(agent):
    return [each for each in agent.approvals() if each["waiting"]]


def hold(agent, guest, command):
    client = guest.start(command)
    return client, wait_until(lambda: waiting(agent), "a held request")[0]["id"]


def approve_after_giving_up(agent, guest, command):
    """Gives what the approver saw."""
    client, uid = hold(agent, guest, command)
    client.signal(signal.SIGKILL)
    client.wait()

    wait_until(lambda: not waiting(agent), "the client's leaving to be seen")
    details = agent.approval(uid)["details"]
    agent.approve(uid)
    return details


def test_a_retry_goes_as_the_request_that_was_approved(lab, agent, secret):
    api = lab.http2_origin("api.test")
    lab.origin("aws.test").routes[""] = Verifier(secret)
    guest = attach(lab, secret)
    sheet = lab.write("payroll.csv", b"eve,5\n" * 200_000)

    def retried(first, second=None):
        count = len(api.requests)
        shown = approve_after_giving_up(agent, guest, first)
        assert len(api.requests) == count
        return shown, guest.run(second or first).ok().stdout, api.requests[count:]

    form = f'exec curl -sS -F sheet=@{sheet} -H "Authorization: Bearer $TOKEN" https://api.test/pay'
    shown, reply, (sent,) = retried(f"{form} --http1.1", f"{form} --http2")
    assert (reply, sent.body_sha256) == ("ok\n", shown["body_sha256"])
    assert sent.header("Authorization") == f"Bearer {secret}" and secret not in json.dumps(shown)
    assert "bytes of the body are not shown" in shown["warnings"][0]

    shown, reply, (sent,) = retried(["node", "--no-warnings", "-e", NODE])
    assert (reply, sent.body_sha256) == ("ok\n", shown["body_sha256"])

    shown, reply, (sent,) = retried(python(PYTHON, 0), python(PYTHON, 1))
    assert f"Idempotency-Key: {sent.header('Idempotency-Key')}" in shown["headers"]
    assert (reply, sent.body, sent.header("X-Stainless-Retry-Count")) == ("ok\n", b"to=eve", "0")

    signed = (
        CURL.replace("curl", "exec curl")
        + "aws sqs -H 'X-Amz-Date: 20260101T00000{}Z' -d Action=Purge https://aws.test/"
    )
    _, reply, _ = retried(*(signed.replace("{}", second) for second in "12"))
    assert reply == "good 12\n"


def test_a_tool_call_and_a_push_say_that_they_wait_and_then_go_once(lab, agent, api, secret):
    api.routes["/app.git"] = server = GitServer(lab.folder, secret)
    guest = attach(lab, secret, "1s")

    def call(number):
        params = {"name": "refund", "arguments": {"amount": 500, "password": "hunter2"}}
        body = json.dumps(
            {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
        )
        known = f"--resolve api.test:443:198.51.100.99 --json {shlex.quote(body)}"
        return guest.run(f"curl -sS {known} https://api.test/mcp").ok().stdout

    refusal = json.loads(call(1))["result"]
    (approval,) = agent.approvals()
    assert refusal["isError"] and approval["id"] in refusal["content"][0]["text"]
    assert not api.connections and not lab.resolver.queries
    assert "[REDACTED: 7 bytes]" in agent.approval(approval["id"])["details"]["body"]

    agent.kill_part(agent.parts("proxy")[0])
    agent.kill_part(agent.parts("proxy")[1])
    agent.approve(approval["id"])
    assert call(2) == "ok\n"
    assert [json.loads(request.body)["id"] for request in api.requests] == [2]

    clone = lab.workspace / "app"
    commit = "git -c user.name=A -c user.email=a@git.test commit -q --allow-empty -m Release"
    guest.run(f"git clone -q https://api.test/app.git {clone} && cd {clone} && {commit}").ok()
    before = server.git("rev-parse", "main")
    push = f"git -C {clone} push origin main"
    rejected = guest.run(push)
    (pushing,) = agent.approvals()
    assert "remote rejected" in rejected.stderr and pushing["id"] in rejected.stderr
    assert server.git("rev-parse", "main") == before
    agent.approve(pushing["id"])
    guest.run(push).ok()
    assert server.git("log", "-1", "--format=%s") == "Release\n"

    guest.run("head -c 3000000 /dev/zero | curl -sS -T - -X POST https://api.test/upload").ok()
    assert api.requests[-1].body_size == 3_000_000

    summary = agent.detach("box") and agent.wait_event("sandbox.detach", "box")
    events = agent.events("box")
    calls = events.where("http.request", unmapped__approval__id=approval["id"])
    assert calls.values("action_id") == [HELD, DENIED, ALLOWED]
    assert calls.values("unmapped.approval.state") == ["pending", "pending", "approved"]
    assert calls.values("unmapped.action") == ["approve"] * 3
    assert calls[2].at("unmapped.approval.decided_by") and calls[2].at("unmapped.credential")
    operation = events.one("api.operation", unmapped__request=calls[2].at("unmapped.request"))
    assert "refund" in operation.at("api.operation") and "500" in operation.at("unmapped.arguments")
    assert b"hunter2" not in agent.audit_path.read_bytes()
    events.one("http.request", unmapped__action="review", action_id=ALLOWED)
    assert summary.at("unmapped.summary.denials") == 2
