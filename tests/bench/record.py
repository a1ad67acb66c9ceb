"""From the kernel's records and the proxy's events to the spool, and then to `audit verify`."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.lab import Lab
from tests.lab.lab import CHECKOUT

PROGRAM = CHECKOUT / "build/bench-record"
MEGABYTE = 1_000_000

# workload.h has the letters. Of 20 events, 10 are files, 4 processes and 6 traffic.
MIXED = "fxdcrwwwrwwwqfxwwrwwkq"
RUNS: list[tuple[str, str, int, int, list[str]]] = [
    ("mixed, 16 sandboxes", MIXED, 16, 3_000_000, []),
    ("the same, compressed", MIXED, 16, 600_000, ["--pack"]),
    ("mixed, 1,000 sandboxes", MIXED, 1000, 600_000, []),
    ("only files", "fx" + "w" * 200, 16, 600_000, []),
    ("only requests", "fx" + "r" * 200, 16, 600_000, []),
]
VERIFIED_EVENTS = 1_000_000


def run(lab: Lab, *arguments: str | int | Path) -> list[dict[str, int]]:
    with tempfile.TemporaryDirectory(dir=lab.folder) as spool:
        running = lab.spawn([PROGRAM, spool, *map(str, arguments)])
        return [json.loads(line) for line in running.wait(timeout=600).ok().stdout.splitlines()]


def measure_verify(lab: Lab) -> None:
    path = lab.folder / "record.jsonl"
    run(lab, MIXED, 16, VERIFIED_EVENTS, path)

    command: list[str | Path] = [lab.binary, "audit", "verify", "--allow-open", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        verdict = process.stdout.read().splitlines()[-1]
        _, status, usage = os.wait4(process.pid, 0)

    assert status == 0, verdict
    seconds = usage.ru_utime + usage.ru_stime
    print(f"  audit verify: {seconds:.1f} s for {path.stat().st_size // MEGABYTE} MB; {verdict}")


def measure_record(lab: Lab) -> None:
    print("From record to spool: events for each second of CPU, and peak RSS after each third")
    for label, script, sandboxes, events, flags in RUNS:
        thirds = run(lab, script, sandboxes, events, *flags)
        last = thirds[-1]
        rate = last["events"] * 1e9 / last["nanoseconds"]
        memory = ", ".join(f"{third['peak_kib'] * 1024 / MEGABYTE:.0f}" for third in thirds)
        size = last["bytes"] // last["events"]
        print(f"  {label:24} {rate:9,.0f}   {events:9,} events of {size:,} bytes   {memory} MB")
    measure_verify(lab)
