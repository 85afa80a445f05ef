"""Opening a connection to a service by a deadline, directly or through a proxy."""

import os
import selectors
import socket
import threading
import time
from base64 import b64encode
from concurrent.futures import Future
from contextlib import ExitStack
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from veilband.protocol.exchanges import Unreachable
from veilband.protocol.urls import is_loopback

# As RFC 8305 advises, so that a dead address costs a moment and not the whole deadline.
_HEAD_START = 0.25


def seconds_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left


def port_of(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def proxy_for(service: SplitResult) -> SplitResult | None:
    """The proxy that the system names for a service. Loopback never has one."""
    named = getproxies().get("https")
    if not named or is_loopback(service.hostname or "") or proxy_bypass(service.netloc):
        return None
    proxy = urlsplit(named if "://" in named else f"http://{named}")
    if proxy.scheme != "http":
        raise Unreachable(
            f"https_proxy begins with {proxy.scheme}://, and only an http:// proxy can be used, so nothing "
            f"was sent to it. Name its http:// address, or add {service.hostname} to no_proxy.",
            retry=False,
        )
    return proxy


def connect(url: SplitResult, deadline: float) -> socket.socket:
    """A connection to whichever of a host's addresses answers first."""
    untried, failure = _look_up(url, deadline), OSError("the name has no address")
    with ExitStack() as sockets, selectors.DefaultSelector() as trying:
        while untried or trying.get_map():
            if untried:
                family, kind, protocol, _, address = untried.pop(0)
                try:
                    attempt = sockets.enter_context(socket.socket(family, kind, protocol))
                    attempt.setblocking(False)
                    attempt.connect(address)
                except BlockingIOError:
                    pass
                except OSError as error:
                    failure = error
                    continue
                trying.register(attempt, selectors.EVENT_WRITE, attempt)
            left = seconds_left(deadline)
            for key, _ in trying.select(min(left, _HEAD_START) if untried else left):
                ready: socket.socket = trying.unregister(key.fileobj).data
                if not (code := ready.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
                    ready.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    ready.settimeout(seconds_left(deadline))
                    return ready.dup()
                failure = OSError(code, os.strerror(code))
    raise failure


def tunnel(line: socket.socket, proxy: SplitResult, service: SplitResult) -> None:
    """Have the proxy at the other end of a connection carry it on to the service."""
    target = service.netloc if service.port else f"{service.netloc}:{port_of(service)}"
    head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
    if proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}")
        head += f"Proxy-Authorization: Basic {b64encode(login.encode()).decode()}\r\n"
    line.sendall(f"{head}\r\n".encode())
    with HTTPResponse(line, method="CONNECT") as reply:
        reply.begin()
        if reply.status != 200:
            raise HTTPException(f"the proxy answered HTTP {reply.status}")


def _look_up(url: SplitResult, deadline: float) -> list[Any]:
    """A look-up has no timeout of its own, so it gets a thread that can be left behind."""
    addresses: Future[list[Any]] = Future()

    def look_up() -> None:
        try:
            addresses.set_result(socket.getaddrinfo(url.hostname, port_of(url), type=socket.SOCK_STREAM))
        except (OSError, ValueError) as error:
            addresses.set_exception(error)

    threading.Thread(target=look_up, daemon=True).start()
    return list(addresses.result(seconds_left(deadline)))
