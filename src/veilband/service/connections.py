"""What uvicorn leaves to us: the size of a request's head, stalled connections, and one write a reply."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEAD_BYTES = 64 * 1024
STALL_SECONDS = 120

_LOOK_SECONDS = 5
_OPEN_FILES = 65_536


class _JoiningTransport:
    """Sends a reply's head and body in one packet, which spares both ends a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._parts: list[bytes] = []
        self._soon = asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._parts:
            self._soon(self._flush)
        self._parts.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if not self.is_closing():
            self._transport.write(b"".join(self._parts))
        self._parts.clear()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(HttpToolsProtocol):
    head_bytes = 0
    quiet_seconds = 0
    """Since a request last arrived whole."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(cast(asyncio.Transport, _JoiningTransport(transport)))

    def data_received(self, data: bytes) -> None:
        self.head_bytes += len(data)
        super().data_received(data)
        if self.head_bytes > MOST_HEAD_BYTES:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        self.head_bytes -= len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self.head_bytes = self.quiet_seconds = 0
        super().on_message_complete()


async def drop_stalled(connections: Iterable[Any]) -> None:
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        for connection in list(connections):
            connection.quiet_seconds += _LOOK_SECONDS
            if connection.quiet_seconds > STALL_SECONDS:
                connection.transport.abort()


def allow_many_connections() -> None:
    """A process often starts with a limit of 1,024 open files, which it may raise."""
    with suppress(ModuleNotFoundError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < _OPEN_FILES:
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (hard if 0 < hard < _OPEN_FILES else _OPEN_FILES, hard)
            )
