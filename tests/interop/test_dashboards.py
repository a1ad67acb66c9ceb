"""Every query of the dashboards and alerts, on a real Prometheus that scrapes a real agent."""

import json
import math
import re
from contextlib import suppress

import yaml

from tests.interop.prometheus import FILES, Prometheus, promtool
from tests.lab import wait_until
from tests.lab.kafka import MockKafka
from tests.lab.metrics import ADDRESS, Endpoint
from tests.lab.system import CHECKOUT
from tests.lab.webhooks import Receiver

DASHBOARDS = [json.loads(path.read_text()) for path in CHECKOUT.glob("dashboards/grafana/*.json")]
RULES = [
    rule
    for group in yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"]
    for rule in group["rules"]
]

# What Grafana would put for these, in a range that holds the whole test.
PERIODS = {"__rate_interval": "1h", "__interval": "1h", "__range": "1h"}

POLICY = """
    version: 1
    egress:
      - host: api.test
        credential: token
        http: [{allow: GET /**}, {review: POST /note}, {approve: POST /pay}]
      - host: expired.test
    credentials:
      token: {from: "env:TOKEN", placeholder: {env: TOKEN}}
"""
WORK = """
    curl -s https://api.test/ https://api.test/echo https://expired.test/ https://other.test/
    curl -s -X DELETE https://api.test/
    curl -s 198.51.100.7:22
    curl -s -d "$1" https://api.test/note
    curl -s -d "$1" https://api.test/pay
"""


def expand(query, values):
    return re.sub(r"\$(\w+)", lambda match: values[match[1]], query)


def choose(prometheus, dashboard):
    """The variables' values for a user who picks all that each offers."""
    values = dict(PERIODS)
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            query = expand(variable["query"], values)
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
            offered = prometheus.get(f"label/{label}/values", {"match[]": selector})
            assert offered, query
            values[variable["name"]] = "|".join(offered)
    return values


def list_queries(prometheus):
    queries = {}
    for dashboard in DASHBOARDS:
        values = choose(prometheus, dashboard)
        assert (values["job"], values["node"]) == ("keyweir", ADDRESS)

        for panel in (panel for panel in dashboard["panels"] if panel["type"] != "row"):
            assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
            for target in panel["targets"]:
                name = dashboard["uid"], panel["title"], target["legendFormat"]
                assert name not in queries and "$node" in target["expr"], name
                queries[name] = expand(target["expr"], values)
    return queries


def has_data(prometheus, legend, query):
    """Has it a number, with each label that its legend shows?"""
    labels = set(re.findall(r"{{(\w+)}}", legend))
    return any(
        math.isfinite(float(each["value"][1])) and labels <= each["metric"].keys()
        for each in prometheus.get("query", {"query": query})["result"]
    )


def firing(prometheus):
    alerts = prometheus.get("alerts")["alerts"]
    return {each["labels"]["alertname"]: each for each in alerts if each["state"] == "firing"}


def work(lab, agent, secret, name):
    guest = lab.guest(name, cgroup=True).attach(POLICY, secrets={"token": secret})
    running = guest.start(["sh", "-c", WORK, "sh", name])

    wait_until(lambda: len(agent.approvals()) == 2, "a review and an approval")
    for each in agent.approvals():
        agent.approve(each["id"])
    assert running.wait().stdout.endswith("ok\nok\n")


def wait_for_scrape(prometheus, sandboxes):
    wait_until(lambda: prometheus.values("sum(keyweir_sandboxes)") == [sandboxes], "a scrape")


def test_every_query_has_data(lab, api, secret):
    lab.origin("expired.test", flaw="expired")
    webhooks = [Receiver(lab).signed_config]
    agent = lab.agent({"metrics": ADDRESS, "kafka": MockKafka(lab).config(), "webhooks": webhooks})
    endpoint = Endpoint(lab.node)
    endpoint.wait_ready()
    prometheus = Prometheus(lab)
    wait_for_scrape(prometheus, 0)

    # An alert on a series that starts with the trouble would miss the first of it.
    for rule in RULES:
        selectors = re.findall(r"\b(?:keyweir_\w+|up)(?:{.*?})?", rule["expr"])
        assert selectors and all(map(prometheus.values, selectors)), rule["alert"]
    assert prometheus.get("alerts")["alerts"] == []

    # Twice, so that the series which the first brings have a rise too.
    for count, name in enumerate(("first", "second"), 1):
        work(lab, agent, secret, name)
        wait_for_scrape(prometheus, count)

    waiting = list_queries(prometheus)
    assert len(waiting) > 3 * 20

    def all_have_data():
        for name, query in list(waiting.items()):
            if has_data(prometheus, name[2], query):
                del waiting[name]
        return not waiting

    with suppress(AssertionError):
        wait_until(all_have_data, "every query to have data")
    assert not waiting

    page = endpoint.scrape()
    assert promtool("check", "metrics", stdin=page.text) == ""
    assert (
        page("approvals_requested_total") == page("approvals_ended_total", outcome="approved") == 4
    )
    assert page("verdicts_total", action="held") == 2 and page("approvals_pending") == 0
    assert page("credential_uses_total") == len(api.requests) == 8

    def all_delivered():
        page = endpoint.scrape()
        return page("kafka_delivered_events_total") >= page("events_stored_total") > 0

    wait_until(all_delivered, "Kafka to have every event")
    alert = wait_until(lambda: firing(prometheus).get("KeyweirFinding"), "the echo's alert")
    assert alert["annotations"]["summary"] == f"{ADDRESS} has a secret_echoed finding."
    assert all(r["health"] == "ok" for g in prometheus.get("rules")["groups"] for r in g["rules"])
