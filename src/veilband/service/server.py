"""Running one worker of a service on uvicorn, until it is told to stop."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn

from veilband.service.connections import Connection, allow_many_connections, drop_stalled
from veilband.service.logs import log
from veilband.service.network import Peers, server_context
from veilband.service.processes import SHUTDOWN_SECONDS
from veilband.service.settings import Folder
from veilband.service.web import CHORE_SECONDS, Application, Service

_KEEP_ALIVE_SECONDS = 30
_YOUNG_OBJECTS = 20_000


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own raises the signal again afterwards, before the database is closed."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *details: setattr(self, "should_exit", True))
        yield


def run_worker(
    folder: Folder, make_service: Callable[[], Service], listener: socket.socket, on_ready: Callable[[], None]
) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests that are under way."""
    peers, tls = Peers(folder), server_context(folder)
    allow_many_connections()

    async def serve() -> None:
        service = make_service()
        application = Application(service, peers)
        config = uvicorn.Config(
            application,
            interface="asgi3",
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        config.load()
        config.ssl = tls
        server = _Server(config)
        chore_seconds = min(CHORE_SECONDS, max(folder.settings.key_lifetime, 1))
        background = asyncio.gather(
            application.keep_time(),
            application.keep_house(chore_seconds),
            drop_stalled(server.server_state.connections),
        )
        # Requests free their objects by themselves, so collecting often only costs time.
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        try:
            with server.capture_signals():
                log("started", url=folder.settings.url, port=listener.getsockname()[1])
                on_ready()
                await server.serve([listener])
        finally:
            background.cancel()
            with suppress(asyncio.CancelledError):
                await background
            await service.close()
        log("stopped")

    with asyncio.Runner(loop_factory=_fastest_loop) as runner:
        runner.run(serve())


def _fastest_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ModuleNotFoundError:
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()
