"""git against `git http-backend`, behind an nginx that speaks HTTP/2 and checks a password."""

import os
from base64 import b64encode

import pytest

from tests.interop import apt
from tests.interop.nginx import Nginx, start_in_world
from tests.lab import ALLOWED, DENIED
from tests.lab.git import GitServer

PUSH_SIZE = 50_000_000
COMMIT = "git -c user.name=Agent -c user.email=agent@git.test commit -q"

DIRECTIVES = """
    auth_basic git;
    auth_basic_user_file {folder}/users;
    location / {{
        fastcgi_pass unix:{folder}/cgi.sock;
        fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend;
        fastcgi_param GIT_PROJECT_ROOT {folder};
        fastcgi_param GIT_HTTP_EXPORT_ALL 1;
        fastcgi_param REMOTE_USER $remote_user;
        fastcgi_param REQUEST_METHOD $request_method;
        fastcgi_param PATH_INFO $uri;
        fastcgi_param QUERY_STRING $query_string;
        fastcgi_param CONTENT_TYPE $content_type;
        fastcgi_param CONTENT_LENGTH $content_length;
    }}
"""

POLICY = """
    version: 1
    egress:
      - host: git.test
        credential: git
        {rules}
    credentials:
      git: {{from: "env:PASSWORD"}}
"""
BY_PATH = "http: [allow: GET /app.git/info/refs, allow: POST /app.git/git-{}-pack]"
BY_REF = "git: [allow: fetch app, allow: push app refs/heads/{}]"


@pytest.fixture
def repository(lab, secret):
    return GitServer(lab.folder, secret)


@pytest.fixture
def nginx(lab, secret, repository):
    files = apt.unpacked("fcgiwrap", lambda: ["fcgiwrap", "libfcgi0ldbl"])
    (library,) = files.rglob("libfcgi.so.0")
    socket = lab.folder / "cgi.sock"
    command = [files / "usr/sbin/fcgiwrap", "-s", f"unix:{socket}"]
    start_in_world(lab, command, socket, LD_LIBRARY_PATH=str(library.parent))

    lab.write(lab.folder / "users", f"agent:{{PLAIN}}{secret}\n")
    return Nginx(lab, "git.test", directives=DIRECTIVES.format(folder=lab.folder))


def run(lab, secret, script, rules):
    return lab.run(script, policy=POLICY.format(rules=rules), env={"PASSWORD": secret})


@pytest.mark.parametrize("rules", [BY_PATH.format("*"), BY_REF.format("main")], ids=["http", "git"])
def test_50_megabytes_are_pushed_and_cloned_again(lab, secret, repository, nginx, rules):
    lab.write("large", os.urandom(PUSH_SIZE))
    script = f"""
        set -e
        git config --global core.compression 0
        git clone -q "https://agent:$PASSWORD@git.test/app.git"
        cp large app
        (cd app && git add large && {COMMIT} -m Large && git push -q origin main)
        git clone -q "https://agent:$PASSWORD@git.test/app.git" again
        cmp large again/large
        git -C again rev-parse HEAD
    """

    result = run(lab, secret, script, rules).ok()

    assert result.stdout == repository.git("rev-parse", "main")
    assert repository.git("cat-file", "-s", "main:large") == f"{PUSH_SIZE}\n"
    recorded = result.events.where("http.request", action_id=ALLOWED)
    served = [each for each in nginx.requests(len(recorded)) if each["status"] == 200]
    basic = "Basic " + b64encode(f"agent:{secret}".encode()).decode()
    assert {(each["authorization"], each["protocol"]) for each in served} == {(basic, "HTTP/2.0")}
    pushes = recorded.where(http_request__url__path="/app.git/git-receive-pack")
    assert pushes.where(unmapped__credential="git", http_response__code=200)
    assert result.events.denied() == [] and secret.encode() not in result.audit


def test_a_denied_push_fails_and_sends_nothing(lab, secret, repository, nginx):
    before = repository.git("rev-parse", "main")
    lab.write("large", os.urandom(4 << 20))
    script = f"""
        git clone -q "https://agent:$PASSWORD@git.test/app.git" && cd app && cp ../large . &&
        git add large && {COMMIT} -m Large && echo ready && git push origin main
    """

    result = run(lab, secret, script, BY_PATH.format("upload"))

    assert result.stdout == "ready\n" and result.status != 0 and "403" in result.stderr
    assert repository.git("rev-parse", "main") == before
    assert "/app.git/git-receive-pack" not in [each["target"] for each in nginx.requests(1)]
    result.events.one("http.request", action_id=DENIED, status_code="no_rule_matched")


@pytest.mark.parametrize("version", ["HTTP/1.1", "HTTP/2"])
def test_a_large_push_to_another_ref_is_rejected_in_words(lab, secret, repository, nginx, version):
    before = repository.git("rev-parse", "main")
    lab.write("large", os.urandom(PUSH_SIZE))
    script = f"""
        git config --global core.compression 0 && git config --global http.version {version}
        git clone -q "https://agent:$PASSWORD@git.test/app.git" && cd app && cp ../large . &&
        git add large && {COMMIT} -m Large && git push origin main
    """

    result = run(lab, secret, script, BY_REF.format("agent/**"))

    assert result.status == 1
    assert "! [remote rejected] main -> main (keyweir: egress[0].git: no rule" in result.stderr
    assert repository.git("rev-parse", "main") == before


def test_signed_shallow_and_sha256_pushes_are_read(lab, secret, repository, nginx):
    repository.git("init", "-q", "--bare", "--object-format=sha256", str(lab.folder / "long.git"))
    repository.git("config", "receive.certNonceSeed", "seed")
    repository.git("config", "receive.advertisePushOptions", "true")
    rules = "git: [allow: fetch app, allow: push * refs/heads/agent/**]"
    script = f"""
        set -e
        git config --global user.name Agent && git config --global user.email agent@git.test
        server="https://agent:$PASSWORD@git.test"
        git clone -q --depth 1 "$server/app.git"
        cd app && {COMMIT} --allow-empty -m One
        git -c protocol.version=1 push -q origin HEAD:agent/shallow

        ssh-keygen -q -t ed25519 -N '' -f ../key
        git config gpg.format ssh && git config user.signingKey "$PWD/../key"
        git push -q --signed -o ci.skip origin HEAD:agent/signed
        git push -q --signed origin main || echo refused

        git init -q --object-format=sha256 ../long && cd ../long && {COMMIT} --allow-empty -m One
        git push -q "$server/long.git" HEAD:refs/heads/agent/long
        git push -q "$server/long.git" :refs/heads/agent/long || echo refused
    """

    result = run(lab, secret, script, rules).ok()

    assert result.stdout == "refused\n" * 2 and result.stderr.count("[remote rejected]") == 2
    assert repository.git("branch").split() == ["agent/shallow", "agent/signed", "*", "main"]
    assert "agent/long" in repository.git("ls-remote", str(lab.folder / "long.git"))
