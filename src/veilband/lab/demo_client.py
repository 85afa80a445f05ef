"""Driving many exchanges at once, against the demo's own services on loopback.

A general HTTP client costs more CPU than the whole device does. This one only posts, over connections that
stay open, and leaves the parsing to httptools.
"""

import asyncio
from collections.abc import Callable
from typing import cast
from urllib.parse import urlsplit

import httptools
import uvloop

from veilband.protocol.exchanges import Exchange, Pause, Reply, Request, Unreachable
from veilband.service.connections import allow_many_connections

LANES = 200
"""Enough that the devices have work while the services do theirs."""


def run_together(lane: Callable[[], Exchange[None]]) -> None:
    """Drive `LANES` exchanges side by side. The first error stops them all."""

    async def together() -> None:
        await asyncio.gather(*(_drive(lane()) for _ in range(LANES)))

    allow_many_connections()
    uvloop.run(together())


async def _drive(exchange: Exchange[None]) -> None:
    connections: dict[str, _Connection] = {}
    try:
        step = next(exchange)
        while True:
            if isinstance(step, Pause):
                await asyncio.sleep(step.seconds)
                step = next(exchange)
                continue
            try:
                if (connection := connections.get(step.url)) is None or connection.transport.is_closing():
                    connection = connections[step.url] = await _connect(step.url)
                reply = await connection.post(step)
            except OSError as error:
                step = exchange.throw(Unreachable(f"{step.url} cannot be reached ({error})."))
            else:
                step = exchange.send(reply)
    except StopIteration:
        pass
    finally:
        exchange.close()
        for connection in connections.values():
            connection.transport.close()


async def _connect(url: str) -> "_Connection":
    parts = urlsplit(url)
    assert parts.hostname and parts.port
    loop = asyncio.get_running_loop()
    _, connection = await loop.create_connection(
        lambda: _Connection(parts.netloc), parts.hostname, parts.port
    )
    return connection


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, host: str) -> None:
        self._headers = f"HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\n"
        self._parser = httptools.HttpResponseParser(self)
        self._loop = asyncio.get_running_loop()
        self._reply: asyncio.Future[Reply] | None = None
        self._body = b""

    def post(self, request: Request) -> "asyncio.Future[Reply]":
        bearer = f"Authorization: Bearer {request.credential}\r\n" if request.credential else ""
        head = f"POST {request.path} {self._headers}{bearer}Content-Length: {len(request.body)}\r\n\r\n"
        self._reply, self._body = self._loop.create_future(), b""
        # Held until the other lanes have had their turn: the services serve a burst for less than a trickle.
        self._loop.call_soon(self._write, head.encode() + request.body)
        return self._reply

    def _write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(Reply(self._parser.get_status_code(), self._body))

    def connection_lost(self, error: Exception | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionError("the connection was closed"))
