"""Writes dashboards/grafana/*.json. With --check it only says which are out of date."""

import json
import sys
from pathlib import Path

from dashboards.source import audit, egress, fleet

FOLDER = Path(__file__).resolve().parents[1] / "grafana"


def main(only_check: bool) -> int:
    status = 0
    for dashboard in (fleet.DASHBOARD, egress.DASHBOARD, audit.DASHBOARD):
        path = FOLDER / f"{dashboard['uid']}.json"
        text = json.dumps(dashboard, indent=2) + "\n"
        if not only_check:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            print(f"{path} is out of date; `make format` writes it", file=sys.stderr)
            status = 1
    return status


sys.exit(main("--check" in sys.argv[1:]))
