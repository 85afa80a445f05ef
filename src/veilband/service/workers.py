"""A service's worker processes. They share one socket, and end when the process that started them does."""

import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path

from veilband.errors import VeilbandError
from veilband.service.network import listen
from veilband.service.settings import Folder

Work = Callable[[Folder, socket.socket, Callable[[], None]], None]
"""Serves a folder on a socket, and calls back once it is ready. It must pickle."""

METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
SHUTDOWN_SECONDS = 15

_SPAWN = multiprocessing.get_context("spawn")


class Workers:
    def __init__(self, folder: Folder, work: Work, log: Path | None = None) -> None:
        """Start the workers. Their log goes to standard error, unless a file is given."""
        self.party = folder.party
        self._news, sender = _SPAWN.Pipe(duplex=False)
        with listen(folder) as listener, sender:
            self._metrics = tempfile.TemporaryDirectory() if folder.settings.workers > 1 else None
            arguments = (work, folder, listener, sender, log, self._metrics and self._metrics.name)
            self.processes = [
                _SPAWN.Process(target=_child, args=arguments, daemon=True)
                for _ in range(folder.settings.workers)
            ]
            # Children inherit a blocked signal, so Ctrl-C reaches only the parent, which stops them in order.
            resource_tracker.ensure_running()  # Its own start would lift the block.
            usual = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            for process in self.processes:
                process.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)

    def await_ready(self) -> None:
        try:
            for _ in self.processes:
                if error := self._news.recv():
                    raise VeilbandError(error)
        except EOFError:
            raise VeilbandError(f"The {self.party} ended while it was starting. See its log.") from None

    def ended(self) -> bool:
        return not all(process.is_alive() for process in self.processes)

    def stop(self) -> None:
        """Let each worker finish the requests that it has begun."""
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.join(2 * SHUTDOWN_SECONDS)
            process.kill()
            process.join()
        if self._metrics:
            self._metrics.cleanup()


def _child(
    work: Work,
    folder: Folder,
    listener: socket.socket,
    news: Connection,
    log: Path | None,
    metrics: str | None,
) -> None:
    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os.kill(os.getpid(), signal.SIGTERM)

    def report(error: str | None = None) -> None:
        with news:
            news.send(error)

    threading.Thread(target=follow_parent, daemon=True).start()
    if log:
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), 2)
    if metrics:
        os.environ[METRICS_FOLDER] = metrics
    try:
        work(folder, listener, report)
    except VeilbandError as error:
        report(str(error))
