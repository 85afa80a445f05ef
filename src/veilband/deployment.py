"""Writing the folders of an authority and a collector, and running them.

Each party's code is imported where it is used, so that a service's process never loads the other's.
"""

import logging
import os
import secrets
import shutil
import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from veilband.errors import VeilbandError, needs_extra
from veilband.privacy.plan import Plan
from veilband.protocol.messages import Role
from veilband.protocol.urls import checked_url
from veilband.service.network import listen
from veilband.service.settings import (
    CREDENTIAL,
    DEFAULT_KEY_LIFETIME,
    LONGEST_KEY_LIFETIME,
    PARTIES,
    SLOT_KEY,
    Folder,
)
from veilband.service.workers import METRICS_FOLDER, Workers

Clock = Callable[[], float]

# Below the range from which the system gives ports to outgoing connections, so a free one stays free.
_SPARE_PORTS = range(10_000, 32_000)
_WATCH_SECONDS = 0.1


@dataclass(frozen=True)
class Deployment:
    """Both folders, on one machine. No environment variable stands in for their secrets."""

    authority: Folder
    collector: Folder

    @classmethod
    def create(
        cls,
        path: Path,
        plan: Plan,
        *,
        authority_url: str | None = None,
        collector_url: str | None = None,
        key_lifetime: float = DEFAULT_KEY_LIFETIME,
        authority_database: str | None = None,
        collector_database: str | None = None,
    ) -> "Deployment":
        """Write both folders and register the first study. A URL left out gets a free loopback port."""
        authority_url = checked_url(authority_url or free_url())
        collector_url = checked_url(collector_url or free_url(besides=authority_url))
        if authority_url == collector_url:
            raise VeilbandError("The authority and the collector need different URLs. Change one of them.")
        if not 0 < key_lifetime <= LONGEST_KEY_LIFETIME:
            raise VeilbandError(f"Give a key lifetime above 0 and at most {LONGEST_KEY_LIFETIME:,} seconds.")
        for party in PARTIES:
            if (path / party).exists():
                raise VeilbandError(
                    f"{path / party} exists already, and was left as it is. Choose a new folder, "
                    "or add a study to this one with `veilband authority add-study`."
                )
        try:
            deployment = cls(
                Folder.create(path / "authority", "authority", url=authority_url, key_lifetime=key_lifetime),
                Folder.create(
                    path / "collector", "collector", url=collector_url, authority_url=authority_url
                ),
            )
            with needs_extra("server"):
                deployment._fill(plan, authority_database, collector_database)
        except BaseException:
            for party in PARTIES:
                shutil.rmtree(path / party, ignore_errors=True)
            raise
        return deployment

    def _fill(self, plan: Plan, authority_database: str | None, collector_database: str | None) -> None:
        from veilband.authority.registry import Registry
        from veilband.collector.studies import store_study
        from veilband.service.database import Database, save_database_url

        if authority_database and authority_database == collector_database:
            raise VeilbandError("The two services must not share a database. Give each its own URL.")
        for folder, url in ((self.authority, authority_database), (self.collector, collector_database)):
            if url:
                save_database_url(folder, url)
        self.authority.save_secret(SLOT_KEY, secrets.token_urlsafe(32))
        with Database(self.authority, new=True) as authority, Database(self.collector, new=True) as collector:
            registry = Registry(self.authority, authority)
            self.collector.save_secret(CREDENTIAL, registry.add_collector(self.collector.settings.url))
            store_study(collector, registry.add_study(plan).plan)

    def invite(
        self, role: Role, count: int = 1, study: str | None = None, groups: Mapping[str, object] | None = None
    ) -> list[str]:
        """Invitations without labels. `groups` has the category of all of them in each public group."""
        from veilband.authority.roster import open_roster

        with open_roster(self.authority) as roster:
            return roster.invite(roster.registry.named(study), role, [None] * count, groups)

    def close(self, study: str | None = None) -> None:
        """End a study, so that its last reports enter the estimates."""
        from veilband.authority.roster import open_roster

        with open_roster(self.authority) as roster:
            roster.registry.close(roster.registry.named(study))

    @contextmanager
    def running(self, clock: Clock = time.time) -> Iterator[None]:
        """Both services, ready for requests, logging only what goes wrong."""
        with running((self.authority, self.collector), clock=clock, level=logging.WARNING):
            yield


def free_url(besides: str | None = None) -> str:
    for _ in range(100):
        port = secrets.choice(_SPARE_PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if (url := f"http://127.0.0.1:{port}") != besides:
                return url
    raise VeilbandError("No port could be opened on 127.0.0.1. Check that programs here may listen on it.")


def start(
    folder: Folder, *, clock: Clock = time.time, level: int = logging.INFO, log: Path | None = None
) -> Workers:
    """Start one service's processes. The clock must pickle."""
    return Workers(folder, partial(_work, clock=clock, level=level), log)


@contextmanager
def running(
    folders: Sequence[Folder], *, clock: Clock = time.time, level: int = logging.INFO
) -> Iterator[list[Workers]]:
    with ExitStack() as stack:
        services = []
        # They stop in reverse, so the collector finishes its uploads while the authority still gives keys.
        for folder in folders:
            services.append(start(folder, clock=clock, level=level))
            stack.callback(services[-1].stop)
        for service in services:
            service.await_ready()
        yield services


def serve(folders: Sequence[Folder], on_ready: Callable[[], None]) -> None:
    """Run services until SIGINT or SIGTERM. If a worker dies, stop the rest and fail, for a restart."""
    if len(folders) == 1 and folders[0].settings.workers == 1:
        with listen(folders[0]) as listener:
            _work(folders[0], listener, on_ready, clock=time.time, level=logging.INFO)
        return
    # Each folder brings its own service's variables. The other's secrets must not reach a worker.
    for name in {METRICS_FOLDER, *(name for name in os.environ if name.startswith("VEILBAND_"))}:
        os.environ.pop(name, None)
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, frame: signals.append(received))
    with running(folders) as services:
        on_ready()
        while not signals:
            ended = [service.party for service in services if service.ended()]
            time.sleep(_WATCH_SECONDS)
            if ended and not signals:
                raise VeilbandError(f"A process of the {ended[0]} ended. See the log above, and start again.")


def _work(
    folder: Folder, listener: socket.socket, on_ready: Callable[[], None], *, clock: Clock, level: int
) -> None:
    with needs_extra("server"):
        from veilband.service.logs import start_logging
        from veilband.service.server import run_worker

        start_logging(folder.party, level)
        if folder.party == "authority":
            from veilband.authority.service import Authority

            run_worker(folder, partial(Authority, folder, clock), listener, on_ready)
        else:
            from veilband.collector.service import Collector

            run_worker(folder, partial(Collector, folder, clock), listener, on_ready)
