"""The tests that test_cloud_kernel.py runs inside its virtual machine."""

from pathlib import Path

from tests.lab import ALLOWED, Lab, Origin, python

ADDRESSES = ("203.0.113.7", "2001:db8::7")

TRY_WAYS_OUT = """
    import socket, sys

    try:
        socket.getaddrinfo("other.test", 443)
    except socket.gaierror as error:
        print(error.errno == socket.EAI_NONAME)

    for address in sys.argv[1:]:
        for kind, port in ((socket.SOCK_STREAM, 8080), (socket.SOCK_DGRAM, 9999)):
            client = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
            client.settimeout(30)
            try:
                client.connect((address, port))
                client.send(b"data")
                client.recv(1)
            except ConnectionRefusedError:
                print(True)
"""


def test_doctor_finds_the_machine_fit(lab: Lab) -> None:
    assert "memory" in Path("/sys/fs/cgroup/cgroup.controllers").read_text().split()

    lab.keyweir("doctor").ok()


def test_a_request_gets_the_credential_over_both_ip_versions(
    lab: Lab, api: Origin, secret: str
) -> None:
    curl = 'curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/'

    result = lab.run(f"{curl} -4 && {curl} -6", "--secret", "TOKEN@api.test", env={"TOKEN": secret})

    assert result.ok().stdout == "ok\nok\n"
    assert [request.header("Authorization") for request in api.requests] == [f"Bearer {secret}"] * 2
    requests = result.events.where("http.request", action_id=ALLOWED)
    assert requests.values("actor.process.file.path") == ["/usr/bin/curl"] * 2
    assert secret.encode() not in result.audit


def test_dns_tcp_and_udp_are_denied(lab: Lab) -> None:
    result = lab.run(python(TRY_WAYS_OUT, *ADDRESSES), "--allow", "api.test")

    assert result.ok().stdout.split() == ["True"] * 5
    lab.assert_world_received_nothing()

    denied = result.events.denied()
    assert denied.where(query__hostname="other.test")
    for address in ADDRESSES:
        for port in (8080, 9999):
            denied.one(dst_endpoint__ip=address, dst_endpoint__port=port)
    assert set(denied.values("actor.process.file.path")) == {"/usr/bin/python3"}


def test_execs_and_file_writes_are_recorded(lab: Lab) -> None:
    events = lab.run("echo text >draft; mv draft final; chmod 600 final; rm final").ok().events

    move = events.one("process.exec", process__file__path="/usr/bin/mv")
    assert move.at("unmapped.argv") == ["mv", "draft", "final"]
    assert move.at("process.parent_process.file.path") == "/usr/bin/sh"

    changes = [(e.code, e.at("file.path")) for e in events if e.code.startswith("file.")]
    draft, final = str(lab.workspace / "draft"), str(lab.workspace / "final")
    assert changes == [
        ("file.create", draft),
        ("file.rename", draft),
        ("file.chmod", final),
        ("file.delete", final),
    ]


def test_a_workspace_that_cannot_be_mapped_works_or_is_explained(lab: Lab) -> None:
    """tmpfs has idmapped mounts only from Linux 6.3."""
    lab.node.shell(f"mount -t tmpfs -o mode=755 workspace {lab.workspace}")

    result = lab.run("echo text >file && cat file")

    assert result.stdout == "text\n" or "cannot write to the workspace" in result.stderr
