"""The lab's own instruments: other tests are only as good as these."""

import hashlib
import socket

import pytest

from tests.lab import Caller, pattern_sha256, python
from tests.lab.system import USER


@pytest.mark.parametrize("version", ["-4", "-6"])
def test_without_keyweir_the_node_reaches_the_world_and_is_seen(lab, api, version):
    lab.assert_world_received_nothing()

    result = lab.spawn(f"curl -sS {version} https://api.test/chunked/600000 | sha256sum").wait()

    assert result.stdout.split()[0] == pattern_sha256(600000)
    assert api.requests[0].connection.server_name == "api.test"
    assert lab.resolver.names() == ["api.test"]
    seen = {(packet.destination, packet.protocol, packet.port) for packet in lab.capture.packets()}
    assert (api.addresses[version == "-6"], socket.IPPROTO_TCP, 443) in seen


def test_an_origin_digests_a_chunked_upload(lab, api):
    body = b"x" * 300000

    result = lab.spawn("curl -sS -T - https://api.test/upload").wait(body)

    assert result.stdout == f"{len(body)} {hashlib.sha256(body).hexdigest()}\n"


@pytest.mark.parametrize(
    "flaw", ["expired", "not_yet_valid", "wrong_name", "self_signed", "unknown_ca"]
)
def test_a_flawed_certificate_does_not_verify(lab, flaw):
    lab.origin("bad.test", flaw=flaw)

    assert lab.spawn("curl -s https://bad.test/").wait().status == 60


def test_the_resolver_follows_aliases_and_moves_long_answers_to_tcp(lab):
    lab.resolver.set("*.wild.test", "CNAME", "many.test")
    lab.resolver.point("many.test", *(f"203.0.113.{n}" for n in range(1, 61)))

    lookup = "import socket; print(len(socket.gethostbyname_ex('a.b.wild.test')[2]))"

    assert lab.spawn(python(lookup)).wait().stdout == "60\n"
    assert [query.transport for query in lab.resolver.queries[:2]] == ["udp", "tcp"]


def test_the_user_can_call_sudo(lab):
    result = lab.spawn("echo $SUDO_USER $(id -u) $HOME", caller=Caller.REAL_SUDO).wait()

    assert result.ok().stdout == f"{USER} 0 /home/{USER}\n"


def test_a_sanitizer_report_fails_the_test(lab):
    with pytest.raises(AssertionError, match="heap-use-after-free"):
        lab.spawn("echo '==1==ERROR: AddressSanitizer: heap-use-after-free' >&2").wait()


def test_an_invalid_audit_file_fails_the_test(lab):
    with pytest.raises(AssertionError, match="line 1"):
        lab.spawn("echo {} >run.jsonl", audit=lab.workspace / "run.jsonl").wait()
