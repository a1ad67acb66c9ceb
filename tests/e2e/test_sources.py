"""Where a run's credentials come from, and what happens when that changes."""

import json
import os
from pathlib import Path

import pytest

from tests.lab import wait_until
from tests.lab.issuers import FETCHER, Broker, GitHubServer, OAuthServer, await_lent, fetch, lent
from tests.lab.origin import Response
from tests.lab.waiting import IS_EMULATED

REFUSED = 125


def policy_with(**credential):
    egress = [{"host": "api.test", "credential": "api"}]
    return json.dumps({"version": 1, "egress": egress, "credentials": {"api": credential}})


def from_file(path):
    return policy_with(**{"from": f"file:{path}"})


def refusal(lab, policy, *flags, **options):
    result = lab.run("touch started", *flags, policy=policy, audit=False, **options)
    assert result.status == REFUSED and not (lab.workspace / "started").exists(), result
    return result.stderr


def test_only_a_run_that_needs_the_keeper_has_one(lab, api, secret):
    running = lab.start(FETCHER, "--secret", "TOKEN@api.test", env={"TOKEN": secret})
    assert lent(running, api) == secret
    assert not any("internal-keeper" in argv for argv in running.descendants().values())


@pytest.mark.parametrize("release", [False, True], ids=["sanitized", "release"])
def test_a_file_is_rotated_and_revoked(lab, api, release):
    key = lab.write("keys/api", "first-value\n")
    running = lab.start(FETCHER, policy=from_file("keys/api"), release=release)
    assert lent(running, api) == "first-value"

    status = Path(f"/proc/{running.part('keeper')}/status").read_text()
    assert "Uid:\t65532" in status and "CapEff:\t0000000010000004" in status
    assert "Seccomp:\t2" in status

    with open(key, "w") as writer:
        writer.write("second-")
        writer.flush()
        await_lent(running, api, "it is being written")
        writer.write("value\n")
    await_lent(running, api, "second-value")

    key.unlink()
    await_lent(running, api, "No such file")
    result = running.wait().ok()
    sent = {request.header("Authorization") for request in api.requests}
    assert sent == {"Bearer first-value", "Bearer second-value"}
    assert result.events.where("http.request", status_code="credential_unavailable")
    assert "-value" not in result.audit.decode() + result.stderr


def test_a_kubernetes_volume_is_rotated_out_of_sight(lab, api):
    volume = lab.folder / "shown/volume"

    def publish(version):
        lab.write(volume / f"..{version}/token", f"value-{version}")
        (volume / "..new").symlink_to(f"..{version}")
        os.rename(volume / "..new", volume / "..data")

    publish(1)
    (volume / "token").symlink_to("..data/token")
    script = f"{FETCHER}; find {volume} -mindepth 1"
    running = lab.start(script, "--read", volume.parent, policy=from_file(volume / "token"))
    assert lent(running, api) == "value-1"

    publish(2)
    lab.node.shell(f"rm -r {volume}/..1")
    await_lent(running, api, "value-2")
    assert "token" not in running.wait().ok().stdout


def test_roots_own_file_in_a_system_folder_can_be_replaced(lab, api):
    lab.node.shell(f"cp -a /etc {lab.folder}/copy && mount --bind {lab.folder}/copy /etc")
    replace = "umask 077; echo {} > /etc/new; mv /etc/new /etc/api.token"
    lab.node.shell(replace.format("first-value"))
    running = lab.start(FETCHER, policy=from_file("/etc/api.token"))
    assert lent(running, api) == "first-value"

    lab.node.shell(replace.format("second-value"))
    await_lent(running, api, "second-value")

    lab.node.shell("chmod 644 /etc/api.token")
    wait_until(lambda: running.process.poll() is not None, "the run to end")
    assert "ends its protection" in running.wait().stderr


def test_the_sandbox_cannot_choose_what_is_read(lab, api):
    link = lab.folder / "token"
    link.symlink_to(lab.write(lab.folder / "real", "real-value"))
    other = lab.write(lab.folder / "roots-own", "other-value", 0o600)
    running = lab.start(f"ln -s {other} planted; {FETCHER}", policy=from_file(link))
    assert lent(running, api) == "real-value"

    (lab.folder / "next").symlink_to(lab.workspace / "planted")
    os.rename(lab.folder / "next", link)
    await_lent(running, api, "leads where the sandbox can")
    assert not any(b"other-value" in request.head for request in api.requests)


def client_credentials(url="https://auth.test/token", **more):
    keys = {"from": "env:SECRET", "token_url": url, "client_id": "ci:1"}
    return policy_with(kind="oauth2_client_credentials", **keys, **more)


@pytest.mark.parametrize("client_auth, release", [("basic", False), ("post", True)])
def test_many_requests_share_one_token(lab, api, client_auth, release):
    server = OAuthServer(lab.origin("auth.test"), "ci:1", "s3cret &=+%/")
    policy = client_credentials(scopes=["read", "a:b"], audience="api", client_auth=client_auth)
    script = "env; curl -sS --parallel 'https://api.test/[1-20]'"

    result = lab.run(script, policy=policy, env={"SECRET": server.client[1]}, release=release).ok()
    (token,) = server.tokens
    assert [r.header("Authorization") for r in api.requests] == [f"Bearer {token}"] * 20
    assert server.forms[0]["scope"] == "read a:b" and server.forms[0]["audience"] == "api"
    everything = result.stdout + result.stderr + result.audit.decode()
    assert token not in everything and "s3cret" not in everything


def test_a_source_that_is_wrong_at_the_start_refuses_the_run(lab, api, secret):
    auth = lab.origin("auth.test")
    OAuthServer(auth, "ci:1", "another")
    auth.routes["/moved"] = lambda request: Response(b"", 307, {"Location": "https://api.test/"})
    auth.routes["/huge"] = lambda request: Response(b" " * (2 << 20))
    forged = lab.origin("forged.test", flaw="unknown_ca")

    for url, cause in {
        "https://auth.test/token": "401 invalid_client",
        "https://auth.test/moved": "answered 307",
        "https://auth.test/huge": "over 1 MiB",
        "https://forged.test/token": "certificate could not be verified",
    }.items():
        message = refusal(lab, client_credentials(url), env={"SECRET": secret})
        assert "credential api" in message and cause in message and secret not in message
    assert not api.requests and not forged.requests

    assert "VAULT_ADDR" in refusal(lab, policy_with(**{"from": "vault:secret/ci#token"}))
    assert "--config" in refusal(lab, policy_with(**{"from": "secret:ci"}))


def test_a_refresh_token_is_rotated(lab, api, secret):
    server = OAuthServer(lab.origin("auth.test"), "ci", secret)
    server.lifetime = 10 if IS_EMULATED else 2
    stored = json.dumps({"refresh_token": server.refresh_token, "client_secret": secret}, indent=2)
    keys = {"from": f"file:{lab.write(lab.folder / 'grant.json', stored)}", "client_id": "ci"}
    policy = policy_with(kind="oauth2_refresh", token_url="https://auth.test/token", **keys)

    running = lab.start(FETCHER, policy=policy)
    wait_until(lambda: lent(running, api) in server.tokens[2:], "a third token")
    assert len({form["refresh_token"] for form in server.forms}) == len(server.forms)


def test_a_github_token_is_narrowed_and_revoked(lab, api):
    github = GitHubServer(lab.origin("github.test"))
    policy = policy_with(
        **{"from": f"file:{lab.write('app.pem', github.pem)}"},
        kind="github_app",
        api_url="https://github.test/api/v3/",
        app_id=7,
        repositories=["acme/app", "acme/docs"],
        permissions={"contents": "read"},
    )

    running = lab.start(f"cat app.pem; {FETCHER}", policy=policy)
    assert lent(running, api) == github.tokens[0].text
    assert not github.tokens[0].revoked
    running.wait().ok()

    (token,) = github.tokens
    assert token.narrowing == {"repositories": ["app", "docs"], "permissions": {"contents": "read"}}
    assert token.revoked


def test_a_slow_callback_delays_only_its_own_requests(lab, api):
    broker = Broker(lab.origin("broker.test"))
    lab.origin("other.test")
    lab.write("conf/broker.token", broker.token)
    config = lab.write(
        "conf/node.yaml",
        """
        callbacks: {broker: {url: "https://broker.test/lend", token: "file:broker.token"}}
        secrets: {mine: {from: "callback:broker", hosts: [api.test]}}
        """,
    )
    policy = policy_with(**{"from": "secret:mine"})
    script = (
        "cat conf/broker.token; test -w conf/node.yaml && echo writable;"
        f"(while curl -sf https://api.test/busy >/dev/null; do sleep 0.05; done) & {FETCHER}"
    )
    flags = ["--config", config, "--name", "alice", "--allow", "other.test"]
    running = lab.start(script, *flags, policy=policy)
    assert lent(running, api) == "for-alice"

    question = broker.questions[0]
    assert question["sandbox"]["creator"] == "root" and len(question["sandbox"]["id"]) == 32
    assert (question["credential"], question["secret"]) == ("api", "mine")
    assert question["hosts"] == ["api.test"]

    broker.open.clear()
    asked = len(broker.questions)
    wait_until(lambda: len(broker.questions) > asked, "a question that is held")
    assert fetch(running, "https://other.test/") == "200 ok"

    broker.refused.add("alice")
    broker.open.set()
    await_lent(running, api, "the callback answered 403")

    wider = policy.replace("api.test", "*.test")
    assert "not for *.test" in refusal(lab, wider, "--config", config)


def echo_on_another_host(lab):
    """It answers /TEXT with TEXT."""
    lab.origin("other.test").routes["/"] = lambda request: Response(request.path[1:].encode())


def test_a_rotated_value_and_its_forerunner_are_scrubbed(lab, api):
    echo_on_another_host(lab)
    values = ["first-value-0123456789", "second-value-987654321"]
    key = lab.write(lab.folder / "key", values[0])
    running = lab.start(FETCHER, "--allow", "other.test", policy=from_file(key))
    assert lent(running, api) == values[0]

    key.write_text(values[1])
    await_lent(running, api, values[1])
    assert fetch(running, f"https://other.test/{','.join(values)}") == f"200 {'*' * 22},{'*' * 22}"


def test_each_minted_token_is_scrubbed(lab, api, secret):
    server = OAuthServer(lab.origin("auth.test"), "ci:1", secret)
    server.lifetime = 10 if IS_EMULATED else 3
    api.routes["/all"] = lambda request: Response(",".join(sorted(seen)).encode())
    seen = set()

    def has_seen_two():
        seen.update({lent(running, api)} & set(server.tokens))
        return len(seen) == 2

    running = lab.start(FETCHER, policy=client_credentials(), env={"SECRET": secret})
    wait_until(has_seen_two, "a second token")
    masked = f"200 {'*' * 23},{'*' * 23}"
    wait_until(lambda: fetch(running, "https://api.test/all") == masked, "both to be masked")
    assert running.wait().ok().events.where("finding.secret_echoed")


def test_a_reply_in_tiny_chunks_does_not_stall_the_keeper(lab, api, secret):
    text = b" " * 900_000 + b'{"access_token": "from-tiny-chunks"}'
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in text)

    def dribble(connection):
        connection.read_body(connection.read_head())
        connection.send(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        connection.send(chunks + b"0\r\n\r\n")

    lab.raw_origin("auth.test", dribble)
    lab.run("curl -sS https://api.test/", policy=client_credentials(), env={"SECRET": secret}).ok()
    assert api.requests[0].header("Authorization") == "Bearer from-tiny-chunks"
