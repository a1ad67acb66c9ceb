"""A policy and flags under `keyweir run`, judged by what the origin received."""

RULES = "version: 1\negress:\n- host: api.test\n  http:\n  - allow: GET /ok/**\n"


def test_a_secret_flag_keeps_the_files_rules(lab, api, secret):
    paths = ["/ok/@scope%2fpkg", "/admin", "/ok/..%2fadmin", "/ok/..;/admin"]
    curl = ["curl", "-sS", "--path-as-is", "-w", "%{stderr}status %{http_code}\\n"]

    result = lab.run(
        curl + [f"https://api.test{path}" for path in paths],
        "--quiet",
        "--secret",
        "TOKEN@api.test",
        policy=RULES,
        env={"TOKEN": secret},
    )

    assert result.ok().stderr.splitlines() == ["status 200"] + 3 * ["status 403"]
    assert [request.target for request in api.requests] == paths[:1]
    assert api.requests[0].header("Authorization") == f"Bearer {secret}"


def test_a_flag_that_would_bypass_the_files_rules_starts_nothing(lab, api):
    result = lab.run(
        "curl https://api.test/admin", "--allow", "api.test", policy=RULES, audit=False
    )

    assert result.status == 125
    assert "--allow api.test: the policy file's egress[0]" in result.stderr
    lab.assert_world_received_nothing()
