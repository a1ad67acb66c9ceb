"""Packages from npm, installed into build/."""

import shutil
import subprocess
from pathlib import Path

from tests.lab.fixtures import require
from tests.lab.system import CHECKOUT

INSTALLED = CHECKOUT / "build/npm"


def installed(name: str, *pinned: str) -> Path:
    """A folder whose node_modules has these `PACKAGE@VERSION`s. None runs a script of its own."""
    folder = INSTALLED / name
    finished = folder / ".installed"
    if finished.exists() and finished.read_text() == " ".join(pinned):
        return folder

    require(shutil.which("npm"), "npm is not installed")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    command = ["npm", "install", "--prefix", str(folder), "--ignore-scripts", "--no-audit", *pinned]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"cannot install {pinned}: {done.stderr}"
    finished.write_text(" ".join(pinned))
    return folder
