"""Questions to put to an audit file."""

import json
from typing import Any

# Values of action_id.
ALLOWED = 1
DENIED = 2


class Event(dict[str, Any]):
    def at(self, path: str) -> Any:
        """The value at a dotted path such as `actor.process.pid`, or None."""
        value: Any = self
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    @property
    def code(self) -> str:
        return self["metadata"]["event_code"]


class Events(list[Event]):
    @classmethod
    def parse(cls, text: bytes, checkpoints: bool = False) -> "Events":
        """Checkpoints come by the clock, so they are left out unless they are asked for."""
        events = (Event(json.loads(line)) for line in text.splitlines())
        return cls(event for event in events if checkpoints or event.code != "audit.checkpoint")

    def where(self, code: str | None = None, **wanted: Any) -> "Events":
        """Those with this event code and these values; `__` in a keyword stands for a dot."""
        if code:
            wanted["metadata__event_code"] = code
        paths = {key.replace("__", "."): value for key, value in wanted.items()}
        return Events(e for e in self if all(e.at(path) == paths[path] for path in paths))

    def one(self, code: str | None = None, **wanted: Any) -> Event:
        found = self.where(code, **wanted)
        assert len(found) == 1, f"{len(found)} events match {code} {wanted} among:\n{self.story()}"
        return found[0]

    def denied(self) -> "Events":
        return self.where(action_id=DENIED)

    def values(self, path: str) -> list[Any]:
        return [event.at(path) for event in self]

    def story(self) -> str:
        return "\n".join(f"{event.code}: {event.get('message')}" for event in self)
