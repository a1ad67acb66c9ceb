"""A process in the lab, and what it leaves: a status, two streams and an audit file."""

import enum
import glob
import os
import re
import select
import signal
import subprocess
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Mapping, Sequence

from tests.lab import ocsf
from tests.lab.audit import Events
from tests.lab.server import READ_SIZE, in_background
from tests.lab.waiting import TIMEOUT, wait_until

SANITIZER_REPORT = re.compile(r"\w+Sanitizer|:\d+:\d+: runtime error: ")
STOP_TIMEOUT = 5

# A string is a shell script.
Command = str | Sequence[str | Path]


class Caller(enum.Enum):
    ROOT = enum.auto()
    SUDO = enum.auto()  # root, with the variables that sudo sets for the lab's user
    REAL_SUDO = enum.auto()  # the lab's user, through `sudo -E`


def argv_of(command: Command) -> Sequence[str | Path]:
    return ["sh", "-c", textwrap.dedent(command)] if isinstance(command, str) else command


def python(source: str, *arguments: object) -> list[str]:
    """A command that runs this source, which may be indented."""
    return ["/usr/bin/python3", "-uc", textwrap.dedent(source), *map(str, arguments)]


@dataclass
class Result:
    status: int  # negative for a signal
    stdout: str
    stderr: str
    audit: bytes
    events: Events

    def ok(self) -> "Result":
        assert self.status == 0, repr(self)
        return self

    def __repr__(self) -> str:
        return f"status {self.status}\nstdout: {self.stdout[-2000:]}\nstderr: {self.stderr[-4000:]}"


class Output:
    """What a process has written to one stream so far."""

    def __init__(self, pipe: IO[bytes] | None) -> None:
        self.data = bytearray()
        self._reader = in_background(self._read, pipe)

    def _read(self, pipe: IO[bytes] | None) -> None:
        if pipe:
            with pipe:
                while piece := pipe.read(READ_SIZE):
                    self.data += piece

    @property
    def ended(self) -> bool:
        return not self._reader.is_alive()

    @property
    def text(self) -> str:
        return bytes(self.data).decode(errors="surrogateescape")

    def finish(self) -> str:
        self._reader.join(TIMEOUT)
        assert self.ended, "a process that was left behind still holds the stream"
        return self.text


class Running:
    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], audit: Path | None, **streams: Any
    ) -> None:
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(
            argv, env=env, bufsize=0, start_new_session=True, **(pipes | streams)
        )
        self.pid = self.process.pid
        self.audit_path = audit
        self.stdout = Output(self.process.stdout)
        self.stderr = Output(self.process.stderr)
        self._lines_end = 0
        self._waited = False

    def write(self, data: str | bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(data.encode() if isinstance(data, str) else data)

    def read_line(self) -> str:
        """The next line of standard output, without its end."""
        data, start = self.stdout.data, self._lines_end
        wait_until(lambda: self.stdout.ended or data.find(b"\n", start) >= 0, "a line of output")
        end = data.find(b"\n", start)
        assert end >= 0, f"the output ended early: {self.wait()}"
        self._lines_end = end + 1
        return data[start:end].decode()

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def descendants(self) -> dict[int, list[str]]:
        """The command line of each process below this one."""
        found, parents = {}, [self.pid]
        while parents:
            for children in glob.glob(f"/proc/{parents.pop()}/task/*/children"):
                with suppress(FileNotFoundError, ProcessLookupError):
                    for pid in map(int, Path(children).read_text().split()):
                        cmdline = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes())
                        found[pid] = cmdline.split("\0")[:-1]
                        parents.append(pid)
        return found

    def part(self, name: str) -> int:
        """The process id of keyweir's `proxy` or `exporter`."""
        (pid,) = (p for p, argv in self.descendants().items() if argv[1:2] == [f"internal-{name}"])
        return pid

    def peak_memory(self, name: str) -> int:
        """The most bytes that a part has had resident."""
        status = Path(f"/proc/{self.part(name)}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def events(self) -> Events:
        """The events that have been written so far."""
        return Events.parse(self._audit().rpartition(b"\n")[0])

    def wait(self, stdin: str | bytes = b"", timeout: float = TIMEOUT) -> Result:
        """Ends its input and awaits it. Fails on a sanitizer's report or an invalid audit file."""
        in_background(self._end_input, stdin)
        if not self._ends_within(timeout):
            self._stop()
            raise AssertionError(f"it did not end in time: {self.stderr.text}")

        self._waited = True
        stdout, stderr = self.stdout.finish(), self.stderr.finish()
        assert not SANITIZER_REPORT.search(stderr), stderr
        audit = self._audit()
        ocsf.check(audit)
        return Result(self.process.returncode, stdout, stderr, audit, Events.parse(audit))

    def close(self) -> None:
        if not self._waited:
            self._stop()
            self.wait()

    def _audit(self) -> bytes:
        return (
            self.audit_path.read_bytes() if self.audit_path and self.audit_path.is_file() else b""
        )

    def _end_input(self, data: str | bytes) -> None:
        if self.process.stdin and not self.process.stdin.closed:
            with suppress(BrokenPipeError), self.process.stdin:
                self.write(data)

    def _stop(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.process.poll() is None:
                os.killpg(self.pid, number)
                self._ends_within(STOP_TIMEOUT)

    def _ends_within(self, timeout: float) -> bool:
        """Popen.wait() with a timeout polls, and notices the end up to 50 ms late."""
        if self.process.poll() is None:
            with open(os.pidfd_open(self.pid), "rb", buffering=0) as process:
                poller = select.poll()
                poller.register(process, select.POLLIN)
                if not poller.poll(timeout * 1000):
                    return False
        self.process.wait()
        return True
