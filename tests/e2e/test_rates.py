"""`rate` and `upload`: what is over a budget gets a 429, and the origin has no more than that."""

import json

from tests.lab import DENIED, python, wait_until
from tests.lab.websocket import websocket_echo

POLICY = """
    version: 1
    egress:
      - host: api.test
        rate: 7/h
        http:
          - {allow: POST /mail, rate: 2/h, name: mail}
          - allow: GET,POST /**
      - {host: store.test, upload: 100Ki/h}
      - {host: chat.test, protocol: http, upload: 100Ki/h}
"""
STATUS = "curl -s -o /dev/null -w '%{http_code} '"

CHAT = """
    import asyncio, os, websockets

    async def talk():
        async with websockets.connect("ws://chat.test/") as socket:
            await socket.recv()
            for sent in range(100):
                try:
                    await socket.send(os.urandom(30_000))
                    await socket.recv()
                except websockets.ConnectionClosed:
                    return print(sent)

    asyncio.run(talk())
"""


def test_a_rule_and_its_host_each_have_a_rate(lab, api):
    script = f"""
        {STATUS} --parallel -d x 'https://api.test/mail?[1-4]' | tr ' ' '\\n' | sort | xargs
        curl -s -d x -w '%header{{retry-after}}\\n' https://api.test/MAIL/
        {STATUS} 'https://api.test/page?[1-6]'
    """

    result = lab.run(script, policy=POLICY).ok()

    mails, problem, wait, pages = result.stdout.splitlines()
    assert mails == "200 200 429 429"
    assert (json.loads(problem)["reason"], json.loads(problem)["rule"]) == ("rate_exceeded", "mail")
    assert 3000 < int(wait) <= 3660
    assert pages.split() == ["200"] * 5 + ["429"]
    assert [request.path for request in api.requests] == ["/mail"] * 2 + ["/page"] * 5
    refused = result.events.where("http.request", action_id=DENIED, status_code="rate_exceeded")
    assert refused.values("firewall_rule.uid") == ["mail"] * 3 + ["egress[0]"]


def test_uploads_are_counted_however_they_are_sent(lab):
    store = lab.origin("store.test")
    chat = lab.raw_origin("chat.test", websocket_echo, tls=False)
    lab.write("chat.py", python(CHAT)[-1])
    script = f"""
        head -c 40000 /dev/zero >part
        {STATUS} -T part https://store.test/first
        {STATUS} -H "X-Pad: $(tr '\\0' a <part)" https://store.test/in-the-head
        {STATUS} -T part https://store.test/declared
        {STATUS} -T - https://store.test/streamed <part
        /usr/bin/python3 chat.py
    """

    result = lab.run(script, policy=POLICY).ok()

    assert result.stdout.split() == ["200", "200", "429", "429", "3"]
    wait_until(lambda: len(store.requests) == 3, "the broken-off request")
    assert [(request.path, bool(request.body_sha256)) for request in store.requests] == [
        ("/first", True),
        ("/in-the-head", True),
        ("/streamed", False),
    ]
    assert len(chat.connections[0].received) <= 100 * 1024
    assert result.events.denied().values("status_code") == ["upload_exceeded"] * 3


def test_what_was_used_stays_used_through_updates_and_crashes(lab, agent, api):
    first = lab.guest().attach("{version: 1, egress: [{host: api.test}]}")
    first.update(POLICY)
    second = lab.guest().attach(POLICY)
    mail = f"{STATUS} -d x https://api.test/mail"

    assert first.run(mail).stdout == "200 "
    first.update(POLICY.replace("name: mail", "name: renamed"))
    for worker in agent.parts("proxy"):
        agent.kill_part(worker)
    agent.restart(kill=True)

    assert first.run(f"{mail}; {mail}").stdout == "200 429 "
    assert second.run(mail).stdout == "200 "
    assert len(api.requests) == 3

    agent.detach(first.name)
    assert [path.name for path in (agent.state / "meters").iterdir()] == [second.sandbox["id"]]
