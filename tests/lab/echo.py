"""A UDP server that sends each datagram back, and remembers it."""

import socket
from typing import Sequence

from tests.lab.namespace import Namespace, bound_socket
from tests.lab.server import in_background

DATAGRAM_MAX_SIZE = 65535


class UdpEcho:
    def __init__(self, namespace: Namespace, addresses: Sequence[str], port: int) -> None:
        self.addresses = list(addresses)
        self.received: list[bytes] = []
        self._sockets = [bound_socket(namespace, socket.SOCK_DGRAM, a, port) for a in addresses]
        self._threads = [in_background(self._serve, each) for each in self._sockets]

    def close(self) -> None:
        for udp, thread in zip(self._sockets, self._threads):
            stop_reading(udp)
            thread.join()
            udp.close()

    def _serve(self, udp: socket.socket) -> None:
        while True:
            data, client = udp.recvfrom(DATAGRAM_MAX_SIZE)
            if not client:
                return
            self.received.append(data)
            udp.sendto(data, client)


def stop_reading(udp: socket.socket) -> None:
    """Only a connected socket shuts down without an error; that wakes its reader."""
    udp.connect(udp.getsockname())
    udp.shutdown(socket.SHUT_RD)
