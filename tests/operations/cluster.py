"""A PostgreSQL server of a test's own, which it may crash."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.helpers import unavailable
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

    def create(self, database):
        subprocess.run(
            [program("psql"), "-qXc", f"CREATE DATABASE {database}", self.url("postgres")], check=True
        )
        return self.url(database)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", "start", "--wait", "--log", "log", "--options", options)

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
