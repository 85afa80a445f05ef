"""The limits that uvicorn leaves open: the size of a request's head, and a connection that stalls."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEAD_BYTES = 64 * 1024
STALL_SECONDS = 120

_LOOK_SECONDS = 5
_OPEN_FILES = 65_536


class Connection(HttpToolsProtocol):
    head_bytes = 0
    quiet_seconds = 0
    """Since a request last arrived whole."""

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
