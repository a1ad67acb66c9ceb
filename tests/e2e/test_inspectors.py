"""MCP, git and GraphQL through the proxy. tests/unit/inspect has the breadth."""

import gzip
import json
import os
import zlib

from tests.lab import DENIED, python
from tests.lab.git import GitServer
from tests.lab.origin import Response

GIT_POLICY = """
    version: 1
    egress:
      - host: api.test
        credential: git
        git:
          - allow: fetch app
          - allow: push app refs/heads/agent/**
          - allow: delete app refs/heads/agent/old
    credentials:
      git: {from: "env:PASSWORD"}
"""
GIT_SESSION = """
    try() { git "$@" 2>&1; echo "[$*: $?]"; }
    git config --global user.name Agent && git config --global user.email agent@git.test
    git clone -q https://api.test/app.git && cd app && git commit -q --allow-empty -m Small
    try push -o ci.skip origin HEAD:agent/x HEAD:agent/old
    try -c protocol.version=0 push origin :agent/old
    try push origin :agent/x
    try push origin HEAD:agent/y main
    try ls-remote https://api.test/other.git
    cp ../large . && git add large && git commit -q -m Large
    try push origin HEAD:refs/heads/large
"""

POLICY = """
    version: 1
    egress:
      - host: api.test
        endpoints: {mcp: /mcp/*, graphql: /graphql}
        http: [allow: "* /**"]
        graphql: [allow: query *]
        mcp:
          - {allow: read_file, rate: 1/h}
"""
CLIENT = """
    import http.client, json, sys

    for method, path, body, headers in json.load(sys.stdin):
        connection = http.client.HTTPSConnection("api.test")
        accepted = "application/json, text/event-stream"
        usual = {"Content-Type": "application/json", "Accept": accepted, "Accept-Encoding": "br"}
        connection.request(method, path, body and json.dumps(body), usual | headers)
        response = connection.getresponse()
        text = response.readline() if path == "/mcp/events" else response.read()
        print(json.dumps([response.status, text.decode()]))
"""
TOOLS = {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "rm"}, {"name": "read_file"}]}}
FILTERED = {**TOOLS, "result": {"tools": [{"name": "read_file"}]}}


def send(lab, *requests):
    result = lab.run(python(CLIENT), policy=POLICY, stdin=json.dumps(requests)).ok()
    return result, [json.loads(line) for line in result.stdout.splitlines()]


def message(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def test_git_pushes_to_its_own_branch_and_is_refused_the_rest(lab, api, secret):
    api.routes["/"] = server = GitServer(lab.folder, secret)
    server.git("config", "receive.advertisePushOptions", "true")
    main = server.git("rev-parse", "main")
    lab.write("large", os.urandom(3 << 20))

    result = lab.run(GIT_SESSION, policy=GIT_POLICY, env={"PASSWORD": secret})

    statuses = [line.rpartition(" ")[2] for line in result.stdout.splitlines() if line[:1] == "["]
    assert statuses == ["0]", "0]", "1]", "1]", "128]", "1]"], result.stdout
    for line in (
        "! [remote rejected] agent/x (keyweir: egress[0].git: no rule of this host matches",
        "! [remote rejected] main -> main (keyweir: egress[0].git: no rule of this host matches",
        "! [remote rejected] HEAD -> agent/y (keyweir: another ref of this push is refused)",
        "! [remote rejected] HEAD -> large (keyweir:",
        'add `- allow: "delete app refs/heads/agent/x"` to the git rules of egress[0]',
        'remote: keyweir, which guards this sandbox, refused the git operation "fetch other"',
    ):
        assert line in result.stdout

    assert server.git("branch", "--format=%(refname:short)").split() == ["agent/x", "main"]
    assert server.git("rev-parse", "main") == main
    pushes = [each for each in api.requests if each.path.endswith("/git-receive-pack")]
    assert len([each for each in pushes if each.body != b"0000"]) == 2
    result.events.one("api.operation", api__operation="push app refs/heads/main", action_id=DENIED)


def test_a_mutation_cannot_pass_as_a_query(lab, api):
    query = {"query": "{ viewer { login } }"}
    mutation = {"query": "mutation { viewer: deleteAll }"}
    socket = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}

    _, answers = send(
        lab,
        ("POST", "/graphql", query, {}),
        ("POST", "/graphql", mutation, {}),
        ("POST", "/graphql", [query, mutation], {}),
        ("POST", "/GraphQL/", mutation, {}),
        ("POST", "/graphql?query=mutation%7BdeleteAll%7D", query, {}),
        ("POST", "/other", mutation, {"X-Original-URL": "/graphql"}),
        ("GET", "/graphql", None, socket | {"Sec-WebSocket-Key": "a" * 22 + "=="}),
    )

    assert [status for status, _ in answers] == [200] + [403] * 6
    (error,) = json.loads(answers[1][1])["errors"]
    assert "mutation deleteAll" in error["message"]
    assert error["extensions"]["reason"] == "no_rule_matched"
    assert [json.loads(each.body) for each in api.requests] == [query]


def test_mcp_lists_are_filtered_and_refusals_are_tool_errors(lab, api):
    def events():
        packer = zlib.compressobj(wbits=31)
        yield packer.compress(f"data: {json.dumps(TOOLS)}\n\n".encode())
        yield packer.flush(zlib.Z_SYNC_FLUSH)
        api.resume.wait()

    packed = {"Content-Encoding": "gzip"}
    stream = packed | {"Content-Type": "text/event-stream"}
    api.routes["/mcp/json"] = lambda _: Response(
        gzip.compress(json.dumps(TOOLS).encode()), 200, packed
    )
    api.routes["/mcp/events"] = lambda _: Response(events(), 200, stream)

    _, (listed, resumed, page, first, second, denied) = send(
        lab,
        ("POST", "/mcp/json", message("tools/list"), {}),
        ("GET", "/mcp/events", None, {"Last-Event-ID": "7"}),
        ("GET", "/mcp/page", None, {}),
        *[("POST", "/mcp/call", message("tools/call", name="read_file"), {})] * 2,
        ("POST", "/mcp/call", message("tools/call", name="rm"), {}),
    )
    api.resume.set()

    assert json.loads(listed[1]) == json.loads(resumed[1].removeprefix("data: ")) == FILTERED
    assert api.requests[0].header("Accept-Encoding") == "identity"
    assert page[0] == 502 and "event stream" in page[1]
    assert first == [200, "ok\n"]
    for (status, text), words in ((second, "rate"), (denied, 'add `- allow: "rm"`')):
        answer = json.loads(text)["result"]
        assert status == 200 and answer["isError"] and words in answer["content"][0]["text"]
    assert [each.path for each in api.requests].count("/mcp/call") == 1
