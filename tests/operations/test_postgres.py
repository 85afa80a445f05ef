"""PostgreSQL as operators set it up, on a server of these tests' own."""

import os
import secrets
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest
import trustme

from tests.deployment import deployed
from tests.helpers import make_study, run
from tests.operations.cluster import Cluster, own_cluster
from tests.services.wire import eventually, fetch, join, together, upload
from veilband.deployment import Deployment, free_url
from veilband.errors import VeilbandError
from veilband.protocol import problems
from veilband.service.database import Database
from veilband.service.settings import PARTIES
from veilband.stats.planner import plan_for


@pytest.fixture(scope="module")
def cluster():
    with own_cluster() as running:
        yield running


@pytest.fixture
def name(cluster):
    """Of a new database."""
    cluster.create(name := f"d{secrets.token_hex(4)}")
    return name


def create(path, url):
    return Deployment.create(path, plan_for(make_study()), authority_database=url)


def elsewhere(cluster, name):
    """A URL with another machine's name. Its address leads to this server, so the name is never looked up."""
    return f"postgresql://postgres@db.example:{cluster.port}/{name}?hostaddr=127.0.0.1"


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://postgres@127.0.0.1:{dead},127.0.0.1:{port}/{name}",
        "postgres://postgres@{socket}:{port}/{name}",
        "postgresql:///{name}?host={socket}&port={port}&user=postgres",
        "postgresql+psycopg2://postgres:a/b%c?@localhost:{port}/{name}",
    ],
)
def test_urls_with_several_hosts_a_socket_or_a_raw_password(tmp_path, cluster, name, form):
    dead, socket = free_url().rpartition(":")[2], quote(cluster.folder, safe="")
    create(tmp_path, form.format(dead=dead, socket=socket, port=cluster.port, name=name))
    assert cluster.sql("SELECT count(*) FROM studies", name) == "1"


def test_a_url_that_libpq_refuses_is_not_repeated(tmp_path):
    with pytest.raises(VeilbandError, match="cannot read") as raised:
        create(tmp_path, "postgresql://127.0.0.1:1/x?pasword=hunter2")
    assert "hunter2" not in str(raised.value)


def test_beyond_loopback_there_is_no_plaintext_unless_it_is_asked_for(tmp_path, cluster, name):
    cluster.configure(ssl="off")
    with pytest.raises(VeilbandError, match="SSL was required"):
        create(tmp_path, elsewhere(cluster, name))
    create(tmp_path, elsewhere(cluster, name) + "&sslmode=disable")


def test_tls_works_when_the_home_folder_cannot_be_read(tmp_path, cluster, name):
    ca, pem = trustme.CA(), Path(cluster.folder, "server.pem")
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    ca.issue_cert("db.example").private_key_and_cert_chain_pem.write_to_path(pem)
    pem.chmod(0o600)
    shutil.chown(pem, pem.parent.owner())
    cluster.configure(ssl_cert_file=str(pem), ssl_key_file=str(pem), ssl="on")
    create(tmp_path, cluster.url(name))
    # Not even root can look into a link to itself.
    (home := tmp_path / "home").symlink_to(home)
    for more in ("", f"&sslmode=verify-full&sslrootcert={tmp_path / 'ca.pem'}"):
        variables = {"HOME": str(home), "VEILBAND_AUTHORITY_DATABASE_URL": elsewhere(cluster, name) + more}
        run("authority", "invite", tmp_path, "--role", "device", env=os.environ | variables)


def test_a_database_without_an_encoding(tmp_path, cluster):
    urls = {
        f"{party}_database": cluster.create(f"ascii_{party}", "ENCODING 'SQL_ASCII' TEMPLATE template0")
        for party in ("authority", "collector")
    }
    with deployed(tmp_path, **urls) as services, services.roster() as roster:
        list(roster.invite(roster.registry.named(None), "device", ["東京"]))
        assert services.sql("authority", "SELECT label FROM participants") == [("東京",)]
        assert join(services.invite()[0]).report() == ["stored"]


@pytest.mark.parametrize(
    ("chosen", "used"), [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")]
)
def test_the_durability_of_commits_is_raised_but_never_lowered(tmp_path, cluster, name, chosen, used):
    cluster.sql(f"ALTER DATABASE {name} SET synchronous_commit = {chosen}")
    with (
        Database(create(tmp_path, cluster.url(name)).authority) as database,
        database.writing() as connection,
    ):
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == used


@contextmanager
def lost_standby(cluster):
    cluster.configure(synchronous_standby_names="absent")
    try:
        yield
    finally:
        cluster.configure(synchronous_standby_names="")


@pytest.mark.parametrize("outage", [lost_standby, Cluster.frozen])
def test_a_database_that_hangs_shows_and_holds_up_neither_callers_nor_a_stop(tmp_path, cluster, outage):
    urls = {f"{party}_database": cluster.create(f"{outage.__name__}_{party}") for party in PARTIES}
    with deployed(tmp_path, **urls) as services:

        def readiness():
            return together(
                lambda url: fetch(url, "/readyz")[0], [services.authority_url, services.collector_url]
            )

        device = join(services.invite()[0])
        envelope = device.envelope()
        assert readiness() == [200, 200]
        with outage(cluster):
            eventually(lambda: readiness() == [503, 503])
            ticket, receipt = together(
                lambda call: call(), [device.ticket, lambda: upload(services.collector_url, envelope)]
            )
            assert ticket == problems.STORAGE_DOWN
            assert receipt in (problems.STORAGE_DOWN, problems.AUTHORITY_DOWN)
            assert all("does not answer" in services.log(party) for party in PARTIES)
            (worker,) = services.workers["collector"].processes
            services.stop("collector")
            assert worker.exitcode == 1 and "stopped without its database" in services.log("collector")
        services.start("collector")
        eventually(lambda: readiness() == [200, 200])
        assert upload(services.collector_url, envelope) == ["stored"]
