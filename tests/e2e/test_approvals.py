"""The agent's desk: who decides, what a decision lets through, and for how long."""

import json
import os
import signal
import stat

from tests.lab import wait_until
from tests.lab.api import Api
from tests.lab.origin import Response
from tests.lab.tokens import Tokens
from tests.lab.webhooks import Receiver

URL = "https://node.test:7171"


def policy(timeout="10m", approver=None, more=()):
    held = {
        "approve": "POST /pay/**",
        "name": "pay",
        **({"approver": approver} if approver else {}),
    }
    rules = [*more, {"allow": "GET /**"}, {"review": "POST /note"}, held]
    egress = [{"host": "api.test", "http": rules}]
    return {"version": 1, "egress": egress, "approval": {"timeout": timeout}}


def command(path, body="{}"):
    return ["curl", "-sS", "--data-binary", body, f"https://api.test{path}"]


def post(guest, path, body="{}"):
    """What the origin answered, or else the reason that the proxy gave."""
    return outcome(guest.run(command(path, body)))


def outcome(result):
    text = result.ok().stdout
    return text.strip() if text == "ok\n" else json.loads(text)["reason"]


def held(agent, count=1):
    def found():
        waiting = [each for each in agent.approvals() if each["waiting"]]
        return sum(each["waiting"] for each in waiting) == count and waiting

    return wait_until(found, f"{count} held requests")


def latest(agent):
    return agent.approvals(state="all", newest="true", limit=1)[0]


def sent(api):
    return [(request.target, request.body) for request in api.requests]


def test_only_those_who_may_decide_see_and_settle_a_request(lab, api):
    people = {
        "maker": (["sandboxes", "approve"], ["pay"]),
        "editor": (["admin"], ["pay"]),
        "boss": (["admin"], []),
        "other": (["approve"], ["docs"]),
        "viewer": (["read"], ["pay", "idle"]),
        "clerk": (["approve"], ["pay"]),
    }
    values = {name: os.urandom(24).hex() for name in people}
    tokens = [
        {"name": name, "from": f"env:{name}", "scopes": scopes, "groups": groups}
        for name, (scopes, groups) in people.items()
    ]
    config = {"tokens": tokens, "allow_interfaces": ["veth*"], "external_url": URL}
    agent = lab.agent(config, env=values)
    by = {name: Api(agent.socket, value) for name, value in values.items()}
    guest = lab.guest("box", cgroup=True)
    order = {**guest.order(), "labels": {"team": "a"}}
    cgroup = order.pop("cgroup")

    reply = by["maker"].put("/v1/sandboxes/box", {"policy": policy(approver="idle"), **order})
    reply.refused(400, "invalid_request", "`approver: idle`, and this node has nobody in that")
    by["maker"].put("/v1/sandboxes/box", {"policy": policy("9m", "pay"), **order}).ok()
    by["editor"].patch("/v1/sandboxes/box", {"policy": policy(approver="pay")}).ok()
    agent.update("box", cgroup=cgroup)
    guest.provision()

    settings = lab.write("request", 'data = "to=eve\x1b[2J"\nurl = "https://api.test/pay/1?x=y"')
    client = guest.start(f"curl -sS -K {settings}; true")
    uid = held(agent)[0]["id"]
    path = f"/v1/approvals/{uid}"

    for name, words in (
        ("maker", "created the sandbox"),
        ("editor", "set the policy"),
        ("boss", "group pay"),
        ("other", "group pay"),
    ):
        by[name].request("POST", f"{path}/approve").refused(403, "not_permitted", words)
        by[name].request("POST", f"{path}/deny").refused(403, "not_permitted", words)
    for name in people.keys() - {"clerk"}:
        reply = by[name].get(path).ok()
        assert (
            not reply.json["may_decide"] and "to=eve" not in reply.text and "x=y" not in reply.text
        )

    wait_until(lambda: len(agent.approval(uid)["processes"]) > 1, "the process chain")
    shown = by["clerk"].get(path).ok().json
    assert shown["details"]["body"].startswith("to=eve") and "x=y" in shown["details"]["url"]
    assert [each["name"] for each in shown["processes"]][:2] in (["curl", "sh"], ["curl", "dash"])
    assert (shown["sandbox"]["labels"], shown["approvers"]) == ({"team": "a"}, ["pay"])
    assert shown["url"] == f"{URL}/console/#/approvals/{uid}"
    text = lab.keyweir("approvals", shown["url"]).ok().stdout
    assert "to=eve" in text and "curl" in text and "\x1b" not in text
    assert stat.S_IMODE((agent.state / "approvals.db").stat().st_mode) == 0o600

    for terms in ({"for": "soon"}, {"for": "8d"}, {"count": 0}, {"reason": "x" * 1025}):
        by["clerk"].request("POST", f"{path}/approve", terms).refused(400, "invalid_request")
    assert not api.requests

    for _ in range(2):
        by["clerk"].request("POST", f"{path}/approve", {"reason": "invoice 7"}).ok()
    assert outcome(client.wait()) == "ok" and sent(api) == [("/pay/1?x=y", b"to=eve\x1b[2J")]
    by["clerk"].request("POST", f"{path}/deny").refused(409, "conflict", "clerk has approved")
    by["clerk"].request("POST", f"{path}/approve", {"count": 9}).refused(409, "conflict")

    assert post(guest, "/note") == "ok"
    path = f"/v1/approvals/{latest(agent)['id']}"
    by["maker"].request("POST", f"{path}/approve").refused(403, "not_permitted")
    agent.reload(config | {"approvals": {"self_approval": True}})
    wait_until(lambda: by["maker"].get(path).json["may_decide"], "the reload")
    by["maker"].request("POST", f"{path}/approve").ok()

    events = agent.stop().events.where(unmapped__sandbox="box")
    asked = events.one("approval.request", class_uid=6003, unmapped__approval__url=shown["url"])
    assert asked.at("actor.process.name") == "curl"
    events.one("approval.approve", actor__user__name="clerk", status_detail="invoice 7")
    assert events.where("api.call", unmapped__approval__id=uid, actor__user__name="boss")
    events.one("review.approve", actor__user__name="maker")


def test_a_decision_answers_identical_requests_once_and_outlasts_a_crash(lab, api):
    agent = lab.agent()
    guest = lab.guest("box").attach(policy())

    twins = [guest.start(command("/pay/twin")) for _ in range(2)]
    (joined,) = held(agent, 2)
    agent.approve(joined["id"])
    assert sorted(outcome(each.wait()) for each in twins) == ["approval_used", "ok"]

    guest.update(policy("1s"))
    assert [post(guest, f"/pay/{name}") for name in ("yes", "no")] == ["approval_pending"] * 2
    yes, no = agent.approvals()
    lab.keyweir("deny", no["id"], "--reason", "not today").ok()
    assert "identical retry" in lab.keyweir("approve", yes["id"]).ok().stdout
    agent.restart(kill=True)

    assert "not today" in guest.run(command("/pay/no")).stdout
    assert post(guest, "/pay/yes", "other") == "approval_pending"
    assert post(guest, "/pay/yes") == "ok"
    agent.restart(kill=True)
    assert post(guest, "/pay/yes") == "approval_pending"

    assert sent(api) == [("/pay/twin", b"{}"), ("/pay/yes", b"{}")]
    listed = json.loads(lab.keyweir("approvals", "--all", "--json").ok().stdout)
    assert [each["state"] for each in listed] == "approved approved denied pending pending".split()
    assert agent.approvals(state="all", after=no["id"], limit=1) == [agent.approvals()[0]]
    assert lab.keyweir("approve", no["id"]).status == 1


def test_a_grant_is_counted_and_ends_with_its_rule_or_its_sandbox(lab, api):
    agent = lab.agent()
    guest = lab.guest("box").attach(policy())

    def grant(*flags):
        client = guest.start(command("/pay/first"))
        uid = held(agent)[0]["id"]
        lab.keyweir("approve", uid, *flags).ok()
        assert outcome(client.wait()) == "ok"
        return uid

    clients = [guest.start(command(f"/pay/{number}")) for number in range(2)]
    first, second = held(agent, 2)
    agent.approve(first["id"], count=3)
    assert [outcome(each.wait()) for each in clients] == ["ok", "ok"]
    assert agent.approval(second["id"])["by_grant"] == first["id"]

    guest.update(policy(more=[{"allow": "PUT /elsewhere"}]))
    agent.restart(kill=True)
    assert [(each["uses"], each["count"]) for each in agent.grants()] == [(2, 3)]
    assert post(guest, "/pay/third") == "ok" and not agent.grants()

    uid = grant("--for", "1h")
    assert uid in lab.keyweir("grants").ok().stdout and post(guest, "/pay/more") == "ok"
    lab.keyweir("revoke", uid).ok()

    grant("--for", "1h")
    guest.update({"version": 1})
    guest.update(policy())
    grant("--for", "1h")
    agent.quarantine("box")
    agent.lift("box")
    grant("--for", "1h")
    agent.detach("box")
    guest.attach(policy())

    client = guest.start(command("/pay/last"))
    (last,) = held(agent)
    agent.detach("box")
    client.wait()
    assert agent.approval(last["id"])["state"] == "cancelled" and len(api.requests) == 8

    events = agent.stop().events
    assert len(events.where("grant.create")) == 5 and events.one("grant.end")
    assert events.where("grant.revoke").values("status_detail") == [
        None,
        "an update changed its rule",
        "its sandbox was quarantined",
        "its sandbox has gone",
    ]


def test_queues_are_bounded_in_size_and_in_time(lab, api):
    agent = lab.agent({"approvals": {"per_sandbox": 2, "use_within": "1ms", "deny_for": "1ms"}})
    guest, neighbour = (lab.guest(name).attach(policy("1s")) for name in ("box", "next"))

    assert [post(guest, "/note") for _ in range(3)] == ["ok", "ok", "approval_queue_full"]
    assert post(neighbour, "/note") == "ok" and len(api.requests) == 3

    for decide in (agent.approve, agent.deny):
        assert post(guest, "/pay/1") == "approval_pending"
        decide(agent.wait_approval(kind="approval")["id"])
    agent.wait_event("approval.lapse", "box")

    agent.reload({"approvals": {"decide_within": "1ms", "review_within": "1ms"}})
    agent.wait_event("agent.reload")
    guest.update(policy())
    assert post(guest, "/pay/1") == "approval_expired"
    assert post(guest, "/note") == "ok"
    late = agent.wait_event("finding.review_overdue", "box").at("unmapped.approval.id")

    agent.detach("box", release=True)
    agent.restart()
    assert agent.approval(late)["overdue"] and len(agent.approvals(sandbox="box")) == 3
    for _ in range(2):
        agent.deny(late, reason="rude")

    agent.reload({"approvals": {"keep": "1ms"}})
    wait_until(lambda: not agent.approvals(state="decided"), "the history to be forgotten")
    node = agent.health()["node"]
    assert len(agent.approvals()) == 3 and len(api.requests) == 4

    events = agent.stop().events
    events.one("approval.expire")
    events.one("finding.review_overdue")
    rejection = events.one("finding.review_rejected", metadata__correlation_uid=node)
    assert (rejection.at("unmapped.sandbox"), rejection["status_detail"]) == ("box", "rude")


def test_a_webhook_is_signed_and_retried_and_its_receiver_can_answer(lab, api):
    receiver = Receiver(lab)
    receiver.failure = Response(b"", 307, {"Location": "https://api.test/stolen"})
    signed = receiver.signed_config | {"events": ["approval.request", "approval.approve"]}
    tokens = Tokens(lab)
    webhooks = [signed, receiver.slack_config]
    agent = lab.agent({"webhooks": webhooks, "external_url": URL, "tokens": tokens.config()})
    guest = lab.guest("box").attach(policy("1s"))

    assert post(guest, "/pay/<!channel>`@here?q=private", "salary") == "approval_pending"
    health = wait_until(
        lambda: [each for each in agent.health()["webhooks"] if "error" in each], "the failure"
    )
    assert [(each["name"], each["queued"]) for each in health] == [("bot", 1)]
    assert "status 307" in health[0]["error"] and not api.requests

    said = agent.kill().stderr
    receiver.failure = None
    agent.start()
    asked = receiver.wait("approval.request")
    assert asked["api_url"] == f"{URL}/v1/approvals/{asked['id']}"

    wait_until(lambda: receiver.slack, "the message for Slack")
    message = receiver.slack[0]
    markup, plain = (block["text"] for block in message["blocks"])
    assert message["text"] == markup["text"] == f"*Approval needed*: <{asked['url']}|{asked['id']}>"
    assert plain["type"] == "plain_text" and "&lt;!channel&gt;`@here" in plain["text"]

    # A hung exporter delays neither the queue nor its webhooks.
    guest.update(policy())
    (exporter,) = agent.parts("exporter")
    os.kill(exporter, signal.SIGSTOP)
    client = guest.start(command("/pay/2"))
    (waiting,) = held(agent)
    told = wait_until(lambda: receiver.signed.get(f"{waiting['id']}_approval_request"), "a webhook")
    os.kill(exporter, signal.SIGCONT)

    path = told["data"]["api_url"].removeprefix(URL)
    Api(agent.socket, tokens["approve"]).request("POST", f"{path}/approve", {"reason": "ok"}).ok()
    assert outcome(client.wait()) == "ok"
    assert receiver.wait("approval.approve")["decided_by"] == "approve-token"

    result = agent.stop()
    assert len(result.events.where("approval.request")) == 2
    outside = b"".join(request.body for request in receiver.origin.requests).decode()
    assert "salary" not in outside and "private" not in outside
    for secret in (receiver.secret, receiver.slack_url):
        assert secret not in said + result.stderr + result.audit.decode()
