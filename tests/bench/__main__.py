"""Runs each part in a lab of its own; a word picks the parts that have it in their names."""

import os
import platform
import ssl
import sys
from pathlib import Path

from tests.bench.attach import measure_attach
from tests.bench.held import measure_held
from tests.bench.record import measure_record
from tests.bench.recovery import measure_recovery
from tests.bench.scrape import measure_scrape
from tests.bench.start_up import measure_start_up
from tests.bench.story import measure_story
from tests.bench.transfer import measure_download, measure_events
from tests.lab import Lab, missing_prerequisite

PARTS = {
    "start": measure_start_up,
    "download": measure_download,
    "events": measure_events,
    "attach": measure_attach,
    "record": measure_record,
    "recovery": measure_recovery,
    "held": measure_held,
    "scrape": measure_scrape,
    "story": measure_story,
}


def main(word: str = "") -> None:
    chosen = [measure for name, measure in PARTS.items() if word in name]
    if not chosen:
        sys.exit(f"bench: no part has {word!r} in its name; there are {', '.join(PARTS)}")
    if missing := missing_prerequisite():
        sys.exit(f"bench: {missing}")

    # A bundle of one certificate would flatter both time and memory.
    roots = Path(ssl.get_default_verify_paths().openssl_cafile).read_bytes()
    count = roots.count(b"BEGIN CERTIFICATE") + 1
    print(f"Linux {platform.release()}, {os.cpu_count()} cores, {count} root certificates")

    for measure in chosen:
        with Lab(release=True) as lab:
            lab.ca_file.write_bytes(roots + lab.authority.pem)
            measure(lab)


if __name__ == "__main__":
    main(*sys.argv[1:2])
