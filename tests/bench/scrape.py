"""What metrics cost an agent with a thousand sandboxes."""

import time

from tests.bench.attach import IDLE_SECONDS, SANDBOXES, call, report_times
from tests.bench.fleet import make_fleet
from tests.bench.usage import cpu_seconds
from tests.lab import Agent, Lab
from tests.lab.metrics import ADDRESS, Endpoint

SCRAPES = 100

# Longer than the agent rests after a page.
SCRAPE_INTERVAL = 0.1


def idle_share(agent: Agent) -> float:
    pids = [agent.pid, *agent.parts("")]
    before = cpu_seconds(pids)
    time.sleep(IDLE_SECONDS)
    return (cpu_seconds(pids) - before) / IDLE_SECONDS


def time_scrape(endpoint: Endpoint) -> float:
    time.sleep(SCRAPE_INTERVAL)
    with endpoint.connect() as client:
        start = time.perf_counter()
        client.sendall(b"GET /metrics HTTP/1.0\r\nHost: agent\r\n\r\n")
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 200")
        return time.perf_counter() - start


def measure_scrape(lab: Lab) -> None:
    agent = lab.agent({"metrics": ADDRESS})
    endpoint = Endpoint(lab.node)
    endpoint.wait_ready()
    print(f"Metrics\n  an empty agent that probes takes {idle_share(agent):.2%} of a core")

    fleet = make_fleet(lab, SANDBOXES)
    lab.callback(agent.close)
    for member in fleet:
        call(agent, "PUT", member, {"policy": "version: 1", **member.order()})

    report_times(f"scrape, {SANDBOXES} sandboxes", [time_scrape(endpoint) for _ in range(SCRAPES)])
    page = endpoint.scrape()
    assert page("sandboxes") == SANDBOXES
    print(f"  {len(page.samples)} series in {len(page.text) / 1000:.0f} KB")
