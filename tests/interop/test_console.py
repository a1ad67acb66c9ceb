"""The web console, in Chromium, against an agent that holds real requests."""

import json

import pytest

from tests.lab import ALLOWED, wait_until
from tests.lab.browser import Browser
from tests.lab.console import Console
from tests.lab.tokens import Tokens

ADDRESS = "127.0.0.1:7171"
BASE = f"http://{ADDRESS}"
POLICY = """
    version: 1
    egress:
      - host: api.test
        http:
          - {approve: POST /board/*, approver: board}
          - {approve: POST /**, name: write}
          - {review: PUT /**}
    approval: {timeout: 10m}
"""
MARKUP = "<img src=x onerror=alert(1)>"


class Office:
    """An agent, a sandbox that asks, and a console. Nothing may upset the browser or leave it."""

    def __init__(self, lab):
        self.lab = lab
        self.tokens = Tokens(lab)
        self.agent = lab.agent(self.config())
        self.guest = lab.guest("box", cgroup=True).attach(POLICY)
        self.console = Console(lab, BASE)

    def config(self, without=""):
        tokens = self.tokens.config(without)
        tokens[0]["groups"] = ["board"]
        return {"listen": ADDRESS, "tokens": tokens}

    def sign_in(self, scope):
        return self.console.sign_in(self.tokens[scope])

    def ask(self, path, body="{}", method="POST"):
        """Gives the client, and the approval."""
        url = f"https://api.test{path}"
        client = self.guest.start(["curl", "-sS", "-X", method, "--data-binary", body, url])

        def find():
            listed = self.agent.approvals()
            return next((each for each in listed if each["summary"].endswith(path)), None)

        return client, wait_until(find, f"the approval of {path}")

    def check(self):
        urls = self.console.requests()
        assert self.console.faults() == []
        assert all(url.startswith(f"{BASE}/") for url in urls), urls
        assert not any(token in url for url in urls for token in self.tokens.values())
        assert self.console.call("Network.getCookies")["cookies"] == []


@pytest.fixture
def office(lab, api):
    opened = Office(lab)
    yield opened
    opened.check()


def test_signing_in_and_out(office):
    console = office.console
    _, approval = office.ask("/pay")
    console.open(approval["url"])

    console.offer("0123456789abcdef" * 3)
    console.wait_for("[role=alert]", "no such token")
    assert not console.has("nav")

    office.sign_in("approve")
    console.wait_for(".approval", "/pay")
    console.call("Page.reload")
    console.wait_for(".approval", "/pay")

    console.press("6")
    console.wait_for(".locked", "has the scope approve. This page needs read or admin.")
    console.click("button", "Sign out")
    console.wait_for(".sign-in", "You have signed out")
    assert console.evaluate("JSON.stringify([sessionStorage, localStorage])") == "[{},{}]"

    office.sign_in("read")
    card = console.show(approval["id"])
    assert "You cannot decide on this" in card and "only to those who may decide" in card
    assert not console.has(".approval button:enabled")

    office.agent.reload(office.config(without="read"))
    console.wait_for(".sign-in", "no longer has that token")


def test_a_click_approves_and_the_origin_gets_what_was_shown(office, api):
    body = '{"amount":12345678901234567890123,"to":"a","to":"b"}'
    client, approval = office.ask("/pay", body)
    console = office.sign_in("approve")

    card = console.show(approval["id"])
    assert '"amount": 12345678901234567890123,\n  "to": "a",\n  "to": "b"' in card
    assert "POST https://api.test/pay" in card and "curl -sS -X POST" in card
    assert not api.requests

    console.approve(approval["id"], "checked the sum")

    assert client.wait().ok().stdout == "ok\n"
    assert [each.body for each in api.requests] == [body.encode()]
    decided = office.agent.approval(approval["id"])
    assert (decided["decided_by"], decided["reason"]) == ("approve-token", "checked the sum")
    console.click("nav a", "History")
    console.click(".history .requests a", "/pay")
    console.wait_for(".status", "checked the sum")

    office.agent.wait_event("http.request", "box", action_id=ALLOWED)
    story = office.lab.keyweir("story", "box").ok().stdout
    assert "approved POST https://api.test/pay — approval decided by approve-token" in story
    assert "HELD POST https://api.test/pay — for approval\n" in story and " 1 request\n" in story


def test_the_keyboard_alone_denies_approves_grants_and_revokes(office, api):
    refused, _ = office.ask("/first")
    passed, _ = office.ask("/second")
    console = office.sign_in("approve")
    console.wait_for(".requests li:nth-child(2)")

    console.press("j")
    console.wait_for(".approval", "/first")
    console.press("a", "Escape")
    console.wait_for("body:not(:has(dialog))")
    console.press("d")
    console.type("not today")
    console.press("Enter")
    assert "not today" in refused.wait().stdout
    assert not api.connections

    console.wait_for("body:not(:has(dialog))")
    console.press("j")
    console.wait_for(".approval", "/second")
    console.press("a", "Tab", "Enter", "Tab", "Tab", "3", "Enter")
    assert passed.wait().ok().stdout == "ok\n"
    office.guest.run("curl -sS -d x https://api.test/third").ok()
    assert [each.path for each in api.requests] == ["/second", "/third"]

    console.wait_for("body:not(:has(dialog))")
    console.press("4")
    console.wait_for(".grants tbody tr", "2 of 3")
    console.press("j", "Enter")
    console.wait_for("dialog", "Revoke this grant of box?")
    console.press("Tab", "Enter")
    console.wait_for(".grants tbody tr", "revoked")
    office.ask("/fourth")
    assert len(api.requests) == 2


def test_nothing_moves_under_the_approver(office, api):
    (_, first), (_, second) = office.ask("/first"), office.ask("/second")
    console = office.sign_in("approve")
    places = """[...document.querySelectorAll(".requests a, .approve")].map(
        each => [each.hash ?? "", each.getBoundingClientRect().top])"""
    console.wait_for(".requests li:nth-child(2)")
    console.show(second["id"])
    before = console.evaluate(places)

    office.agent.deny(first["id"])
    _, third = office.ask("/third")
    console.wait_for(".requests li:first-child", "denied")
    console.wait_for(".requests li:nth-child(3)")
    assert [each for each in console.evaluate(places) if third["id"] not in each[0]] == before

    # Someone else decides while the question is open. The answer must reach no other request.
    console.press("a")
    office.agent.deny(second["id"])
    console.wait_for(".requests li:nth-child(2)", "denied")
    console.press("Enter")
    console.wait_for("dialog [role=alert]")
    assert office.agent.approval(third["id"])["state"] == "pending" and not api.requests

    console.press("Escape")
    console.click("button", "Clear the decided ones")
    assert len(console.texts(".requests li")) == 1


def test_a_review_is_rejected_and_another_groups_request_is_out_of_reach(office, api):
    client, review = office.ask("/config", "debug=1", "PUT")
    client.wait().ok()
    _, reserved = office.ask("/board/vote")
    console = office.sign_in("approve")

    assert "board" in console.show(reserved["id"]).partition("You cannot decide on this")[2]
    console.deny(review["id"], "debug in production")

    console.wait_for(".reviews .status", "rejected")
    office.agent.wait_event("finding.review_rejected", "box")


def test_hostile_text_stays_text_and_what_hides_is_shown(office):
    hidden = "pay \u202eevil\u200b\U000e0041\u00a0\x1b[2J"
    _, approval = office.ask("/%3Cb%3E", MARKUP + hidden)
    console = office.sign_in("admin")

    def check(text):
        assert MARKUP in text and not set(text) & set("\u202e\u200b\U000e0041\u00a0\x1b")
        assert console.has("main mark.unseen") and not console.has("main img")

    check(console.show(approval["id"]))
    console.open(f"{BASE}/console/#/events")
    check(console.wait_for(".events li", "ran curl"))
    console.open(f"{BASE}/console/#/story/box")
    check(console.wait_for(".tree"))


def test_the_question_repeats_what_the_approver_could_not_see(office):
    _, whole = office.ask("/whole")
    _, veiled = office.ask("/veiled", '{"password":"anything at all, such as an order"}')
    console = office.sign_in("approve")

    def question(approval):
        console.show(approval["id"])
        console.click("button.approve")
        return console.wait_for("dialog", approval["summary"])

    assert "as you saw it" in question(whole)
    asked = question(veiled)
    assert "could be anything" in asked and "as you saw it" not in asked


def test_no_length_pushes_the_host_or_the_body_out_of_sight(office):
    office.guest.update("{version: 1, egress: [{host: api.test, mcp: [approve: resource *]}]}")
    params = {"uri": "docs://readme on docs.test" + "." * 600}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "resources/read", "params": params})
    command = ["curl", "--json", call, "https://api.test/mcp"]
    for _ in range(12):
        command = ["sh", "-c", 'shift; "$@"; exit', "sh", "x" * 900, *command]
    office.guest.start(command)
    uid = office.agent.wait_approval()["id"]
    wait_until(lambda: len(office.agent.approval(uid)["processes"]) > 12, "the process chain")
    console = office.sign_in("approve")
    console.show(uid)

    # The process that asked is the last, and the next part follows it closely.
    chain, asker, following = console.evaluate(
        """[".part:has(.chain)", ".chain li:last-child", ".part:has(.chain) + .part"].map(
            each => document.querySelector(each).getBoundingClientRect().toJSON())"""
    )
    assert chain["height"] < 300 and chain["top"] < asker["bottom"] < following["top"]
    console.click("button.approve")
    assert console.wait_for("dialog pre").endswith("...… on api.test")


def test_sandboxes_their_stories_and_live_events(office):
    console = office.sign_in("read")
    office.guest.run("getent hosts first.test")

    console.press("5")
    assert "enforced" in console.wait_for(".sandboxes tbody tr", "box")
    console.press("j", "Enter")
    console.wait_for("table", "kernel tracepoints")
    console.click("a", "Its story")
    console.wait_for(".topic-denials", "first.test")

    console.press("6", "/")
    console.type("looked up")
    console.wait_for(".events:not(:has(summary:not(.denied)))", "first.test")
    console.press("Escape", "p")
    office.guest.run("getent hosts second.test")
    console.wait_for(".bar", "more came since")
    assert not console.has(".events", "second.test")
    console.press("p")
    console.wait_for(".events li:first-child", "second.test")

    office.agent.stop()
    console.wait_for(".trouble", "does not answer")
    office.agent.start()
    office.guest.run("getent hosts third.test")
    console.wait_for("body:has(.trouble:empty) .events", "third.test")


def test_another_page_can_neither_frame_it_nor_call_the_api(lab, office):
    page = lab.origin("localhost", on_node=True, tls=False, port=8080, addresses=["127.0.0.1"])
    stranger = Browser(lab).open("http://127.0.0.1:8080/")
    frame = f"""new Promise(onload => document.body.append(
        Object.assign(document.createElement("iframe"), {{src: "{BASE}/console/", onload}})))"""
    call = f"""fetch("{BASE}/v1/caller", {{headers: {{
        Authorization: "Bearer {office.tokens['admin']}"}}}}).then(() => "read", () => "refused")"""

    stranger.evaluate(f"{frame}.then(() => true)")

    assert page.requests and stranger.evaluate(call) == "refused"
    assert any("frame-ancestors" in fault for fault in stranger.faults())


def test_a_link_in_a_new_tab_needs_no_second_sign_in(office):
    _, approval = office.ask("/pay")
    console = office.sign_in("approve")

    console.new_tab()
    assert "/pay" in console.show(approval["id"])


def test_neither_a_held_key_nor_a_double_click_confirms(office):
    _, approval = office.ask("/pay")
    console = office.sign_in("approve")
    console.show(approval["id"])
    console.click("button.approve")

    console.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r", autoRepeat=True)
    console.click("dialog button.solid", count=2)

    assert console.has("dialog button.solid:enabled")
    assert not any(url.endswith("/approve") for url in console.requests())
