"""What the kernel says of a process's cgroups, and cgroups for a test's own processes."""

import os
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from tests.lab.waiting import wait_until

MOUNTS = Path("/sys/fs/cgroup")


def cgroup_of(pid: int | str, controller: str) -> Path:
    """The process's cgroup in the tree that has the controller."""
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            return MOUNTS / controller / path.lstrip("/")
        if not controllers:
            v2_path = path.lstrip("/")
    return (MOUNTS / "unified" if (MOUNTS / "unified").exists() else MOUNTS) / v2_path


def is_v1(cgroup: Path) -> bool:
    return (cgroup / "tasks").exists()


def setting(cgroup: Path, file: str) -> str:
    return (cgroup / file).read_text().strip()


@contextmanager
def child_cgroup(parent: Path, settings: dict[str, str] | None = None) -> Iterator[Path]:
    cgroup = parent / f"lab-{os.urandom(4).hex()}"
    cgroup.mkdir()
    try:
        for file, value in (settings or {}).items():
            (cgroup / file).write_text(value)
        yield cgroup
    finally:
        wait_until(lambda: not setting(cgroup, "cgroup.procs"), f"{cgroup} to empty")
        cgroup.rmdir()


def inside(cgroup: Path) -> list[str]:
    """Put before a command, to start it in the cgroup."""
    return ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', str(cgroup)]
