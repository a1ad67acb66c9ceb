"""`make pictures`: takes the screenshots in docs/ again."""

import os
import sys

from tests.demo import __main__ as demo
from tests.demo.scene import stage
from tests.lab import Lab, missing_prerequisite
from tests.lab.browser import Browser
from tests.lab.system import CHECKOUT

DOCS = CHECKOUT / "docs"
FLAGS = ("--hide-scrollbars", "--disable-lcd-text")


def picture_story(lab: Lab) -> None:
    token = "real-" + os.urandom(8).hex()
    page = lab.folder / "story.html"
    demo.build_world(lab, token)
    demo.run_task(lab, token)
    lab.keyweir("story", "--audit", "run.jsonl", "--html", page).ok()

    browser = Browser(lab, *FLAGS)
    browser.resize(1000, 1400)
    browser.open(page).wait_for(".tree")
    bottom = browser.evaluate("document.querySelector('.happened').getBoundingClientRect().bottom")
    browser.resize(1000, int(bottom) + 15)
    browser.screenshot(DOCS / "story.png")


def picture_console(lab: Lab) -> None:
    console, approvals = stage(lab, *FLAGS)
    console.resize(1200, 800)
    console.wait_for(".requests li:nth-child(3)")
    console.show(approvals[0])
    console.screenshot(DOCS / "console.png")


if __name__ == "__main__":
    if missing := missing_prerequisite():
        sys.exit(f"pictures: {missing}")
    for picture in (picture_story, picture_console):
        with Lab(release=True) as opened:
            picture(opened)
