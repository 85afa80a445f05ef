"""The blocking HTTP client of the device and the analyst, on the standard library."""

import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from veilband.errors import VeilbandError
from veilband.protocol.dialling import connect, port_of, proxy_for, seconds_left, tunnel
from veilband.protocol.exchanges import Exchange, Reply, Request, T, Unreachable, run
from veilband.protocol.urls import checked_url

CA_VARIABLE = "VEILBAND_CA_FILE"

_LARGEST_CA_FILE = 2**20


@dataclass(frozen=True)
class Client:
    ca: str | None = field(default=None, repr=False)
    """The certificates of a private CA, as `read_ca` gives them. They are trusted beside the system's."""
    timeout: float = 10.0
    """The most seconds for one request, from looking up the name to the last byte of the reply."""

    def run(self, exchange: Exchange[T]) -> T:
        return run(exchange, self)

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def send(self, request: Request) -> Reply:
        """One request on a connection of its own. Once this returns or raises, nothing more is sent."""
        url, deadline = checked_url(request.url), time.monotonic() + self.timeout
        service = urlsplit(url)
        private = [ca for ca in (self.ca, read_ca(None)) if ca] if service.scheme == "https" else []
        try:
            proxy = proxy_for(service)
            with connect(proxy or service, deadline) as line, _cut_at(deadline, line):
                if proxy:
                    tunnel(line, proxy, service)
                if service.scheme == "http":
                    return _post(line, service, request)
                with trusting(*private).wrap_socket(line, server_hostname=service.hostname) as secure:
                    return _post(secure, service, request)
        except ssl.SSLCertVerificationError as error:
            advice = (
                "The private CA that was given does not cure that, so tell the study lead."
                if private
                else "If the study has a private CA, join with --ca-file."
            )
            message = f"The certificate of {url} is not trusted ({error.verify_message}). {advice}"
            raise Unreachable(message, retry=False) from None
        except (OSError, HTTPException, ValueError) as error:
            timed_out = isinstance(error, TimeoutError)
            reason = "no reply in time" if timed_out else getattr(error, "strerror", None) or error
            raise Unreachable(
                f"{url} cannot be reached ({reason}). Try again later.", not timed_out
            ) from None


def read_ca(path: str | os.PathLike[str] | None) -> str | None:
    """The certificates in a PEM file, to keep in a home. With no path, those that the environment names."""
    if not (path := path or os.environ.get(CA_VARIABLE)):
        return None
    try:
        with Path(path).open("rb") as file:
            content = file.read(_LARGEST_CA_FILE).decode("ascii", "ignore")
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=content)
    except (OSError, ValueError) as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError | ValueError) else error.strerror
        raise VeilbandError(f"{path}: {cause}. Give the PEM file of the study's CA.") from None
    return content


@lru_cache(maxsize=8)
def trusting(*private: str) -> ssl.SSLContext:
    """TLS settings that trust the system's CAs and these."""
    context = ssl.create_default_context()
    for ca in private:
        context.load_verify_locations(cadata=ca)
        # From 3.13 Python refuses a CA that lacks some extensions, as one from `openssl req -x509` does.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _post(line: socket.socket, service: SplitResult, request: Request) -> Reply:
    headers = {"Host": service.netloc, "User-Agent": "veilband", "Connection": "close", **request.headers}
    with closing(HTTPConnection(service.hostname or "", port_of(service))) as http:
        http.sock = line
        http.request("POST", service.path + request.path, request.body, headers)
        with http.getresponse() as response:
            body = response.read(request.most_bytes + 1)
            if len(body) > request.most_bytes:
                raise Unreachable(
                    f"{request.url} sent a reply that is too long. Tell the study lead.", retry=False
                )
            if response.length:
                raise HTTPException("the reply was cut short")
            return Reply(response.status, body, response.headers.get("Retry-After", ""))


@contextmanager
def _cut_at(deadline: float, line: socket.socket) -> Iterator[None]:
    """A socket's timeout does not bound a reply that trickles in. Shutting the connection does."""
    was_cut = threading.Event()

    def cut() -> None:
        was_cut.set()
        with suppress(OSError):
            handle.shutdown(socket.SHUT_RDWR)

    # TLS takes over the socket that it wraps, so the timer holds one of its own.
    with line.dup() as handle:
        timer = threading.Timer(seconds_left(deadline), cut)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            if was_cut.is_set():
                raise TimeoutError
