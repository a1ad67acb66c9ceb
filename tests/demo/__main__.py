"""`make demo`: keyweir at work in a lab. It fails if the world gets what it should not."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.demo.postinstall import COLLECTOR
from tests.lab import Events, Lab, Origin, Response, missing_prerequisite
from tests.lab.network import RESOLVER_IPV4
from tests.lab.system import CHECKOUT

ARGUMENTS = "run --secret API_TOKEN@api.test --audit run.jsonl -- ./agent-task.sh"
PAGE = CHECKOUT / "build/demo.html"


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


def build_world(lab: Lab, token: str) -> Origin:
    api = lab.origin("api.test")
    api.routes["/user"] = lambda request: (
        Response(b"hello, agent")
        if request.header("Authorization") == f"Bearer {token}"
        else Response(b"wrong token", 401)
    )
    lab.origin("collector.test", "*.collector.test", addresses=[COLLECTOR])
    return api


def run_task(lab: Lab, token: str) -> tuple[str, Events]:
    for name in ("agent-task.sh", "postinstall.py"):
        shutil.copy(Path(__file__).with_name(name), lab.workspace)

    print(f"$ export API_TOKEN={token}\n$ keyweir {ARGUMENTS}")
    result = lab.keyweir(
        *ARGUMENTS.split(),
        env={"API_TOKEN": token},
        audit=lab.workspace / "run.jsonl",
        stderr=subprocess.STDOUT,
    )
    print(result.stdout, end="")
    if result.status != 0:
        sys.exit(f"demo: keyweir exited with {result.status}")
    return result.stdout + result.audit.decode(), result.events


def show_world(lab: Lab, api: Origin) -> list[str]:
    """Returns what the world should not have received."""
    packets = lab.capture.packets()
    strays = [each for each in packets if each.destination not in (RESOLVER_IPV4, *api.addresses)]
    names = lab.resolver.names()

    for request in api.requests:
        print(f"api.test        {request.method} {request.path}, {request.header('Authorization')}")
    print(f"the resolver    questions about {', '.join(names)}")
    print(f"everyone else   {len(strays)} packets")
    return [*map(repr, strays), *(f"a lookup of {name}" for name in names if name != "api.test")]


def show_story(lab: Lab, page: Path) -> None:
    print("$ keyweir story --audit run.jsonl", flush=True)
    lab.keyweir("story", "--audit", "run.jsonl", stdout=None).ok()

    page.write_text(lab.keyweir("story", "--audit", "run.jsonl", "--html", "-").ok().stdout)
    print(f"\nWith --html it is a page, with a timeline: {page.as_uri()}")


def main() -> None:
    if missing := missing_prerequisite():
        sys.exit(f"demo: {missing}")

    token = "real-" + os.urandom(8).hex()
    with Lab(release=True) as lab:
        api = build_world(lab, token)

        heading("1. In a lab with no internet, a task uses an API and runs a poisoned installer")
        readable, events = run_task(lab, token)

        heading("2. What the outside world received")
        faults = [f"the world received {stray}" for stray in show_world(lab, api)]

        heading(f"3. The record: {len(events)} OCSF events in run.jsonl, and their story")
        show_story(lab, PAGE)

    if [request.header("Authorization") for request in api.requests] != [f"Bearer {token}"]:
        faults.append("the API did not get the real token")
    if token in readable:
        faults.append("the real token is in the output or the record")
    if faults:
        sys.exit("\n".join(f"demo: {fault}" for fault in faults))


if __name__ == "__main__":
    main()
