"""The keeper under an agent: the node's secrets, updates, reloads and restarts."""

import json
import os

from tests.lab import Response, wait_until
from tests.lab.issuers import FETCHER, Broker, GitHubServer, await_lent, fetch, lent


def policy_with(credential, host="api.test"):
    egress = [{"host": host, "credential": "api"}]
    return json.dumps({"version": 1, "egress": egress, "credentials": {"api": credential}})


def test_a_nodes_secret_follows_its_file_a_reload_and_restarts(lab, api):
    key = lab.write(lab.folder / "key", "first-value", 0o600)
    bound = {"ci": {"from": f"file:{key}", "hosts": ["api.test"]}}
    agent = lab.agent(config={"secrets": bound})
    assert not agent.parts("keeper")

    guest = lab.guest().attach(policy_with({"from": "secret:ci"}))
    running = guest.start(FETCHER)
    assert lent(running, api) == "first-value"

    key.write_text("second-value")
    for part in agent.parts("keeper") + agent.parts("proxy"):
        agent.kill_part(part)
    await_lent(running, api, "second-value")

    key.write_text("third-value")
    agent.restart(kill=True)
    await_lent(running, api, "third-value")

    agent.reload({"secrets": {"ci": {**bound["ci"], "hosts": ["other.test"]}}})
    await_lent(running, api, "not for api.test")
    shown = agent.show(guest.name)
    assert shown["credentials"] == [{"name": "api", "source": "secret", "available": False}]
    assert "not for api.test" in shown["warnings"][0]

    agent.reload({"secrets": bound})
    await_lent(running, api, "third-value")
    assert agent.show(guest.name)["credentials"][0]["available"]


def test_a_github_token_is_revoked_by_a_narrowing_update_and_by_detach(lab, api):
    github = GitHubServer(lab.origin("github.test"))
    agent = lab.agent()
    app = {"from": "env:KEY", "kind": "github_app", "api_url": "https://github.test/api/v3"}
    app |= {"app_id": 7, "repositories": ["acme/*"], "permissions": {"contents": "write"}}
    guest = lab.guest().attach(policy_with(app), secrets={"api": github.pem.decode()})
    assert not github.tokens

    running = guest.start(FETCHER)
    assert lent(running, api) == github.tokens[0].text
    assert github.tokens[0].narrowing == {"permissions": {"contents": "write"}}

    guest.update(policy_with(app, host="*.test"))
    assert lent(running, api) == github.tokens[0].text

    guest.update(policy_with(app | {"permissions": {"contents": "read"}}))
    assert lent(running, api) == github.tokens[1].text
    wait_until(lambda: github.tokens[0].revoked, "the wider token to be revoked")
    assert not github.tokens[1].revoked

    agent.detach(guest.name)
    wait_until(lambda: github.tokens[1].revoked, "the last token to be revoked")


def test_a_callback_is_told_who_asks_and_an_update_meets_a_waiting_request(lab, api):
    broker = Broker(lab.origin("broker.test"))
    callback = {"url": "https://broker.test/lend", "token": "env:BROKER"}
    lab.agent(config={"callbacks": {"broker": callback}}, env={"BROKER": broker.token})
    policy = policy_with({"from": "callback:broker"})
    alice = lab.guest("alice").attach(policy, labels={"team": "a=b"})
    bob = lab.guest("bob").attach(policy)

    assert lent(alice.start(FETCHER), api) == "for-alice"
    assert broker.questions[0]["sandbox"]["labels"] == {"team": "a=b"}

    broker.open.clear()
    waiting = bob.start("curl -sS https://api.test/")
    wait_until(lambda: broker.questions[-1]["sandbox"]["name"] == "bob", "bob's question")
    bob.update(policy_with({"from": "env:TOKEN"}), secrets={"api": "given-value"})
    assert waiting.wait().ok().stdout == "ok\n"
    assert api.requests[-1].header("Authorization") == "Bearer given-value"
    broker.open.set()


def test_a_value_in_force_is_scrubbed_however_many_others_an_update_replaces(lab, api, secret):
    lab.origin("other.test").routes["/"] = lambda request: Response(secret.encode())
    key = lab.write(lab.folder / "key", secret, 0o600)
    lab.agent(config={"secrets": {"ci": {"from": f"file:{key}", "hosts": ["api.test"]}}})
    names = [f"e{number}" for number in range(32)]
    policy = json.loads(policy_with({"from": "secret:ci"}))
    policy["egress"] += [{"host": f"{name}.test", "credential": name} for name in names]
    policy["egress"] += [{"host": "other.test"}]
    policy["credentials"] |= {name: {"from": f"env:{name.upper()}"} for name in names}

    guest = lab.guest().attach(policy, secrets={name: f"old-{name}" for name in names})
    running = guest.start(FETCHER)
    assert lent(running, api) == secret

    guest.update(secrets={name: f"new-{name}" for name in names})
    assert fetch(running, "https://other.test/") == "200 " + "*" * len(secret)


def test_a_run_cannot_choose_what_a_nodes_secret_is_read_from(lab, api):
    link = lab.folder / "token"
    link.symlink_to(lab.write(lab.folder / "real", "real-value", 0o600))
    other = lab.write(lab.folder / "roots-own", "other-value", 0o600)
    agent = lab.agent(config={"secrets": {"ci": {"from": f"file:{link}", "hosts": ["api.test"]}}})
    policy = policy_with({"from": "secret:ci"})
    running = lab.start(f"ln -s {other} planted; {FETCHER}", policy=policy)
    assert lent(running, api) == "real-value"

    (lab.folder / "next").symlink_to(lab.workspace / "planted")
    os.rename(lab.folder / "next", link)
    wait_until(lambda: lent(running, api) != "real-value", "the link to be followed")
    assert "leads where the sandbox can" in lent(running, api)
    running.wait()

    revoked = lab.workspace / "revoked"
    agent.reload({"secrets": {"ci": {"from": f"file:{revoked}", "hosts": ["api.test"]}}})
    result = lab.run(f"ln -s {other} revoked", audit=False)
    assert not revoked.is_symlink() and "that the sandbox can write" in result.stderr
