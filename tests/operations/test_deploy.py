"""The examples in deploy/, with only their paths and ports changed."""

import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest
import trustme

import veilband as vb
from tests.deployment import deployed
from tests.helpers import ROOT
from tests.operations.cluster import program
from tests.services.test_browsers import ORIGIN, PREFLIGHT
from tests.services.wire import eventually, fetch
from veilband.deployment import free_url

EXAMPLES = ROOT / "deploy"

# As in Debian's own file, the logs are on unless a site turns them off. This one's error log is even fuller.
MAIN = """
daemon off;
master_process off;
pid nginx.pid;
error_log error.log info;
events {}
http {
    access_log access.log;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    include site.conf;
}
"""


def listens(place):
    host, port = place.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


@contextmanager
def nginx(folder, outer, inner):
    site = (EXAMPLES / "nginx.conf").read_text()
    for old, new in {"listen 443": f"listen {outer}", "127.0.0.1:8471": inner, "/etc/veilband": ".."}.items():
        assert old in site
        site = site.replace(old, new)
    folder.mkdir()
    (folder / "site.conf").write_text(site)
    (folder / "nginx.conf").write_text(MAIN)
    with subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as process:
        try:
            eventually(lambda: listens(outer))
            yield
        finally:
            process.terminate()


def test_both_services_behind_nginx_with_a_private_ca(tmp_path):
    ca, ca_file = trustme.CA(), tmp_path / "ca.pem"
    ca.cert_pem.write_to_path(ca_file)
    certificate = ca.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "certificate.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "private-key.pem")
    urls = {f"{party}_url": free_url().replace("http", "https") for party in ("authority", "collector")}
    with ExitStack() as stack:
        services = stack.enter_context(deployed(tmp_path, started=False, **urls))
        for party, folder in services.folders.items():
            inner = free_url().removeprefix("http://")
            services.folders[party] = folder.changed(
                listen=inner, proxies=("127.0.0.1",), ca_file=str(ca_file)
            )
            stack.enter_context(
                nginx(tmp_path / f"nginx-{party}", folder.settings.url[len("https://") :], inner)
            )
        services.start()

        (invitation,) = services.invite()
        with pytest.raises(vb.VeilbandError, match="is not trusted"):
            vb.Device.join(invitation, weight=1, home=tmp_path / "device")
        device = vb.Device.join(invitation, weight=1, home=tmp_path / "device", ca_file=ca_file)
        assert device.report({"a0": 1, "a1": 0}) == vb.Outcome.SENT
        analyst = vb.Analyst.join(services.invite("analyst")[0], home=tmp_path / "analyst", ca_file=ca_file)
        assert analyst.query().reports == 1

        get = partial(fetch, context=ssl.create_default_context(cafile=ca_file))

        def status(path, body=None):
            return get(services.collector_url, path, body)[0]

        for body, headers, method in ((None, PREFLIGHT, "OPTIONS"), (b"{}", ORIGIN, "POST")):
            reply = get(services.collector_url, "/v1/reports", body, headers, method)
            assert reply[1]["Access-Control-Allow-Origin"] == "*"
        (tmp_path / "authority/page").mkdir()
        (tmp_path / "authority/page/index.html.br").write_text("compressed")
        _, headers, body = get(services.authority_url, "/join/", None, asked := {"Accept-Encoding": "br"})
        assert body == b"compressed" and services.collector_url in headers["Content-Security-Policy"]
        assert (
            get(services.authority_url, "/join/", None, asked | {"If-None-Match": headers["ETag"]})[0] == 304
        )
        assert get(services.authority_url, "/join")[1]["Location"].endswith("/join/")

        assert status("/healthz") == 200
        assert status("/v1/reports", bytes(2**20)) == 400
        assert {status(path) for path in ("/metrics", "/v1/../metrics", "/v1/%2e%2e/metrics")} == {404}
        services.kill("collector")
        assert status("/v1/reports", b"{}") == 502

    logs = list(tmp_path.glob("nginx-*/*.log"))
    assert len(logs) == 4
    assert not [line for log in logs for line in log.read_text().splitlines() if "127.0.0.1" in line]


def test_the_systemd_units_are_valid(tmp_path):
    for unit in EXAMPLES.glob("veilband*"):
        text = unit.read_text().replace("/opt/veilband/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name).write_text(text)
    names = ["@authority.service", "@collector.service", "-prune.service", "-prune.timer"]

    def verify():
        command = [program("systemd-analyze"), "verify", *(tmp_path / f"veilband{name}" for name in names)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.returncode, [line for line in done.stderr.splitlines() if "veilband" in line]

    assert verify() == (0, [])
    with (tmp_path / "veilband@.service").open("a") as unit:
        unit.write("Mistyped=yes\n")
    assert verify()[1]
