"""The HTTP client, against small servers on loopback that misbehave."""

import socket
import ssl
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest
import trustme

from veilband import VeilbandError
from veilband.protocol import problems
from veilband.protocol.client import Client, read_ca
from veilband.protocol.exchanges import PATIENCE, Draw, Pause, Reply, Unreachable, post, retrying, upload
from veilband.protocol.messages import Ticket

OK = b"HTTP/1.0 200 OK\r\n\r\n7"


@pytest.fixture
def serve():
    """Start a server that sends the given parts, a twentieth of a second apart."""

    def start(*parts, ca=None):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                seen.append(self.rfile.read(int(self.headers["Content-Length"])))
                with suppress(OSError):
                    for part in parts:
                        self.wfile.write(part)
                        time.sleep(0.05 * (len(parts) > 1))

            do_GET = do_POST

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if ca:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            ca.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        return f"http{'s' if ca else ''}://127.0.0.1:{server.server_port}", seen

    with ExitStack() as stack:
        yield start


def ask(url, **options):
    return Client(**options).run(post(url, "/", 1, int))


def test_plain_http_is_refused_beyond_loopback_before_anything_is_sent(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("looked up"))
    with pytest.raises(VeilbandError, match="unencrypted"):
        ask("http://authority.invalid")


def test_loopback_never_goes_through_a_proxy(serve, monkeypatch):
    ca = trustme.CA()
    (proxy, proxied), (plain, _), (secure, _) = serve(OK), serve(OK), serve(OK, ca=ca)
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, proxy)
    monkeypatch.setenv("no_proxy", "")
    assert (ask(plain), ask(secure, ca=ca.cert_pem.bytes().decode()), proxied) == (7, 7, [])


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(serve, status):
    elsewhere, seen = serve(OK)
    url, _ = serve(f"HTTP/1.0 {status} Moved\r\nLocation: {elsewhere}\r\n\r\n".encode())
    with pytest.raises(Unreachable, match=f"HTTP {status}"):
        ask(url)
    assert seen == []


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (OK + b" " * 2**17, "too long"),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\n7", "cut short"),
        (b"HTTP/1.0 200 OK\r\n\r\n<html>Sign in to this network</html>", "not Veilband's"),
        (b"HTTP/1.0 400 Bad\r\n\r\n" + b'{"a":' * 10_000, "not Veilband's"),
        (b"hello\r\n", "cannot be reached"),
        (b"", "cannot be reached"),
    ],
    ids=range(6),
)
def test_a_broken_reply_is_an_outage(serve, reply, message):
    with pytest.raises(Unreachable, match=message):
        ask(serve(reply)[0])


def test_a_reply_that_trickles_in_times_out_and_is_not_retried(serve):
    url, seen = serve(*[OK] + [b" "] * 40)
    with pytest.raises(Unreachable, match="in time"):
        Client(timeout=0.3).run(retrying(lambda: post(url, "/", 1, int)))
    assert len(seen) <= 1


def test_a_private_ca_is_trusted_only_when_given(serve, tmp_path, monkeypatch):
    ca, file = trustme.CA(), tmp_path / "ca.pem"
    url, _ = serve(OK, ca=ca)
    with pytest.raises(Unreachable, match="--ca-file"):
        ask(url)
    for content in (None, "", "not a certificate"):
        if content is not None:
            file.write_text(content)
        with pytest.raises(VeilbandError, match="PEM file"):
            read_ca(file)
    ca.cert_pem.write_to_path(file)
    assert ask(url, ca=read_ca(file)) == 7
    monkeypatch.setenv("VEILBAND_CA_FILE", str(file))
    assert ask(url) == 7


def pauses(reply):
    exchange, found = retrying(lambda: post("", "/", 1, int)), []
    step = next(exchange)
    with pytest.raises(VeilbandError):
        while True:
            found += [step.seconds] if isinstance(step, Pause) else []
            step = exchange.send(reply)
    return found


def refusal(problem, retry_after=""):
    return Reply(problem.status, msgspec.json.encode(problem), retry_after)


def test_back_off_grows_is_jittered_and_honours_retry_after():
    first, second = pauses(Reply(502, b"")), pauses(Reply(502, b""))
    assert len(first) == 3 and first == sorted(first) and first != second
    for reply in (
        refusal(problems.TOO_MANY_TICKETS, "2"),
        refusal(problems.STORAGE_DOWN),
        Reply(503, b"", "2"),
    ):
        waits = pauses(reply)
        assert min(waits) >= 2 and sum(waits) <= PATIENCE + 1e-9


@pytest.mark.parametrize(
    "reply", [refusal(problems.BUSY, "60"), refusal(problems.UNKNOWN_CREDENTIAL), Reply(404, b"")]
)
def test_a_long_wait_or_a_final_answer_ends_the_attempts(reply):
    assert pauses(reply) == []


@pytest.mark.parametrize("outcomes", [[], [{"state": "refused"}]])
def test_only_a_receipt_for_the_envelope_acknowledges_it(outcomes):
    ticket, receipt = Ticket(bytes(16), bytes(32), 0), {"outcomes": outcomes}
    exchange = upload("authority", "credential", "collector", Draw(0, b"report", None, None))
    step = next(exchange)
    with pytest.raises(VeilbandError):
        while True:
            reply = ticket if getattr(step, "url", None) == "authority" else receipt
            step = exchange.send(Reply(200, msgspec.json.encode(reply)))
