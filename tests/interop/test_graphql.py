"""The proxy's reading of GraphQL against that of graphql-js, on a seeded corpus."""

import json
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

from tests.interop import npm
from tests.lab import python

SEED = 20251
COUNT = 4000
POLICY = """
    version: 1
    egress:
      - host: api.test
        graphql: [allow: query *, allow: mutation *, allow: subscription *]
"""
CLIENT = """
    import http.client, json

    connection = http.client.HTTPSConnection("api.test")
    for index, line in enumerate(open("corpus")):
        body = json.dumps(json.loads(line)["request"]).encode()
        connection.request("POST", f"/{index}", body, {"Content-Type": "application/json"})
        connection.getresponse().read()
"""


def make_corpus(lab):
    (lab.folder / "node_modules").symlink_to(
        npm.installed("graphql", "graphql@16.15.0") / "node_modules"
    )
    script = shutil.copy(Path(__file__).parent / "graphql_corpus.mjs", lab.folder)
    lines = subprocess.check_output(["node", script, str(SEED), str(COUNT)])
    lab.write("corpus", lines)
    return [json.loads(line) for line in lines.splitlines()]


def test_what_passes_has_the_root_fields_that_graphql_js_finds(lab, api):
    corpus = make_corpus(lab)

    events = lab.run(python(CLIENT), policy=POLICY, timeout=180).ok().events

    found = defaultdict(list)
    for event in events.where("api.operation"):
        found[int(event.at("http_request.url.path")[1:])].append(event.at("api.operation"))
    passed = {int(request.path[1:]) for request in api.requests}

    for index, case in enumerate(corpus):
        if index in passed:
            assert found[index] == case["fields"], case
        else:
            assert not case["isWhole"], case
    assert COUNT / 2 < len(passed) < COUNT * 0.9
