"""The distribution's Prometheus, with the project's configuration, on the lab's node."""

import json
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from tests.interop import apt
from tests.lab import Lab, wait_until
from tests.lab.metrics import Endpoint
from tests.lab.system import CHECKOUT

FILES = CHECKOUT / "dashboards/prometheus"
PORT = 9090


def _packages() -> list[str]:
    """promtool has a package of its own in later releases."""
    return ["prometheus", *{"promtool"}.intersection(apt.dependencies("prometheus"))]


def _program(name: str) -> Path:
    return apt.unpacked("prometheus", _packages) / "usr/bin" / name


def promtool(*arguments: str | Path, stdin: str = "") -> str:
    """For its checks of files, which must pass. They use no network."""
    command = [_program("promtool"), *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


class Prometheus:
    """It scrapes and evaluates every second, where the project's file says 15."""

    def __init__(self, lab: Lab) -> None:
        folder = lab.folder / "prometheus"
        lab.write(folder / "alerts.yaml", (FILES / "alerts.yaml").read_text())
        text = (FILES / "prometheus.yaml").read_text().replace("_interval: 15s", "_interval: 1s")
        config = lab.write(folder / "prometheus.yaml", text)

        flags = [f"--storage.tsdb.path={folder}/data", f"--web.listen-address=127.0.0.1:{PORT}"]
        lab.spawn([_program("prometheus"), f"--config.file={config}", *flags])
        self._endpoint = Endpoint(lab.node, PORT)
        wait_until(self._endpoint.is_open, "Prometheus to listen")
        self._endpoint.wait_for("/-/ready", 200)

    def get(self, path: str, parameters: dict[str, Any] | None = None) -> Any:
        status, text = self._endpoint.get(f"/api/v1/{path}?{urlencode(parameters or {})}")
        assert status == 200, f"{parameters}: {text}"
        return json.loads(text)["data"]

    def values(self, query: str) -> list[float]:
        return [float(each["value"][1]) for each in self.get("query", {"query": query})["result"]]
