"""Waiting for a condition rather than for a time."""

import os
import time
from typing import Callable, TypeVar

T = TypeVar("T")

# Only a failing test waits this long. An emulated machine needs more.
TIMEOUT = float(os.environ.get("LAB_TIMEOUT", "60"))
IS_EMULATED = bool(os.environ.get("LAB_EMULATED"))
POLL_INTERVAL = 0.005
POLL_MAX_INTERVAL = 0.25


def wait_until(condition: Callable[[], T], what: str, timeout: float = TIMEOUT) -> T:
    """Returns the first true value of `condition`."""
    asked = time.monotonic()
    deadline = asked + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s in vain for {what}")
        # A costly condition must leave the processor to what it is waiting for.
        time.sleep(min(max(POLL_INTERVAL, time.monotonic() - asked), POLL_MAX_INTERVAL))
        asked = time.monotonic()
    return value
