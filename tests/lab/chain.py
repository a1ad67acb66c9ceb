"""A verifier of the log chains that follows docs/audit.md, and shares nothing with keyweir's."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

START = "0" * 64
SIGNING_PERIOD = 1000
SIGNED_PREFIX = b"keyweir log_chain 1\n"
OTHER = {"audit": "lifecycle", "lifecycle": "audit"}


@dataclass
class _Log:
    last: int = 0
    hash: str = START
    signed: int = 0
    closes: bool = False
    reaches: int = 0
    lines: dict[int, bytes] = field(default_factory=dict)


def _check_line(line: bytes, link: dict[str, Any]) -> None:
    covered = line.rpartition(b',"hash":"')[0]
    digest = hashlib.sha256(covered).digest()
    ending = f',"hash":"{digest.hex()}"'

    assert link["version"] == 1
    if "key" in link:
        signature = bytes.fromhex(link["signature"])
        ending += f',"signature":"{signature.hex()}"'
        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(link["key"]))
            key.verify(signature, SIGNED_PREFIX + digest)
        except InvalidSignature:
            raise AssertionError("the signature is wrong") from None
    assert line == covered + ending.encode() + b"}}}", "the hash is wrong"


class Verifier:
    """Each method raises AssertionError at the first fault. `keys` are raw; None trusts any."""

    def __init__(self, keys: list[bytes] | None = None) -> None:
        self.keys = keys
        self.logs: defaultdict[tuple[str, str], _Log] = defaultdict(_Log)

    def take(self, line: bytes, event: dict[str, Any], may_start_late: bool = False) -> None:
        metadata, link = event["metadata"], event["unmapped"].get("log_chain")
        assert link, "it has no chain"
        record, name, sequence = (metadata[k] for k in ("correlation_uid", "log_name", "sequence"))
        log = self.logs[record, name]

        _check_line(line, link)
        if sequence in log.lines:
            assert log.lines[sequence] == line, "another event has this number"
            return
        if may_start_late and not log.lines:
            log.last, log.signed, log.hash = sequence - 1, sequence - 1, link["previous"]

        assert sequence == log.last + 1, "an event is missing or out of order"
        assert link["previous"] == log.hash, "it does not follow from the event before"
        log.lines[sequence] = line
        log.last, log.hash, log.closes = sequence, link["hash"], False
        if "key" in link:
            self._take_signed(record, name, link)
        else:
            assert name == "audit" and metadata["event_code"] != "audit.checkpoint", "no signature"
            assert sequence - log.signed < SIGNING_PERIOD, "too many events have no signature"

    def _take_signed(self, record: str, name: str, link: dict[str, Any]) -> None:
        log, other = self.logs[record, name], self.logs[record, OTHER[name]]

        assert self.keys is None or bytes.fromhex(link["key"]) in self.keys, "a stranger signed it"
        log.signed, log.closes = log.last, link.get("closes", False)
        other.reaches = max(
            other.reaches, link["other_sequence"] + (log.closes and name == "audit")
        )
        if "opens" in link:
            self.logs.setdefault((link["opens"], "lifecycle"), _Log())

    def conclude(self) -> None:
        assert self.logs, "there are no events"
        for place, log in self.logs.items():
            assert log.last >= log.reaches, f"{place} stops too soon"
            assert log.closes, f"{place} lacks its end"


def verify(text: bytes, keys: list[bytes]) -> None:
    verifier = Verifier(keys)
    for line in text.splitlines():
        verifier.take(line, json.loads(line))
    verifier.conclude()
