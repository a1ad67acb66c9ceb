"""A client of an agent's `metrics` address, and a strict reader of what it serves."""

import http.client
import re
import socket
from contextlib import closing
from dataclasses import dataclass

from tests.lab.namespace import Namespace
from tests.lab.waiting import TIMEOUT, wait_until

PORT = 9464
ADDRESS = f"127.0.0.1:{PORT}"

_LABEL = r'([a-z_]+)="((?:[^"\\\n]|\\["\\n])*)"'
_SAMPLE = re.compile(rf"(keyweir_[a-z_]+)(?:{{({_LABEL}(?:,{_LABEL})*)}})? ([0-9.]+)")

Series = tuple[str, frozenset[tuple[str, str]]]


class Page:
    """One scrape. Names are without `keyweir_`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.types = dict(re.findall(r"^# TYPE keyweir_(\S+) (\S+)$", text, re.MULTILINE))
        self.samples: dict[Series, float] = {}
        for line in text.splitlines():
            if not line.startswith("#"):
                self._add(line)

    def _add(self, line: str) -> None:
        match = _SAMPLE.fullmatch(line)
        assert match, f"not a sample: {line}"
        series = match[1].removeprefix("keyweir_"), frozenset(re.findall(_LABEL, match[2] or ""))
        assert series not in self.samples, f"served twice: {line}"
        self.samples[series] = float(line.rpartition(" ")[2])

    def __call__(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels. There must be one."""
        values = [
            value
            for (other, its_labels), value in self.samples.items()
            if other == name and its_labels >= set(labels.items())
        ]
        assert values, f"no series {name} {labels}"
        return sum(values)

    def family(self, name: str) -> str:
        return name if name in self.types else name.rpartition("_")[0]

    def label_names(self, family: str) -> set[str]:
        found = (labels for name, labels in self.samples if self.family(name) == family)
        return {label for labels in found for label, _ in labels} - {"le"}

    def counters(self) -> dict[Series, float]:
        """The series that may never fall."""
        return {
            series: value
            for series, value in self.samples.items()
            if self.types[self.family(series[0])] != "gauge"
        }


@dataclass
class Endpoint:
    """A port on the loopback of one of the lab's namespaces."""

    namespace: Namespace
    port: int = PORT

    def connect(self) -> socket.socket:
        return self.namespace.call(
            lambda: socket.create_connection(("127.0.0.1", self.port), TIMEOUT)
        )

    def is_open(self) -> bool:
        try:
            self.connect().close()
        except ConnectionRefusedError:
            return False
        return True

    def client(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.sock = self.connect()
        return connection

    def get(self, target: str) -> tuple[int, str]:
        with closing(self.client()) as connection:
            connection.request("GET", target)
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def scrape(self) -> Page:
        status, text = self.get("/metrics")
        assert status == 200, text
        return Page(text)

    def wait_for(self, target: str, status: int, words: str = "", timeout: float = TIMEOUT) -> str:
        """The first answer that has this status and these words."""

        def matching() -> str:
            got, text = self.get(target)
            return text if got == status and words in text else ""

        return wait_until(matching, f"{status} {words!r} from {target}", timeout)

    def wait_ready(self) -> None:
        self.wait_for("/readyz", 200)
