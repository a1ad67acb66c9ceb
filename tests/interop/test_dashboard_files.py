"""dashboards/ and deploy/, as the tools that read them see them. No Grafana or Docker is run."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.interop import conda, npm
from tests.interop.prometheus import FILES, promtool
from tests.lab.metrics import ADDRESS, Endpoint
from tests.lab.system import CHECKOUT

DASHBOARDS = sorted((CHECKOUT / "dashboards/grafana").glob("*.json"))


def load(path):
    return yaml.safe_load(path.read_text())


def test_each_alert_has_a_runbook_and_passes_a_test_of_its_own():
    rules = [rule for group in load(FILES / "alerts.yaml")["groups"] for rule in group["rules"]]
    tests = {test["name"]: test for test in load(FILES / "alerts_test.yaml")["tests"]}
    manual = (CHECKOUT / "docs/dashboards.md").read_text()

    assert [rule["alert"] for rule in rules] == list(tests)
    for rule in rules:
        name, test = rule["alert"], tests[rule["alert"]]
        assert rule["annotations"].keys() == {"summary", "runbook"} and f"`{name}`" in manual
        assert test["alert_rule_test"][0]["alertname"] == name
        assert f'"{name}"' in test["promql_expr_test"][0]["expr"]
    promtool("test", "rules", FILES / "alerts_test.yaml")


def check_types(texts):
    folder = npm.installed("grafana-schema", "@grafana/schema@12.2.0", "typescript@5.9.3")
    source = Path(__file__).with_name("grafana_types.ts").read_text()
    source += f"export const dashboards: Dashboard[] = [{','.join(texts)}];"
    (folder / "check.ts").write_text(source)

    flags = "--noEmit --strict --skipLibCheck --target es2022 --moduleResolution node".split()
    command = ["node", "node_modules/typescript/bin/tsc", *flags, "check.ts"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_dashboards_have_grafanas_types():
    assert len(DASHBOARDS) == 3
    done = check_types(path.read_text() for path in DASHBOARDS)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("right, wrong", [("fillOpacity", "fillOpacty"), ('"bottom"', '"below"')])
def test_that_check_finds_a_wrong_key_and_a_wrong_word(right, wrong):
    done = check_types([DASHBOARDS[0].read_text().replace(right, wrong, 1)])
    assert done.returncode != 0 and wrong in done.stdout


def on_host(service, path):
    """Where a path in a service's container is in the checkout."""
    for mount in service["volumes"]:
        if mount["type"] == "bind" and Path(path).is_relative_to(mount["target"]):
            assert mount["read_only"]
            return mount["source"] / Path(path).relative_to(mount["target"])
    raise AssertionError(f"nothing is mounted at {path}")


def test_the_compose_file_is_valid_and_its_parts_find_each_other_on_loopback():
    compose = conda.installed("docker-compose") / "docker-compose"
    command = [compose, "--file", CHECKOUT / "deploy/compose.yaml", "config", "--format", "json"]
    unset = subprocess.run(command, env={}, capture_output=True, text=True)
    assert unset.returncode != 0 and "choose a password" in unset.stderr

    services = json.loads(subprocess.check_output(command, env={"GRAFANA_PASSWORD": "x"}))
    kafka, prometheus, grafana = map(services["services"].get, ("kafka", "prometheus", "grafana"))
    agent = load(CHECKOUT / "deploy/agent.yaml")

    (port,) = kafka["ports"]
    broker = f"{port['host_ip']}:{port['published']}"
    assert broker == agent["kafka"]["properties"]["bootstrap.servers"] == "127.0.0.1:9092"
    assert kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"] == f"PLAINTEXT://{broker}"

    flags = dict(flag.split("=") for flag in prometheus["command"])
    config = on_host(prometheus, flags["--config.file"])
    assert "rules found" in promtool("check", "config", config)
    assert load(config)["scrape_configs"][0]["static_configs"] == [{"targets": [ADDRESS]}]
    assert agent["metrics"] == ADDRESS and flags["--web.listen-address"] == "127.0.0.1:9090"

    sources = load(on_host(grafana, "/etc/grafana/provisioning/datasources/keyweir.yaml"))
    providers = load(on_host(grafana, "/etc/grafana/provisioning/dashboards/keyweir.yaml"))
    folder = on_host(grafana, providers["providers"][0]["options"]["path"])
    home = on_host(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert sources["datasources"][0]["url"] == f"http://{flags['--web.listen-address']}"
    assert sorted(folder.iterdir()) == DASHBOARDS and home in DASHBOARDS
    assert grafana["environment"]["GF_SERVER_HTTP_ADDR"] == "127.0.0.1"


def test_an_agent_with_the_compose_files_configuration_is_ready_before_kafka_is(lab):
    lab.agent((CHECKOUT / "deploy/agent.yaml").read_text())
    endpoint = Endpoint(lab.node)

    endpoint.wait_ready()
    page = endpoint.scrape()
    assert (page("kafka_enabled"), page("kafka_connected")) == (1, 0)
