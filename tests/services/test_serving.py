"""`init` and `serve`: folders, secrets, TLS and the life of the processes."""

import asyncio
import http.client
import signal
import socket
import ssl
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import pytest
import trustme
import uvicorn
from starlette.responses import Response

from tests.deployment import deployed, fresh_postgres, workers_of
from tests.helpers import VEILBAND, make_study, run
from tests.services.wire import eventually, fetch, join
from veilband.authority.roster import open_roster
from veilband.authority.service import Authority
from veilband.deployment import Deployment, free_url
from veilband.errors import VeilbandError
from veilband.protocol import messages
from veilband.service import connections, web
from veilband.service.network import Peers, client_context, listening_address
from veilband.service.settings import Folder
from veilband.stats.planner import plan_for

STUDY = 'name = "walk"\nepsilon = 1.0\nexpected_users = 50\n[[attributes]]\nname = "steps"\nedges = [5000]\n'


@pytest.fixture
def init(tmp_path, command):
    (tmp_path / "study.toml").write_text(STUDY)
    return lambda *words: command("init", tmp_path / "d", "--study", tmp_path / "study.toml", *words)


@pytest.fixture
def idle(tmp_path):
    return Deployment.create(tmp_path, plan_for(make_study()))


def healthy(url):
    with suppress(OSError):
        return fetch(url, "/healthz")[0] == 200


@contextmanager
def serving(path, *urls):
    with subprocess.Popen([*VEILBAND, "serve", path], stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: all(map(healthy, urls)))
            yield process
        finally:
            process.kill()


def test_init_gives_each_folder_only_its_own_secrets(tmp_path, init):
    assert "steps" in init().stderr, "the sizing is shown"
    files = {str(file.relative_to(tmp_path / "d")): file for file in (tmp_path / "d").glob("*/*")}
    assert sorted(files) == [
        "authority/authority.db",
        "authority/authority.toml",
        "authority/slot-key",
        "collector/collector.db",
        "collector/collector.toml",
        "collector/credential",
    ]
    assert {file.stat().st_mode & 0o777 for file in files.values()} == {0o600}
    before = {name: file.read_bytes() for name, file in files.items()}
    for name in ("authority/slot-key", "collector/credential"):
        assert [other for other, content in before.items() if before[name].strip() in content] == [name]
    with pytest.raises(VeilbandError, match="exists already"):
        init()
    assert {name: file.read_bytes() for name, file in files.items()} == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--authority-url", "http://join.example"], "unencrypted"),
        (["--collector-url", "http://127.0.0.1:8470/"], "different URLs"),
        (["--key-lifetime", "0"], "lifetime"),
        (["--key-lifetime", "nan"], "lifetime"),
        (["--collector-database", "mysql://me:hunter2@127.0.0.1/x"], "A database's URL is"),
    ],
)
def test_a_bad_init_leaves_nothing_behind(tmp_path, init, words, cause):
    with pytest.raises(VeilbandError, match=cause) as raised:
        init(*words)
    assert "hunter2" not in str(raised.value)
    assert not list(tmp_path.glob("d/*"))


def test_a_study_that_no_device_would_join_is_refused(tmp_path, init, command):
    file = tmp_path / "study.toml"
    rounds = '[rounds]\nevery = "day"\nstart = 2027-03-01\nend = 2027-03-31\nper_device = {}\n'
    file.write_text(STUDY + rounds.format(9))
    with pytest.raises(VeilbandError, match="ε = 9 in all"):
        init()
    assert not (tmp_path / "d").exists()
    file.write_text(STUDY + rounds.format(8))
    init()
    file.write_text(STUDY.replace("walk", "run") + rounds.format(9))
    with pytest.raises(VeilbandError, match="ε = 9 in all"):
        command("authority", "add-study", tmp_path / "d", file)


def test_a_database_serves_one_service_of_one_deployment(tmp_path):
    plan = plan_for(make_study())
    with fresh_postgres() as url:
        Deployment.create(tmp_path / "first", plan, authority_database=url)
        with pytest.raises(VeilbandError, match="another deployment"):
            Deployment.create(tmp_path / "second", plan, authority_database=url)
        with pytest.raises(VeilbandError, match="other service's database"):
            Deployment.create(tmp_path / "second", plan, collector_database=url)


def test_secrets_are_private_files_or_variables(tmp_path, idle):
    def studies(**variables):
        with open_roster(Folder.open(tmp_path, "authority", variables)) as roster:
            return len(roster.registry.studies())

    file, key = tmp_path / "authority/slot-key", idle.authority.secret("slot-key")
    file.chmod(0o640)
    with pytest.raises(VeilbandError, match="chmod 600"):
        studies()
    file.unlink()
    with pytest.raises(VeilbandError, match="set VEILBAND_AUTHORITY_SLOT_KEY"):
        studies()
    with pytest.raises(VeilbandError, match="could count twice"):
        studies(VEILBAND_AUTHORITY_SLOT_KEY="another")
    assert studies(VEILBAND_AUTHORITY_SLOT_KEY=key) == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "version = 2", "Upgrade"),
        ("# workers", "wokers", "wokers"),
        ('url = "', "url = ", "line 2"),
    ],
)
def test_bad_settings(tmp_path, idle, old, new, cause):
    file = idle.authority.settings_file
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(VeilbandError, match=cause):
        Folder.open(tmp_path, "authority")


def test_beyond_loopback_there_is_a_certificate_or_a_proxy(idle):
    public = idle.authority.changed(url="https://join.example")
    for folder in (public, idle.authority.changed(listen="0.0.0.0:8470")):
        with pytest.raises(VeilbandError, match="needs TLS"):
            listening_address(folder)
    assert listening_address(public.changed(certificate="c.pem")) == ("0.0.0.0", 443)
    assert listening_address(public.changed(proxies=("127.0.0.1",))) == ("127.0.0.1", 8470)
    assert listening_address(public.changed(proxies=("10.0.0.5",), listen="[::]:81")) == ("::", 81)


def test_only_the_proxy_may_call_and_only_monitors_see_metrics(idle):
    peers = Peers(idle.authority.changed(proxies=("10.0.0.0/30",), monitors=("10.9.9.9",)))

    def allowed(address, *headers):
        scope = {"client": (address, 1), "headers": headers}
        return peers.may_call(scope), peers.may_monitor(scope)

    assert allowed("10.0.0.2") == (True, False)
    assert allowed("10.9.9.9") == (False, True)
    assert allowed("10.0.0.4", (b"x-forwarded-for", b"10.0.0.2")) == (False, False)
    assert allowed("127.0.0.1", (b"x-forwarded-for", b"10.1.1.1")) == (True, False)


def test_tls_with_a_private_ca(tmp_path):
    ca, context = trustme.CA(), ssl.create_default_context()
    ca.configure_trust(context)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    (tmp_path / "server.pem").chmod(0o600)
    urls = {f"{party}_url": free_url().replace("http", "https") for party in ("authority", "collector")}
    with deployed(tmp_path, started=False, **urls) as services:
        services.folders = {
            party: own.changed(certificate="../server.pem") for party, own in services.folders.items()
        }
        services.start()
        assert fetch(services.collector_url, "/readyz", context=context)[0] == 503
        assert "certificate verify failed" in services.log("collector")
        services.stop("collector")
        services.folders["collector"] = services.folders["collector"].changed(ca_file="../ca.pem")
        services.start("collector")
        assert fetch(services.collector_url, "/readyz", context=context)[0] == 200
        with pytest.raises((OSError, http.client.HTTPException)):
            fetch(services.authority_url, "/healthz")


def test_a_private_ca_is_spared_the_strict_check_of_newer_pythons(idle, monkeypatch):
    strict = ssl.create_default_context()
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda cafile: strict)
    assert client_context(idle.collector).verify_flags & ssl.VERIFY_X509_STRICT
    assert not client_context(idle.collector.changed(ca_file="ca.pem")).verify_flags & ssl.VERIFY_X509_STRICT


def test_sigterm_lets_a_request_finish_and_ends_both_services(tmp_path, idle):
    urls = (idle.authority.settings.url, idle.collector.settings.url)
    with serving(tmp_path, *urls) as process:
        children = workers_of(process)
        databases = [
            {Path(file.path).stem for file in child.open_files() if ".db" in file.path} for child in children
        ]
        assert sorted(databases, key=min) == [{"authority"}, {"collector"}]
        assert "port is in use" in run("serve", tmp_path / "collector", status=1).stderr
        body = msgspec.json.encode(messages.Upload([join(idle.invite("device")[0]).envelope()]))
        with socket.create_connection(("127.0.0.1", urlsplit(urls[1]).port), timeout=60) as connection:
            head = (
                b"POST /v1/reports HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
            )
            connection.sendall(head % len(body))
            assert b"100 Continue" in connection.recv(100)
            process.terminate()
            eventually(lambda: not healthy(urls[1]))
            connection.sendall(body)
            assert b'"stored"' in connection.makefile("rb").read()
        assert process.wait(60) == 0
        assert not any(child.is_running() for child in children)


def test_the_services_end_with_a_parent_that_is_killed(tmp_path, idle):
    urls = (idle.authority.settings.url, idle.collector.settings.url)
    with serving(tmp_path, *urls) as process:
        process.send_signal(signal.SIGKILL)
        assert process.stderr.read().count('"stopped"') == 2
        assert not any(map(healthy, urls))


def test_a_missing_database_is_not_made_anew(tmp_path, idle):
    (tmp_path / "collector/collector.db").unlink()
    assert "Restore it from a backup" in run("serve", tmp_path, status=1).stderr


def test_a_body_that_never_arrives_is_given_up(idle, monkeypatch):
    monkeypatch.setattr(web, "BODY_SECONDS", 0)
    sent = []

    async def send(message):
        sent.append(message)

    async def scene():
        service = Authority(idle.authority, lambda: 0)
        application = web.Application(service, idle.authority)
        scope = {"type": "http", "path": messages.TICKETS, "method": "POST", "headers": []}
        request = asyncio.create_task(application(scope, asyncio.Event().wait, send))
        while not request.done():
            await application.keep_time()
            await asyncio.sleep(0)
        await service.close()

    asyncio.run(scene())
    assert sent[0]["status"] == 408


def test_a_connection_without_a_whole_request_is_dropped(monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.05)

    async def scene(listener):
        server = uvicorn.Server(
            uvicorn.Config(Response(), http=connections.Connection, lifespan="off", log_config=None)
        )
        serving = asyncio.create_task(server.serve([listener]))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(b"GET / HTTP/1.1\r\n")
        with closing(writer), suppress(ConnectionResetError):
            assert await asyncio.wait_for(reader.read(), 30) == b""
        server.should_exit = True
        await serving

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(scene(listener))
