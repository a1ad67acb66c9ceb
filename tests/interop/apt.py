"""Packages that are unpacked into build/, because installing them would change the machine."""

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Callable, Sequence

from tests.lab.system import CHECKOUT

UNPACKED = CHECKOUT / "build/packages"


def _run(*argv: str | Path, cwd: str = "/") -> str:
    env = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{argv} failed: {done.stderr}"
    return done.stdout


@functools.cache
def _update_lists() -> None:
    """Mirrors drop a superseded version, so an old list names files that are gone."""
    _run("apt-get", "update", "-qq")


def dependencies(package: str) -> list[str]:
    """What a package depends on directly; nothing if the distribution does not have it."""
    _update_lists()
    if package not in _run("apt-cache", "pkgnames", package).split():
        return []
    return re.findall(r"Depends: (\S+)", _run("apt-cache", "depends", package))


def unpacked(name: str, packages: Callable[[], Sequence[str]]) -> Path:
    """A folder with the files of the packages, which are downloaded the first time."""
    folder = UNPACKED / name
    if folder.exists():
        return folder

    _update_lists()
    UNPACKED.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=UNPACKED) as downloads:
        _run("apt-get", "download", "-qq", *packages(), cwd=downloads)
        for archive in Path(downloads).glob("*.deb"):
            _run("dpkg-deb", "--extract", archive, "files", cwd=downloads)
        Path(downloads, "files").rename(folder)
    return folder
