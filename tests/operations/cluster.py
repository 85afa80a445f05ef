"""A PostgreSQL server of a test's own, which it may crash."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.helpers import unavailable
from tests.services.wire import eventually
from veilband.deployment import free_url


def program(name):
    """Debian keeps PostgreSQL's server programs, and nginx, off an ordinary user's PATH."""
    folders = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), "/usr/sbin"]
    found = shutil.which(name) or shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return found or unavailable(f"{name} is not installed")


@dataclass
class Cluster:
    folder: str
    port: str

    def url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def create(self, database, options=""):
        self.sql(f"CREATE DATABASE {database} {options}")
        return self.url(database)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", "start", "--wait", "--log", "log", "--options", options)

    def sql(self, statement, database="postgres"):
        command = [program("psql"), "-qXtAc", statement, self.url(database)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def configure(self, **settings):
        for name, value in settings.items():
            self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")
        eventually(lambda: all(self.sql(f"SHOW {name}") == value for name, value in settings.items()))

    @contextmanager
    def frozen(self):
        """Its processes stand still, while the system keeps their connections open."""
        first = psutil.Process(int(Path(self.folder, "data", "postmaster.pid").read_text().split()[0]))
        first.suspend()
        processes = [first, *first.children()]
        try:
            for process in processes:
                process.suspend()
            yield
        finally:
            for process in processes:
                process.resume()

    def crash(self):
        """No checkpoint is made, so the next start recovers from the write-ahead log."""
        self.run("pg_ctl", "stop", "--mode", "immediate")

    def run(self, name, *arguments):
        subprocess.run(
            [program(name), "--pgdata", "data", *arguments],
            cwd=self.folder,
            user="postgres" if os.geteuid() == 0 else None,
            stdout=subprocess.DEVNULL,
            check=True,
        )


@contextmanager
def own_cluster():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        cluster = Cluster(folder, free_url().rpartition(":")[2])
        program("initdb")
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
        cluster.run("initdb", "--auth=trust", "--username=postgres", "--no-sync", "--no-locale", "-E", "UTF8")
        cluster.start()
        try:
            yield cluster
        finally:
            if Path(folder, "data", "postmaster.pid").exists():
                cluster.crash()
