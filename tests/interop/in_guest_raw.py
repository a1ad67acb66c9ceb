"""Raw rules, which test_cloud_kernel.py also tries inside its virtual machine."""

from tests.lab import Lab, python

POLICY = """
    version: 1
    egress:
      - {host: db.test, protocol: tcp, ports: [5432]}
      - {cidr: 198.51.100.0/24, protocol: udp, ports: [5432]}
      - {cidr: "2001:db8::/64", protocol: udp, ports: [5432]}
"""

CLIENT = """
    from socket import *

    for family, _, _, _, address in getaddrinfo("db.test", 5432, type=SOCK_STREAM):
        for kind in SOCK_STREAM, SOCK_DGRAM:
            client = socket(family, kind)
            client.settimeout(30)
            client.connect(address)
            client.send(b"echo")
            print(client.recv(4).decode())
    print(socket().connect_ex(("203.0.113.7", 5432)) != 0)
"""


def test_grants_and_ranges_are_relayed_over_both_ip_versions(lab: Lab) -> None:
    lab.raw_origin("db.test", lambda client: client.send(client.read()), tls=False, port=5432)
    lab.udp_echo("db.test", 5432)

    result = lab.run(python(CLIENT), policy=POLICY)

    assert result.ok().stdout.split() == ["echo"] * 4 + ["True"]
    assert "203.0.113.7" not in {packet.destination for packet in lab.capture.packets()}
    result.events.denied().one(dst_endpoint__ip="203.0.113.7", unmapped__enforced_by="kernel")
