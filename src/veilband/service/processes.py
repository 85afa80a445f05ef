"""A service's worker processes. They share one socket, and end when the process that started them does."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from veilband.errors import VeilbandError
from veilband.service.network import listen
from veilband.service.settings import Folder

Work = Callable[[Folder, socket.socket, Callable[[], None]], None]
"""Serves a folder on a socket, and calls back once it is ready. It must pickle."""

METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
SHUTDOWN_SECONDS = 15

_READY = b"ready\n"
_PROGRAM = """
import pickle, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = pickle.load(sys.stdin.buffer)
from veilband.service.processes import work_for_parent
work_for_parent()
"""


class Workers:
    def __init__(self, folder: Folder, work: Work, log: IO[Any] | None = None) -> None:
        """Start the workers. Their log goes to standard error, unless a file is given."""
        if os.name != "posix":
            raise VeilbandError("The services run on Linux and macOS. On Windows, run them under WSL.")
        self.party = folder.party
        self.processes: list[subprocess.Popen[bytes]] = []
        # The folder brings this service's own variables. The other service's secrets stay behind.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("VEILBAND_")}
        environment.pop(METRICS_FOLDER, None)
        with listen(folder) as listener:
            self._metrics = tempfile.TemporaryDirectory() if folder.settings.workers > 1 else None
            if self._metrics:
                environment[METRICS_FOLDER] = self._metrics.name
            for _ in range(folder.settings.workers):
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _PROGRAM, "veilband", folder.party],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env=environment,
                    pass_fds=[listener.fileno()],
                )
                self.processes.append(process)
                assert process.stdin
                process.stdin.write(pickle.dumps(sys.path) + pickle.dumps((work, folder, listener.fileno())))
                process.stdin.flush()

    def await_ready(self) -> None:
        for process in self.processes:
            assert process.stdout
            if (line := process.stdout.readline()) != _READY:
                cause = (line + process.stdout.read()).decode()
                raise VeilbandError(cause or f"The {self.party} ended while it was starting. See its log.")

    def ended(self) -> bool:
        return any(process.poll() is not None for process in self.processes)

    def stop(self) -> None:
        """Let each worker finish the requests that it has begun."""
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            with process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(2 * SHUTDOWN_SECONDS)
                process.kill()
        if self._metrics:
            self._metrics.cleanup()


def work_for_parent() -> None:
    work, folder, descriptor = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        work(folder, socket.socket(fileno=descriptor), lambda: os.write(1, _READY))
    except VeilbandError as error:
        os.write(1, str(error).encode(errors="replace"))
        sys.exit(1)


def _follow_parent() -> None:
    # The parent holds the other end of this pipe, so the read ends when it does, even under kill -9.
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
