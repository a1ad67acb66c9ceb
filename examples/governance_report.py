#!/usr/bin/python3
"""Reads keyweir's topics to their end, and reports on each sandbox: credentials used, denials, and
whether its record is whole.

    governance_report.py -X bootstrap.servers=kafka:9092 [--json]

It needs confluent-kafka (Debian's python3-confluent-kafka). It exits 1 if any record has a hole.
It checks no signature: `keyweir audit verify` does.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator, Sequence

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

TOPICS = ("keyweir.audit", "keyweir.lifecycle")
PATIENCE_SECONDS = 30
DENIED = 2


def at(event: Any, path: str) -> Any:
    for key in path.split("."):
        event = event.get(key) if isinstance(event, dict) else None
    return event


@dataclass
class Log:
    """The sequences seen of one log. Its memory grows with the holes, not with the events."""

    last: int = 0
    holes: list[range] = field(default_factory=list)

    def admit(self, sequence: int) -> bool:
        """False for one that has come before."""
        if sequence > self.last:
            if sequence > self.last + 1:
                self.holes.append(range(self.last + 1, sequence))
            self.last = sequence
            return True

        for index, hole in enumerate(self.holes):
            if sequence in hole:
                parts = range(hole.start, sequence), range(sequence + 1, hole.stop)
                self.holes[index : index + 1] = filter(None, parts)
                return True
        return False

    def expect(self, sequence: int) -> None:
        """The node says that the log goes this far."""
        if sequence > self.last:
            self.holes.append(range(self.last + 1, sequence + 1))
            self.last = sequence


@dataclass
class Record:
    name: str = ""
    has_ended: bool = False
    events: int = 0
    duplicates: int = 0
    credentials: Counter[str] = field(default_factory=Counter)
    denials: Counter[str] = field(default_factory=Counter)
    gaps: Counter[str] = field(default_factory=Counter)
    logs: defaultdict[str, Log] = field(default_factory=lambda: defaultdict(Log))
    notices: set[str] = field(default_factory=set)

    def take(self, event: dict[str, Any]) -> None:
        log, sequence = at(event, "metadata.log_name"), at(event, "metadata.sequence")
        if sequence is None:
            is_new = at(event, "metadata.uid") not in self.notices
            self.notices.add(at(event, "metadata.uid"))
        else:
            is_new = self.logs[log].admit(sequence)

        if is_new:
            self.count(event)
        else:
            self.duplicates += 1

    def count(self, event: dict[str, Any]) -> None:
        code = event["metadata"]["event_code"]
        host = (
            at(event, "http_request.url.hostname")
            or at(event, "query.hostname")
            or at(event, "dst_endpoint.hostname")
            or at(event, "dst_endpoint.ip")
            or code
        )
        self.events += 1
        self.name = self.name or at(event, "unmapped.sandbox") or ""
        if code.startswith("agent."):
            self.name = "(node)"
        self.has_ended |= code == "sandbox.detach"

        if code == "finding.gap":
            self.gaps[at(event, "unmapped.cause")] += 1
            if first := at(event, "unmapped.first_sequence"):
                self.logs[at(event, "unmapped.log")].expect(first + at(event, "unmapped.lost") - 1)
        elif event.get("action_id") == DENIED:
            self.denials[f"{host} ({event.get('status_code')})"] += 1
        elif code == "http.request" and (credential := at(event, "unmapped.credential")):
            self.credentials[f"{credential} at {host}"] += 1

    def summary(self) -> dict[str, Any]:
        holes = [
            f"{name} {hole.start}-{hole.stop - 1}"
            for name, log in self.logs.items()
            for hole in log.holes
        ]
        counts = {key: getattr(self, key) for key in ("credentials", "denials", "gaps")}
        return {
            "name": self.name,
            "ended": self.has_ended,
            "events": self.events,
            "duplicates": self.duplicates,
            "holes": holes,
            **{key: dict(counter.most_common()) for key, counter in counts.items()},
        }


def consume(properties: dict[str, str], topics: Sequence[str]) -> Iterator[bytes]:
    """Joins no group and commits no offset, so it disturbs no other consumer."""
    fixed = {"enable.auto.commit": "false", "enable.partition.eof": "true"}
    consumer = Consumer({"group.id": "keyweir-report", **properties, **fixed})
    try:
        unread = set()
        for topic in topics:
            described = consumer.list_topics(topic, PATIENCE_SECONDS).topics[topic]
            if described.error:
                raise KafkaException(f"{topic}: {described.error.str()}")
            unread |= {(topic, number) for number in described.partitions}

        consumer.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in unread])
        while unread:
            message = consumer.poll(PATIENCE_SECONDS)
            if message is None:
                raise KafkaException(f"no answer for {sorted(unread)}")
            if not message.error():
                yield message.value() or b""
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unread.discard((message.topic(), message.partition()))
            else:
                raise KafkaException(message.error().str())
    finally:
        consumer.close()


def shown(text: str) -> str:
    """A sandbox chooses the names that it asks for, so they must not steer a terminal."""
    return text.encode("unicode_escape").decode()


def print_report(report: dict[str, dict[str, Any]]) -> None:
    for uid, each in report.items():
        state = "ended" if each["ended"] else "open"
        print(shown(f"{each['name']} {uid}: {each['events']} events, {state}"))
        for word, key in ("used", "credentials"), ("denied", "denials"), ("gap", "gaps"):
            for what, count in each[key].items():
                print(shown(f"  {word:<7} {what}: {count}"))
        for hole in each["holes"]:
            print(shown(f"  MISSING {hole}"))


def read_properties(lines: Sequence[str]) -> dict[str, str]:
    pairs = (line.partition("=") for line in lines if not line.lstrip().startswith("#"))
    return {name.strip(): value.strip() for name, _, value in pairs if name.strip()}


def main() -> int:
    parser = argparse.ArgumentParser(description="Report on each sandbox in keyweir's topics.")
    parser.add_argument(
        "-X", action="append", default=[], metavar="NAME=VALUE", help="a librdkafka property"
    )
    parser.add_argument("-F", type=Path, metavar="FILE", help="a file of those, for passwords")
    parser.add_argument("--topic", action="append", help=f"in place of {' and '.join(TOPICS)}")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    records: defaultdict[str, Record] = defaultdict(Record)
    foreign = 0
    try:
        lines = options.F.read_text("utf-8-sig").splitlines() if options.F else []
        properties = read_properties(lines + options.X)
        if "bootstrap.servers" not in properties:
            parser.error("name a broker, with -X bootstrap.servers=HOST:PORT")

        for value in consume(properties, options.topic or TOPICS):
            try:
                event = json.loads(value)
                records[event["metadata"]["correlation_uid"]].take(event)
            except (ValueError, KeyError, TypeError):
                foreign += 1
    except (KafkaException, OSError) as error:
        print(f"cannot read the topics: {error}", file=sys.stderr)
        return 2

    report = {uid: record.summary() for uid, record in records.items()}
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        print_report(report)
    if foreign:
        print(f"{foreign} messages are not keyweir's events", file=sys.stderr)
    return int(any(each["holes"] for each in report.values()))


if __name__ == "__main__":
    sys.exit(main())
