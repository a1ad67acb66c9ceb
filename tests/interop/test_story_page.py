"""The page of `keyweir story --html`, in Chromium."""

from tests.demo import __main__ as demo
from tests.lab import python
from tests.lab.browser import Browser

MARKUP = "<img src=x onerror=alert(1)>"
HOSTILE = f"""
    import os, subprocess
    for name in ("{MARKUP}", "\\x1b[2Jclear", "gpj.\\u202eexe", "<!--"):
        open(name, "w").close()
    subprocess.run(["true", "</script></noscript><script>alert(2)</script>"])
"""
MANY = """
    import os, socket
    for number in range(700):
        try:
            socket.gethostbyname(f"name.domain{number}.test" if number == 650 else "api.test")
        except OSError:
            pass
        open(f"file{number}", "w").close()
"""


def open_story(lab, record, *flags):
    page = lab.folder / "story.html"
    lab.keyweir("story", "--audit", record, "--html", page, *flags).ok()
    browser = Browser(lab).open(page)
    browser.wait_for(".tree")
    return browser, page


def test_the_demos_story_can_be_read_by_mouse_and_by_keyboard(lab, secret):
    demo.build_world(lab, secret)
    demo.run_task(lab, secret)

    browser, page = open_story(lab, "run.jsonl")

    assert browser.texts(".story h2")[:3] == ["Denied", "Credentials lent", "What happened"]
    denied = browser.texts(".topic-denials li")
    assert len(denied) == 5 and all("postinstall.py" in line for line in denied)
    assert browser.texts(".lane-name") == ["processes", "network", "denials"]
    assert "https://api.test/user" in browser.wait_for("details details", "curl -sS")
    assert secret not in page.read_text()

    browser.click("button", "Close all")
    assert "5 denied" in browser.wait_for("summary", "agent-task.sh")
    assert not browser.has(".tree .is-bad")
    browser.click(".topic-denials li:nth-child(3) button")
    browser.wait_for(".tree :focus", "customer-list.collector.test")
    browser.press("n")
    browser.wait_for(".tree :focus", "203.0.113.66:4444")
    browser.press("/")
    browser.type("4444")
    browser.wait_for(".tree:not(:has(.lookup))", "203.0.113.66:4444")
    browser.press("Enter", "Enter")
    browser.wait_for("details:not([open]) > summary:focus", "agent-task.sh")

    background = "getComputedStyle(document.body).backgroundColor"
    light = browser.evaluate(background)
    browser.prefer("dark")
    assert browser.evaluate(background) != light
    browser.resize(360, 700)
    assert browser.evaluate("document.documentElement.scrollWidth") <= 360
    assert (browser.faults(), browser.requests()) == ([], [page.as_uri()])


def test_a_sandboxs_text_stays_text_and_the_policy_would_stop_it_anyway(lab):
    record = lab.folder / "hostile.jsonl"
    lab.run(python(HOSTILE), audit=record).ok()

    browser, page = open_story(lab, record)

    tree = browser.wait_for(".tree")
    assert MARKUP in tree and "<script>alert(2)</script>" in tree
    assert "U+001B[2Jclear" in tree and "gpj.U+202Eexe" in tree and "\u202e" not in tree
    assert browser.evaluate("[document.scripts.length, document.images.length]") == [2, 0]
    assert (browser.faults(), browser.requests()) == ([], [page.as_uri()])

    inject = "try { document.body.innerHTML = '<b>'; } catch (error) { error.message }"
    assert "TrustedHTML" in browser.evaluate(inject)

    browser.call("Emulation.setScriptExecutionDisabled", value=True)
    browser.open("about:blank").open(page)
    assert MARKUP in browser.wait_for("noscript pre")


def test_a_long_list_is_shortened_around_its_denials(lab, api):
    record = lab.folder / "many.jsonl"
    lab.run(python(MANY), "--allow", "api.test", audit=record).ok()

    browser, _ = open_story(lab, record, "--all")

    assert browser.has(".tree .is-bad", "name.domain650.test")
    assert not browser.has(".tree .file", "file300")
    browser.click(".tree button", "more")
    browser.wait_for(".tree .file", "file300")
