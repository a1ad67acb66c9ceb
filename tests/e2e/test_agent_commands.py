"""The commands that call an agent, against a real one."""

import json
import signal

from tests.lab import Caller, network, wait_until
from tests.lab.audit import Events

ALLOW = "{version: 1, egress: [{host: api.test}]}"
FETCH = "curl -sS https://api.test/"


def lending(source):
    return f"""
        version: 1
        egress: [{{host: api.test, credential: key}}]
        credentials: {{key: {{from: "{source}", placeholder: {{env: TOKEN}}}}}}
    """


def attach(lab, guest, policy, *flags, **options):
    file = lab.write("policy.yaml", policy)
    result = lab.keyweir("attach", guest.name, "--policy", file, *guest.flags(), *flags, **options)
    if result.status == 0:
        guest.provision()
    return result


def test_a_sandboxs_whole_life(lab, agent, api, secret):
    guest = lab.guest("web", cgroup=True)

    attached = attach(lab, guest, lending("env:KEY"), "--label=team=é=1", env={"KEY": secret})
    shown = json.loads(lab.keyweir("show", "web", "--json").ok().stdout)
    assert attached.ok().stdout == f"web ({shown['id']}) is attached\n"
    assert shown == agent.show("web") and shown["labels"] == {"team": "é=1"}
    guest.run(FETCH).ok()
    assert api.requests[0].header("Authorization") == f"Bearer {secret}"

    heading, row = lab.keyweir("ls").ok().stdout.splitlines()
    assert row.split()[:4] == ["web", "running", "container", guest.interface]
    assert row.index(shown["id"]) == heading.index("ID")
    assert json.loads(lab.keyweir("ls", "--json").stdout) == [shown]

    described = " ".join(lab.keyweir("show", shown["id"]).ok().stdout.split())
    for words in (shown["policy"]["hash"], "key, from env", "network enforced tc", "exec traced"):
        assert words in described
    for arguments, text in (("ca", "ca"), ("ca --bundle", "bundle"), ("env", "env")):
        assert lab.keyweir(*arguments.split(), "web").ok().stdout == agent.read("web", text)
    assert secret not in described + agent.read("web", "env")

    assert "is in quarantine" in lab.keyweir("quarantine", "web").ok().stdout
    updated = lab.spawn([lab.binary, "update", "web", "--policy", "-"]).wait(ALLOW)
    assert "in quarantine" in updated.ok().stdout
    assert guest.run(FETCH).status != 0 and len(api.requests) == 1
    lab.keyweir("quarantine", "web", "--lift").ok()
    guest.run(FETCH).ok()
    assert api.requests[1].header("Authorization") is None

    sleeper = guest.start("echo up; read line")
    sleeper.read_line()
    lab.keyweir("quarantine", "--kill", "web").ok()
    assert sleeper.process.wait() == -signal.SIGKILL

    assert "stays shut" in lab.keyweir("detach", "web").ok().stdout
    assert "is released" in lab.keyweir("detach", "web", "--release").ok().stdout
    guest.run(FETCH).ok()
    assert api.connections[-1].peer in guest.addresses


def test_refusals_exit_1_with_the_agents_sentence(lab, agent):
    guest, other = lab.guest("web"), lab.guest("web")
    attach(lab, guest, ALLOW).ok()
    attach(lab, guest, ALLOW).ok()

    for result, words in (
        (attach(lab, other, ALLOW), "web"),
        (attach(lab, other, lending("env:KEY")), "sudo --preserve-env=KEY"),
        (lab.keyweir("show", "nobody"), "nobody"),
        (lab.keyweir("events", "--sandbox=nobody", "--follow"), "nobody"),
        (lab.keyweir("update", "web"), "nothing to update"),
        (lab.keyweir("update", "web", "--waive=limits.dsk"), "limits.dsk"),
        (lab.keyweir("quarantine", "web", "--kill"), "no cgroup"),
    ):
        assert (result.status, result.stdout) == (1, "") and words in result.stderr, result
    assert [each["interface"]["name"] for each in agent.sandboxes()] == [guest.interface]


def test_paths_mean_what_they_do_to_the_caller(lab, agent, api, secret):
    guest = lab.guest(link=None, cgroup=True)
    lab.write(lab.home / "key", secret)
    lab.write("policy.yaml", lending("file:~/key"))
    (lab.workspace / "its-cgroup").symlink_to(guest.cgroup.folder)
    flags = ["--policy=policy.yaml", "--provide=/proc/self/ns/net", "--cgroup=its-cgroup"]

    inside = ["nsenter", f"--net={guest.namespace.net_path}", lab.binary]
    lab.spawn([*inside, "attach", guest.name, *flags], caller=Caller.SUDO).wait().ok()

    guest.provision()
    guest.run(FETCH).ok()
    assert api.requests[0].header("Authorization") == f"Bearer {secret}"
    assert agent.show(guest.name)["cgroup"].endswith(guest.cgroup.folder.name)


def test_events_are_followed_through_restarts_and_update_renews_a_secret(lab, agent, api, secret):
    guest = lab.guest(link="tap", jailer=True)
    attach(lab, guest, lending("env:KEY"), env={"KEY": secret}).ok()
    follower = lab.spawn([lab.binary, "events", "--sandbox", guest.name, "--follow", "--json"])

    def fetch(path):
        guest.run(FETCH + path).ok()
        wait_until(lambda: f'"/{path}"' in follower.stdout.text, f"the event for {path}")

    fetch("first")
    agent.kill_part(*agent.parts("exporter"))
    fetch("second")
    agent.restart(kill=True)
    assert "not available" in lab.keyweir("show", guest.name).ok().stdout
    lab.keyweir("update", guest.name, env={"KEY": secret}).ok()
    fetch("third")
    sandbox = agent.detach(guest.name)

    followed = Events.parse(follower.wait().ok().stdout.encode())
    agent.wait_event("sandbox.detach", guest.name)
    assert followed == agent.events().where(metadata__correlation_uid=sandbox["id"])
    assert api.requests[2].header("Authorization") == f"Bearer {secret}"
    lines = lab.keyweir("events").ok().stdout.splitlines()
    assert [guest.name, "sandbox.attach"] in [line.split()[1:3] for line in lines]


def test_another_node_is_reached_with_a_token_over_tls(lab, secret):
    identity = lab.write(lab.folder / "api.pem", lab.authority.issue([network.NODE_IPV4]), 0o600)
    token = lab.write(lab.folder / "token", secret + "\n", 0o600)
    agent = lab.agent(
        {
            "listen": f"{network.NODE_IPV4}:7171",
            "tls": {"certificate": str(identity), "key": str(identity)},
            "tokens": [{"name": "ci", "from": f"file:{token}", "scopes": ["sandboxes", "read"]}],
            "allow_interfaces": ["veth*"],
        }
    )
    guest = lab.guest()
    server = ["--server", f"https://{network.NODE_IPV4}:7171"]

    anonymous = lab.keyweir("ls", *server)
    lent = attach(lab, guest, lending("env:KEY"), *server, "--token-file", token, env={"KEY": "x"})
    attach(lab, guest, ALLOW, *server, "--token-file", token).ok()

    assert anonymous.status == 1 and "--token-file" in anonymous.stderr
    assert lent.status == 1 and "root" in lent.stderr
    assert "ci" in agent.show(guest.name)["creator"]


def test_health_lists_the_helpers(lab, agent):
    result = lab.keyweir("health", f"--server=unix:{agent.socket}", env={"KEYWEIR_STATE_DIR": "/"})

    summary, _, _, *rows = result.ok().stdout.splitlines()
    assert summary.startswith("ok: keyweir ") and summary.endswith("with 0 sandboxes")
    assert sorted(int(row.split()[-2]) for row in rows) == sorted(agent.parts(""))
