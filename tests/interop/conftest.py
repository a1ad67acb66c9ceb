from typing import Iterator

import pytest

from tests.lab import Lab
from tests.lab.fixtures import api, open_lab, secret

__all__ = ["api", "lab", "secret"]


@pytest.fixture
def lab() -> Iterator[Lab]:
    """These tests run the binary that users get."""
    with open_lab(release=True) as opened:
        yield opened
