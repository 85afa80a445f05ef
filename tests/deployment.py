"""A real authority and collector for tests, each in its own process, on SQLite or PostgreSQL."""

import os
import secrets
import sys
from contextlib import ExitStack, contextmanager
from types import ModuleType

import psutil
import sqlalchemy as sa

from tests.clock import Clock
from tests.helpers import make_study, unavailable
from veilband import deployment as product
from veilband.authority.roster import Roster
from veilband.deployment import Deployment
from veilband.service.database import Database
from veilband.service.settings import PARTIES
from veilband.stats.planner import plan_for

DATABASES = ("sqlite", "postgres")


@contextmanager
def fresh_postgres():
    """The URL of a new, empty database, which is dropped afterwards."""
    if not (server := os.environ.get("VEILBAND_TEST_POSTGRES")):
        unavailable("set VEILBAND_TEST_POSTGRES to the URL of a PostgreSQL server")
    import psycopg

    name = f"veilband_{secrets.token_hex(8)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    try:
        yield sa.make_url(server).set(database=name).render_as_string(hide_password=False)
    finally:
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def start(folder, **options):
    """A service's workers, spared from importing this program's main module again."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        return product.start(folder, **options)
    finally:
        sys.modules["__main__"] = main


def workers_of(process):
    """A process's children, without the helper that `multiprocessing` adds."""
    children = psutil.Process(process.pid).children()
    return [child for child in children if "resource_tracker" not in " ".join(child.cmdline())]


class RosterByName(Roster):
    """Reissues and revokes one participant, by its label, its ID or its invitation."""

    def reissue(self, who):
        return next(self.reissue_all([self.find(who)])).invitation

    def revoke(self, who):
        self.revoke_all([self.find(who)])


class Services:
    """`folders` may be changed before a `start`. Each service's log is kept across its restarts."""

    def __init__(self, path, deployment):
        self.path = path
        self.folders = {"authority": deployment.authority, "collector": deployment.collector}
        self.authority_url = deployment.authority.settings.url
        self.collector_url = deployment.collector.settings.url
        self.clock = Clock(path / "clock")
        self.workers = {}
        self._deployment = deployment

    def start(self, *parties):
        for party in parties or PARTIES:
            self.workers[party] = start(self.folders[party], clock=self.clock, log=self.path / f"{party}.log")
        for party in parties or PARTIES:
            self.workers[party].await_ready()

    def stop(self, *parties):
        for party in parties or reversed(list(self.workers)):
            self.workers.pop(party).stop()

    def kill(self, *parties):
        for party in parties or self.workers:
            for process in self.workers[party].processes:
                process.kill()
        self.stop(*parties)

    def log(self, party):
        return (self.path / f"{party}.log").read_text()

    @contextmanager
    def roster(self):
        """A context manager with `invite`, `reissue`, `revoke`, `progress` and `registry`."""
        with Database(self.folders["authority"]) as database:
            yield RosterByName(self.folders["authority"], database)

    def add_study(self, study):
        plan = plan_for(study)
        with self.roster() as roster:
            roster.registry.add_study(plan, self.collector_url)
        return plan

    def invite(self, role="device", count=1, study=None, groups=None):
        return self._deployment.invite(role, count, study, groups)

    def close(self, study=None):
        self._deployment.close(study)

    def sql(self, party, statement, **parameters):
        with Database(self.folders[party]) as database, database.writing() as connection:
            result = connection.execute(sa.text(statement), parameters)
            return result.all() if result.returns_rows else None


@contextmanager
def deployed(path, study=None, database="sqlite", *, started=True, **options):
    """Services in a new folder. The options are those of `Deployment.create`."""
    with ExitStack() as stack:
        if database == "postgres":
            options |= {f"{party}_database": stack.enter_context(fresh_postgres()) for party in PARTIES}
        services = Services(path, Deployment.create(path, plan_for(study or make_study()), **options))
        stack.callback(services.kill)
        if started:
            services.start()
        yield services
