"""A real Vault in the lab's world."""

import base64
import json
import secrets
import subprocess
import time

import pytest

from tests.interop import conda
from tests.lab import wait_until
from tests.lab.authority import Authority
from tests.lab.issuers import FETCHER, as_json, await_lent, lent

ADDRESS = "https://vault.test:8200"
ACCOUNT = "system:serviceaccount:keyweir:agent"


def policy_from(source):
    egress = [{"host": "api.test", "credential": "api"}]
    return json.dumps({"version": 1, "egress": egress, "credentials": {"api": {"from": source}}})


POLICY = policy_from("vault:secret/ci#token")


class Vault:
    """In development mode, with a second listener under a CA that the node's roots lack."""

    def __init__(self, lab):
        self.lab = lab
        self.root = secrets.token_hex(16)
        authority = Authority("Vault's CA")
        self.ca = lab.write(lab.folder / "vault/ca.pem", authority.pem)
        identity = lab.write(lab.folder / "vault/identity.pem", authority.issue(["vault.test"]))
        listener = {"address": f"{lab.host('vault.test')[0]}:8200"}
        listener |= {"tls_cert_file": str(identity), "tls_key_file": str(identity)}
        config = lab.write(
            lab.folder / "vault/config.json", json.dumps({"listener": {"tcp": listener}})
        )

        command = [conda.installed("vault") / "vault", "server", "-dev", "-dev-no-store-token"]
        command += [f"-dev-root-token-id={self.root}", "-dev-listen-address=127.0.0.1:8300"]
        with open(lab.folder / "vault/log", "w") as log:
            self.process = subprocess.Popen(
                lab.world.command([*map(str, command), f"-config={config}"]),
                env={"PATH": "/usr/sbin:/usr/bin", "HOME": str(lab.folder / "vault")},
                stdout=log,
                stderr=log,
            )

    def call(self, method, path, body=None, check=True):
        command = ["curl", "-sS", "--fail-with-body", "-X", method, "-d", json.dumps(body or {})]
        command += ["-H", f"X-Vault-Token: {self.root}", f"http://127.0.0.1:8300/v1/{path}"]
        done = subprocess.run(self.lab.world.command(command), capture_output=True, text=True)
        assert done.returncode == 0 or not check, done
        return json.loads(done.stdout or "{}") if done.returncode == 0 else None

    def put(self, value, mount="secret", check=True):
        return self.call("POST", f"{mount}/data/ci", {"data": {"token": value}}, check)

    def logins(self):
        """The accessors of the tokens that logins have made."""
        keys = self.call("LIST", "auth/token/accessors")["data"]["keys"]
        found = (self.call("POST", "auth/token/lookup-accessor", {"accessor": k}) for k in keys)
        return [each["data"] for each in found if each["data"]["path"].endswith("/login")]

    def config(self, **login):
        settings = {"vault": {"address": ADDRESS, "ca": str(self.ca), **login}}
        return self.lab.write(self.lab.folder / "node.yaml", json.dumps(settings))


@pytest.fixture
def vault(lab):
    server = Vault(lab)
    try:
        wait_until(lambda: server.put("first-value", check=False), "Vault to start")
        rules = {"path": {p: {"capabilities": ["read"]} for p in ("secret/*", "team/kv/*")}}
        server.call("PUT", "sys/policies/acl/reader", {"policy": json.dumps(rules)})
        yield server
    finally:
        server.process.kill()
        server.process.wait()


def keep_asking(running, api, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        assert lent(running, api) == "first-value"


def test_a_secret_is_rotated_and_revoked_in_mid_run(lab, api, vault):
    token = vault.call("POST", "auth/token/create", {"policies": ["reader"]})["auth"][
        "client_token"
    ]
    env = {"VAULT_ADDR": ADDRESS, "VAULT_TOKEN": token}
    assert "could not be verified" in lab.run("true", policy=POLICY, env=env).stderr

    env["VAULT_CACERT"] = str(vault.ca)
    for source, cause in {"secret/ci#other": "no such field", "secret/none#a": "404"}.items():
        assert cause in lab.run("true", policy=policy_from(f"vault:{source}"), env=env).stderr
    assert "real value" in lab.run("true", "--env", "VAULT_TOKEN", policy=POLICY, env=env).stderr

    running = lab.start(f"{FETCHER}; env", policy=POLICY, env=env, release=True)
    assert lent(running, api) == "first-value"
    vault.put("second-value")
    await_lent(running, api, "second-value")

    vault.call("DELETE", "secret/data/ci")
    await_lent(running, api, "Vault answered 404")
    vault.put("third-value")
    await_lent(running, api, "third-value")
    vault.call("POST", "auth/token/revoke", {"token": token})
    await_lent(running, api, "Vault answered 403")

    result = running.wait().ok()
    assert "VAULT" not in result.stdout and token.encode() not in result.audit


def test_a_vault_that_is_down_lends_nothing(lab, api, vault):
    vault.call("POST", "sys/mounts/team/kv", {"type": "kv", "options": {"version": "2"}})
    wait_until(lambda: vault.put("nested-value", "team/kv", check=False), "the mount")
    env = {"VAULT_ADDR": ADDRESS, "VAULT_TOKEN": vault.root, "VAULT_CACERT": str(vault.ca)}
    running = lab.start(
        FETCHER, policy=policy_from("vault:team/kv//ci#token"), env=env, release=True
    )
    assert lent(running, api) == "nested-value"

    vault.process.kill()
    await_lent(running, api, "Vault could not be asked")


def test_a_token_is_renewed_while_nothing_uses_it(lab, api, vault):
    auth = vault.call("POST", "auth/token/create", {"policies": ["reader"], "period": "6s"})["auth"]
    config = vault.config(token=f"file:{lab.write(lab.folder / 'token', auth['client_token'])}")
    running = lab.start(FETCHER, "--config", config, policy=POLICY, release=True)

    def renewed_past_its_first_end():
        data = vault.call("POST", "auth/token/lookup", {"token": auth["client_token"]})["data"]
        return data.get("last_renewal_time", 0) > data["creation_time"] + 6

    wait_until(renewed_past_its_first_end, "renewals")
    assert lent(running, api) == "first-value"


def test_approle_renews_and_logs_in_again(lab, api, vault):
    vault.call("POST", "sys/auth/approle", {"type": "approle"})
    role = "auth/approle/role/node"
    vault.call("POST", role, {"token_policies": "reader", "token_ttl": 4, "token_max_ttl": 10})
    role_id = vault.call("GET", f"{role}/role-id")["data"]["role_id"]
    secret_id = vault.call("POST", f"{role}/secret-id")["data"]["secret_id"]
    config = vault.config(approle={"role_id": role_id, "secret_id": "env:SECRET_ID"})

    wrong = lab.run("true", "--config", config, policy=POLICY, env={"SECRET_ID": "wrong"})
    assert "Vault's login answered 400" in wrong.stderr

    env = {"SECRET_ID": secret_id}
    running = lab.start(FETCHER, "--config", config, policy=POLICY, env=env, release=True)
    keep_asking(running, api, 5)
    assert any("last_renewal" in login for login in vault.logins())
    keep_asking(running, api, 7)

    vault.call("POST", "sys/leases/revoke-prefix/auth/approle/login")
    keep_asking(running, api, 3)


def service_account_token():
    claims = {"iss": "kubernetes/serviceaccount", "sub": ACCOUNT}
    claims["kubernetes.io"] = {
        "namespace": "keyweir",
        "serviceaccount": {"name": "agent", "uid": "1"},
    }
    parts = [json.dumps({"alg": "RS256"}).encode(), json.dumps(claims).encode()]
    parts.append(secrets.token_bytes(256))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def test_kubernetes_login_follows_the_service_accounts_token(lab, api, vault):
    reviewed = []

    def review(request):
        reviewed.append(json.loads(request.body)["spec"]["token"])
        user = {"username": ACCOUNT, "uid": "1"}
        status = {"authenticated": True, "user": user}
        return as_json({"kind": "TokenReview", "status": status}, 201)

    cluster = lab.origin("cluster.test", tls=False)
    cluster.routes["/apis/authentication.k8s.io/v1/tokenreviews"] = review
    vault.call("POST", "sys/auth/cluster-a", {"type": "kubernetes"})
    host = {"kubernetes_host": f"http://{cluster.addresses[0]}", "disable_local_ca_jwt": True}
    vault.call("POST", "auth/cluster-a/config", host | {"kubernetes_ca_cert": vault.ca.read_text()})
    bound = {"bound_service_account_names": "agent", "bound_service_account_namespaces": "keyweir"}
    vault.call("POST", "auth/cluster-a/role/node", bound | {"token_policies": "reader"})

    first, second = service_account_token(), service_account_token()
    path = lab.write(lab.folder / "account/token", first)
    config = vault.config(
        kubernetes={"role": "node", "mount": "cluster-a", "token": f"file:{path}"}
    )
    running = lab.start(FETCHER, "--config", config, policy=POLICY, release=True)
    assert lent(running, api) == "first-value" and reviewed == [first]

    path.write_text(second)
    wait_until(lambda: lent(running, api) == "first-value" and second in reviewed, "a new login")
