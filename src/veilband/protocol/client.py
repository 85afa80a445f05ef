"""The blocking HTTP client of the device and the analyst, on the standard library."""

import os
import ssl
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from veilband.errors import VeilbandError
from veilband.protocol.exchanges import Exchange, Reply, Request, T, Unreachable, run
from veilband.protocol.urls import checked_url, is_loopback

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
        url = checked_url(request.url)
        coming: Future[Reply] = Future()

        def fetch() -> None:
            try:
                coming.set_result(self._fetch(url, request))
            except Exception as error:
                coming.set_exception(error)

        # A socket's timeout bounds neither a name look-up nor a reply that trickles in. This wait does.
        threading.Thread(target=fetch, daemon=True).start()
        try:
            return coming.result(self.timeout)
        except (OSError, HTTPException, UnicodeError) as error:
            raise _unreachable(
                url, error.reason if isinstance(error, urllib.error.URLError) else error
            ) from None

    def _fetch(self, url: str, request: Request) -> Reply:
        # An opener with only these handlers follows no redirect, and hands back every status.
        opener = urllib.request.OpenerDirector()
        opener.addheaders = [("User-Agent", "veilband")]
        if url.startswith("https:"):
            opener.add_handler(urllib.request.HTTPSHandler(context=_trusting(self.ca, read_ca(None))))
            if not is_loopback(urlsplit(url).hostname or ""):
                opener.add_handler(urllib.request.ProxyHandler())
        else:
            opener.add_handler(urllib.request.HTTPHandler())
        headers = {"Content-Type": "application/json"}
        if request.credential:
            headers["Authorization"] = f"Bearer {request.credential}"
        call = urllib.request.Request(url + request.path, request.body, headers)
        with opener.open(call, timeout=self.timeout) as response:
            body = response.read(request.most_bytes + 1)
            if len(body) > request.most_bytes:
                raise Unreachable(f"{url} sent a reply that is too long. Tell the study lead.", retry=False)
            if response.length:
                raise HTTPException("the reply was cut short")
            return Reply(response.status, body, response.headers.get("Retry-After", ""))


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
def _trusting(*private: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for ca in filter(None, private):
        context.load_verify_locations(cadata=ca)
    return context


def _unreachable(url: str, cause: object) -> Unreachable:
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Unreachable(
            f"The certificate of {url} is not trusted ({cause.verify_message}). "
            "If the study has a private CA, join with --ca-file.",
            retry=False,
        )
    timed_out = isinstance(cause, TimeoutError)
    reason = "no reply in time" if timed_out else getattr(cause, "strerror", None) or cause
    return Unreachable(f"{url} cannot be reached ({reason}). Try again later.", retry=not timed_out)
