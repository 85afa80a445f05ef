"""What uvicorn's fast protocol lacks: a limit on a request's head, a watch for stalls, one write a reply.

uvicorn takes a protocol class as a setting. This one extends only the callbacks of asyncio and httptools.
"""

import asyncio
from contextlib import suppress
from time import monotonic
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEAD_BYTES = 64 * 1024
STALL_SECONDS = 120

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
    def connection_made(self, transport: Any) -> None:
        self._head_bytes = 0
        self._last_request = monotonic()
        self._abort = transport.abort
        self._drop_if_stalled()
        super().connection_made(cast(asyncio.Transport, _JoiningTransport(transport)))

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MOST_HEAD_BYTES:
            self._abort()

    def on_body(self, body: bytes) -> None:
        self._head_bytes -= len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes, self._last_request = 0, monotonic()
        super().on_message_complete()

    def _drop_if_stalled(self) -> None:
        if (left := self._last_request + STALL_SECONDS - monotonic()) > 0:
            self._watch = asyncio.get_running_loop().call_later(left, self._drop_if_stalled)
        else:
            self._abort()


def allow_many_connections() -> None:
    """A process often starts with a limit of 1,024 open files, which it may raise."""
    with suppress(ModuleNotFoundError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < _OPEN_FILES:
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (hard if 0 < hard < _OPEN_FILES else _OPEN_FILES, hard)
            )
