"""The rule for a service's URL: keys travel over TLS, or stay on this machine."""

import re
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from veilband.errors import VeilbandError
from veilband.text import quoted

_LONGEST_URL = 500
# No user name, query or escape: every HTTP library then reads the same host.
_URL = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?(/[\w.~/-]*)?", re.ASCII | re.I)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=64)
def checked_url(url: str) -> str:
    """A service's URL in its one spelling, with no slash at the end."""
    try:
        parts = urlsplit(url)
        well_formed = len(url) <= _LONGEST_URL and _URL.fullmatch(url) and parts.port != 0
    except ValueError:
        well_formed = False
    if not well_formed:
        raise VeilbandError(
            f"{quoted(url)} is not a service's URL. Write it like https://study.example.org:8443."
        )
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise VeilbandError(
            f"{quoted(url)} would carry keys unencrypted. Use https://, or http:// only on 127.0.0.1."
        )
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"
