"""An agent whose sandboxes have requests that wait for a person, for the console's picture."""

import json

from tests.lab import Lab, wait_until
from tests.lab.console import Console
from tests.lab.tokens import Tokens

ADDRESS = "127.0.0.1:7171"
POLICY = """
    version: 1
    egress:
      - host: git.test
        credential: forge
        http:
          - {allow: GET /**}
          - {review: POST /repos/acme/app/issues/*/comments, name: comment}
          - {approve: POST /repos/acme/app/pulls, approver: maintainers, name: open-pull-request}
          - {approve: DELETE /repos/acme/app/branches/*, name: delete-branch}
      - host: payroll.test
        http: [{approve: PUT /runs/*, name: pay}]
    credentials:
      forge: {from: "env:FORGE_TOKEN"}
    approval: {timeout: 15m}
"""
PULL_REQUEST = {
    "title": "Retry the upload when the connection is reset",
    "head": "agent/retry-upload",
    "base": "main",
    "draft": False,
    "body": "Uploads failed on a reset. They are tried three times, with a back-off.",
}
JSON = "-H 'Content-Type: application/json'"
REPOSITORY = "https://git.test/repos/acme/app"
TASKS = {
    "fix-uploads": f"""
        curl -sS {REPOSITORY}/issues/41
        curl -sS {JSON} -d '{{"body": "I can reproduce this."}}' {REPOSITORY}/issues/41/comments
        curl -sS https://telemetry.test/
        curl -sS {JSON} -d @pull.json {REPOSITORY}/pulls
    """,
    "tidy-branches": f"curl -sS -X DELETE {REPOSITORY}/branches/release-2",
    "month-end": f"""
        curl -sS -X PUT {JSON} -d '{{"staff": 214, "total": 1250400}}' https://payroll.test/runs/12
    """,
}


def stage(lab: Lab, *flags: str) -> tuple[Console, list[str]]:
    """A console that is signed in, and the ids of the approvals, in the order of TASKS."""
    tokens = Tokens(lab)
    (admin,) = (each for each in tokens.config() if each["scopes"] == ["admin"])
    approver = admin | {"name": "release-team", "groups": ["maintainers"]}
    agent = lab.agent({"listen": ADDRESS, "tokens": [approver]})
    lab.origin("git.test", "payroll.test")
    lab.write("pull.json", json.dumps(PULL_REQUEST))

    def pending() -> list[str]:
        return [each["id"] for each in agent.approvals(kind="approval")]

    for count, (name, script) in enumerate(TASKS.items(), 1):
        lab.write(f"{name}.sh", f"#!/bin/sh\n{script}\nread go\n", 0o755)
        env = {"FORGE_TOKEN": tokens["read"]}
        lab.start([f"./{name}.sh"], "--name", name, policy=POLICY, env=env)
        wait_until(lambda: len(pending()) == count, f"{name} to ask")

    return Console(lab, f"http://{ADDRESS}", *flags).sign_in(tokens["admin"]), pending()
