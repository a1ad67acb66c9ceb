"""Ways to break a part of an agent for as long as a `with` lasts."""

import ctypes
import json
import mmap
import os
import signal
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from tests.lab.agent import Agent
from tests.lab.lab import Lab

LEAST_EVENT_SIZE = 512
PTRACE_SEIZE = 0x4206


@contextmanager
def stopped(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    yield
    os.kill(pid, signal.SIGCONT)


@contextmanager
def dying_slowly(pid: int) -> Iterator[None]:
    """Kills it. As if a disk held it, its parent cannot reap it until its tracer has."""
    assert ctypes.CDLL(None).ptrace(PTRACE_SEIZE, pid, None, None) == 0
    os.kill(pid, signal.SIGKILL)
    try:
        yield
    finally:
        os.waitpid(pid, 0)


def cramp_spool(lab: Lab, state: Path) -> None:
    """Gives the agent that will have this state folder a small disk for its spool."""
    state.mkdir(mode=0o700)
    lab.node.shell(f"mkdir {state}/spool; mount -t tmpfs -o size=1m none {state}/spool")


@contextmanager
def unwritable_spool(lab: Lab, agent: Agent) -> Iterator[None]:
    """After cramp_spool(). Refused calls use up the segment's last page, and then some."""
    filler = agent.state / "spool/filler"
    lab.node.shell(f"! head -c 1M /dev/zero >{filler}")
    for _ in range(mmap.PAGESIZE // LEAST_EVENT_SIZE):
        agent.api.delete("/v1/sandboxes/nobody")
    yield
    lab.node.shell(f"rm {filler}")


def find_link(lab: Lab, prefix: str) -> dict[str, Any]:
    """The oldest on the node whose name starts so."""
    links = json.loads(lab.node.shell("ip -json link"))
    return next(link for link in links if link["ifname"].startswith(prefix))


@contextmanager
def without_gateway(lab: Lab, agent: Agent) -> Iterator[None]:
    """For the lab's first agent, which would mend the link but for another that takes its index."""
    uplink = find_link(lab, "kw-gw-")
    with stopped(agent.pid):
        lab.node.shell(f"ip link delete {uplink['ifname']}")
        lab.node.shell(f"ip link add squatter index {uplink['ifindex']} type bridge")
    yield
    lab.node.shell("ip link delete squatter")
