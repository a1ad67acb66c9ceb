"""http://keyweir.internal/, from inside a sandbox."""

import json

import pytest

FETCH = "curl -sS http://keyweir.internal"


@pytest.mark.parametrize("release", [False, True], ids=["sanitized", "release"])
def test_it_describes_the_sandbox_but_not_where_secrets_live(lab, secret, release):
    source = lab.write(lab.folder / "hidden-token", secret, 0o600)
    policy = f"""
        version: 1
        egress: [{{host: api.test, credential: token}}]
        credentials: {{token: {{from: "file:{source}", placeholder: {{env: TOKEN}}}}}}
    """
    script = f"""
        set -e
        {FETCH}/ca.pem | cmp - /run/keyweir/ca.pem
        {FETCH}/env | grep -qx "TOKEN=$TOKEN"
        {FETCH}/ | grep -q /denials
        {FETCH}/policy
    """

    result = lab.run(script, policy=policy, release=release)

    assert json.loads(result.ok().stdout)["egress"][0]["host"] == "api.test"
    assert source.name not in result.stdout and secret not in result.stdout
    assert result.events.denied() == []
    lab.assert_world_received_nothing()


def test_it_lists_what_the_resolver_the_proxy_and_the_kernel_denied(lab):
    script = f"""
        curl -s https://by-dns.test/
        curl -s -o /dev/null --resolve by-proxy.test:443:198.51.100.7 https://by-proxy.test/
        curl -s http://198.51.100.8:8080/
        until {FETCH}/denials | grep 198.51.100.8; do sleep 0.05; done > /dev/null
        {FETCH}/denials
    """

    denials = json.loads(lab.run(script, "--allow", "api.test").ok().stdout)

    for word in ("by-dns.test", "by-proxy.test", "198.51.100.8"):
        assert any(word in json.dumps(denial) for denial in denials)


def test_it_does_not_tell_a_refused_internal_address(lab):
    (address, *_) = lab.origin("api.test", on_node=True).addresses
    script = f"curl -s -o /dev/null https://api.test/; {FETCH}/denials"

    result = lab.run(script, "--allow", "api.test").ok()

    assert {denial["reason"] for denial in json.loads(result.stdout)} == {"internal_address"}
    assert address not in result.stdout


def test_it_only_reads(lab):
    status = "-o /dev/null -w '%{http_code} '"
    script = f"{FETCH}/env -I {status}; {FETCH}/env -d x {status}; {FETCH}/nothing {status}"

    assert lab.run(script).ok().stdout.split() == ["200", "405", "404"]
