"""The HTTP client, against small servers on loopback that misbehave."""

import select
import socket
import ssl
import threading
import time
from base64 import b64encode
from contextlib import ExitStack, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from veilband import VeilbandError
from veilband.deployment import free_url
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
            ca.issue_cert("127.0.0.1", "study.invalid").configure_cert(context)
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


def test_a_service_that_cannot_read_a_request_is_said_to_be_older(serve):
    url, _ = serve(b"HTTP/1.0 400 Bad\r\n\r\n" + msgspec.json.encode(problems.MALFORMED))
    with pytest.raises(problems.Refused, match="may run an older Veilband"):
        ask(url)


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


@pytest.fixture
def addresses(monkeypatch):
    """Make every name stand for some ports on loopback, once `answering` is set."""
    answering = threading.Event()

    def stand_for(*ports, at_once=True):
        found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port)) for port in ports]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: answering.wait() and found)
        if at_once:
            answering.set()
        return answering

    yield stand_for
    answering.set()


def port(url):
    return int(url.rpartition(":")[2])


def test_a_dead_address_does_not_keep_the_next_from_being_tried(serve, addresses):
    url, _ = serve(OK)
    # A listener whose queue is full answers nothing more.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as dead,
        socket.create_connection(dead.getsockname()),
    ):
        addresses(dead.getsockname()[1], port(free_url()), port(url))
        assert ask("http://localhost") == 7


def test_a_request_that_timed_out_is_not_sent_later(serve, addresses):
    url, seen = serve(OK)
    answering, before = addresses(port(url), at_once=False), set(threading.enumerate())
    with pytest.raises(Unreachable, match="in time"):
        ask("http://localhost", timeout=0.05)
    left_behind = set(threading.enumerate()) - before
    answering.set()
    for thread in left_behind:
        thread.join()
    assert seen == []


@pytest.fixture
def proxy(monkeypatch):
    """A proxy that keeps the first bytes of its one caller, and carries it on to a port."""

    def start(scheme, onward):
        heard = []

        def carry():
            with suppress(OSError), listener.accept()[0] as caller, socket.socket() as service:
                heard.append(caller.recv(4096))
                service.connect(("127.0.0.1", onward))
                caller.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                other = {caller: service, service: caller}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(4096):
                    other[ready].sendall(data)

        threading.Thread(target=carry, daemon=True).start()
        monkeypatch.setenv("https_proxy", f"{scheme}://me:pass%21@127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        return heard

    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield start


def test_an_http_proxy_carries_the_connection_and_an_https_one_never_gets_its_password_in_the_clear(
    serve, proxy
):
    ca = trustme.CA()
    onward, trust = port(serve(OK, ca=ca)[0]), ca.cert_pem.bytes().decode()
    heard = proxy("http", onward)
    assert ask("https://study.invalid", ca=trust) == 7
    assert heard[0].startswith(b"CONNECT study.invalid:443 ") and b64encode(b"me:pass!") in heard[0]
    heard = proxy("https", onward)
    with pytest.raises(Unreachable, match="only an http:// proxy") as refusal:
        ask("https://study.invalid", ca=trust)
    assert heard == [] and "pass%21" not in str(refusal.value)


def test_a_plain_private_ca_is_trusted_under_the_strict_default_of_newer_pythons(serve, monkeypatch):
    def strict(create=ssl.create_default_context):
        context = create()
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    made = trustme.CA()
    key = load_pem_private_key(made.private_key_pem.bytes(), None)
    full = x509.load_pem_x509_certificate(made.cert_pem.bytes())
    kept = [each for each in full.extensions if not isinstance(each.value, x509.KeyUsage)]
    dates = (full.not_valid_before_utc, full.not_valid_after_utc)
    plain = x509.CertificateBuilder(full.issuer, full.subject, key.public_key(), 1, *dates, kept).sign(
        key, SHA256()
    )
    url, _ = serve(OK, ca=made)
    assert ask(url, ca=plain.public_bytes(Encoding.PEM).decode()) == 7
    with pytest.raises(Unreachable, match="does not cure"):
        ask(url, ca=trustme.CA().cert_pem.bytes().decode())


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


def test_retry_after_may_be_a_date():
    assert pauses(Reply(503, b"", formatdate(time.time() + 3600, usegmt=True))) == []
    for passed in (formatdate(0, usegmt=True), "Sun Nov  6 08:49:37 1994", "soon", "1 Jan 99999999999 00:00"):
        assert len(pauses(Reply(503, b"", passed))) == 3


@pytest.mark.parametrize("outcomes", [[], [{"state": "refused"}]])
def test_only_a_receipt_for_the_envelope_acknowledges_it(outcomes):
    ticket, receipt = Ticket(bytes(16), bytes(32), 0), {"outcomes": outcomes}
    exchange = upload("authority", "credential", "collector", Draw(0, b"report", None, None))
    step = next(exchange)
    with pytest.raises(VeilbandError):
        while True:
            reply = ticket if getattr(step, "url", None) == "authority" else receipt
            step = exchange.send(Reply(200, msgspec.json.encode(reply)))
