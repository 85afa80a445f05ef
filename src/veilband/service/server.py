"""Running one worker of a service on uvicorn, until it is told to stop."""

import asyncio
import gc
import logging
import os
import signal
import socket
import threading
from collections.abc import Awaitable, Callable

import uvicorn
import uvloop

from veilband.service.connections import Connection, allow_many_connections
from veilband.service.logs import log
from veilband.service.network import server_context
from veilband.service.settings import Folder
from veilband.service.web import Application, Service, problem_for
from veilband.service.workers import SHUTDOWN_SECONDS

_CHORE_SECONDS = 5
_CLOSE_SECONDS = 5
_KEEP_ALIVE_SECONDS = 30
_YOUNG_OBJECTS = 20_000


def run_worker(
    folder: Folder, make_service: Callable[[], Service], listener: socket.socket, on_ready: Callable[[], None]
) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests that are under way."""
    tls = server_context(folder)
    allow_many_connections()

    async def serve() -> None:
        service = make_service()
        application = Application(service, folder)
        config = uvicorn.Config(
            application,
            interface="asgi3",
            http=Connection,
            ws="none",
            lifespan="off",
            ssl_context_factory=(lambda *_: tls) if tls else None,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)
        # uvicorn raises its signal again once it has stopped, which must not end the process yet.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        chore_seconds = min(_CHORE_SECONDS, max(folder.settings.key_lifetime, 1))
        chores = asyncio.gather(_repeat(service.do_chores, chore_seconds), _repeat(application.keep_time, 1))
        # Requests free their objects by themselves, so collecting often only costs time.
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        log("started", url=folder.settings.url, port=listener.getsockname()[1])
        on_ready()
        await server.serve([listener])
        # No thread that waits for a database can be interrupted, and a commit is safe to leave.
        deadline = threading.Timer(_CLOSE_SECONDS, _give_up)
        deadline.daemon = True
        deadline.start()
        chores.cancel()
        await asyncio.gather(chores, return_exceptions=True)
        await service.close()
        log("stopped")

    uvloop.run(serve())


def _give_up() -> None:
    log("stopped without its database", logging.ERROR)
    os._exit(1)


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except Exception as error:
            problem_for(error)
        await asyncio.sleep(seconds)
