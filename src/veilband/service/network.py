"""Where a service listens, and whom it answers. Beyond loopback there is TLS, its own or a proxy's."""

import errno
import os
import socket
import ssl
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

from veilband.errors import VeilbandError, explaining
from veilband.protocol.client import CA_VARIABLE
from veilband.protocol.urls import is_loopback
from veilband.service.settings import DEFAULT_PORTS, Folder
from veilband.text import quoted

_BACKLOG = 4096
_FORWARDING_HEADERS = (b"forwarded", b"x-forwarded-for", b"x-real-ip")

_Networks = Sequence[IPv4Network | IPv6Network]


def listening_address(folder: Folder) -> tuple[str, int]:
    settings, url = folder.settings, urlsplit(folder.settings.url)
    port = url.port or (443 if url.scheme == "https" else 80)
    if settings.listen:
        host, _, digits = settings.listen.rpartition(":")
        if not (host and digits.isdecimal() and int(digits) < 2**16):
            raise VeilbandError(f"Cannot listen on {quoted(settings.listen)}. Write it like 127.0.0.1:8470.")
        host, port = host.strip("[]"), int(digits)
    elif settings.proxies and not settings.certificate and url.scheme == "https":
        host, port = "127.0.0.1", DEFAULT_PORTS[folder.party]
    else:
        host = str(url.hostname) if is_loopback(str(url.hostname)) else "0.0.0.0"
    if not (settings.certificate or settings.proxies) and (url.scheme == "https" or not is_loopback(host)):
        raise VeilbandError(
            f"The {folder.party} needs TLS to serve {settings.url} on {host}. Set `certificate` and "
            f"`private_key`, or declare the `proxies` that hold the certificate, in {folder.settings_file}."
        )
    if settings.certificate and url.scheme == "http":
        raise VeilbandError(
            f"The {folder.party} has a certificate, but clients would call {settings.url}. "
            "Remove the certificate, or run `veilband init` with an https URL."
        )
    return "127.0.0.1" if host == "localhost" else host, port


def listen(folder: Folder) -> socket.socket:
    if os.name != "posix":
        raise VeilbandError("The services run on Linux and macOS. On Windows, run them under WSL.")
    host, port = listening_address(folder)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = (
                "the port is in use. Stop the program that holds it, which may be another `veilband serve`"
            )
        else:
            cause = f"{os.strerror(error.errno or 0)}. Check `listen` in {folder.settings_file}"
        raise VeilbandError(f"The {folder.party} cannot listen on {host}:{port}: {cause}.") from None


def server_context(folder: Folder) -> ssl.SSLContext | None:
    certificate, private_key = folder.settings.certificate, folder.settings.private_key
    if certificate is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    failure = f"The {folder.party} cannot load {folder.path / certificate} and its key"
    with explaining(failure, "Give a PEM certificate and its unencrypted PEM key."):
        key = folder.private_file(private_key or certificate)
        context.load_cert_chain(folder.path / certificate, key, "")
    return context


def client_context(folder: Folder) -> ssl.SSLContext:
    name = folder.settings.ca_file or folder.environment.get(CA_VARIABLE)
    with explaining(f"Cannot load the CA {name}", "Give a PEM certificate."):
        context = ssl.create_default_context(cafile=folder.path / name if name else None)
    if name:
        # From 3.13 Python would refuse a private CA that lacks some extensions.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class Peers:
    """Decides by the connection's own address. A forwarded address is never read."""

    def __init__(self, folder: Folder) -> None:
        self._proxies = _networks(folder.settings.proxies)
        self._monitors = _networks(folder.settings.monitors)

    def may_call(self, scope: Mapping[str, Any]) -> bool:
        """Behind a proxy, nobody may go round it."""
        return not self._proxies or _among(scope, self._proxies)

    def may_monitor(self, scope: Mapping[str, Any]) -> bool:
        forwarded = any(name in _FORWARDING_HEADERS for name, _ in scope["headers"])
        return not forwarded and _among(scope, self._monitors)


def _networks(texts: Sequence[str]) -> _Networks:
    try:
        return [ip_network(text, strict=False) for text in texts]
    except ValueError as error:
        raise VeilbandError(f"{error}. Write proxies and monitors like 10.0.0.5 or 10.0.0.0/24.") from None


def _among(scope: Mapping[str, Any], networks: _Networks) -> bool:
    if not scope.get("client"):
        return False
    address = ip_address(scope["client"][0])
    return address.is_loopback or any(address in network for network in networks)
