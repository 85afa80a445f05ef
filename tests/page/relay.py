"""Stands between the browser and a service, to record what the service gets and to cut the line."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, service_url):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.service = ("127.0.0.1", urlsplit(service_url).port)
        self.cut = False
        self.received = bytearray()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.service) as service:
            threading.Thread(
                target=self._pass_on, args=(service, self.request, bytearray()), daemon=True
            ).start()
            self._pass_on(self.request, service, self.server.received)

    def _pass_on(self, source, target, record):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and not self.server.cut:
                record += data
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


@contextmanager
def relayed(service_url):
    with Relay(service_url) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
