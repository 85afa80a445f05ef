"""Connecting to PostgreSQL as libpq reads a URL, and with TLS beyond this machine."""

import os
import re
from typing import Any
from urllib.parse import unquote

from veilband.errors import VeilbandError, needs_extra
from veilband.protocol.urls import is_loopback

# The user and password are split off first, since libpq refuses a / or % in them that is not escaped.
URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:/]*)(?::(?P<password>[^@]*))?@)?(?P<rest>.*)")

SETTINGS = (
    "SET default_transaction_isolation = 'read committed'",
    "SET jit = off",
    # The server's own log must not take up keys or reports from a failed statement.
    "SET log_parameter_max_length_on_error = 0",
    # Only remote_apply is stricter than on.
    "SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit') "
    "WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)",
)
_CLIENT_CERTIFICATE = os.path.expanduser("~/.postgresql/postgresql.crt")  # noqa: PTH111 (it never raises)
_DEFAULTS = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "15000"}


def connection_parameters(text: str) -> dict[str, Any]:
    """No message repeats the URL, as it may hold a password."""
    with needs_extra("postgres"):
        from psycopg import ProgrammingError, conninfo
    url: Any = URL.fullmatch(text)
    try:
        given = conninfo.conninfo_to_dict(f"postgresql://{url['rest']}")
    except (ProgrammingError, UnicodeError):
        raise VeilbandError("libpq cannot read the database's URL. Check its parameters' spelling.") from None
    given = {key: unquote(url[key]) for key in ("user", "password") if url[key]} | given
    # In any other encoding, a SQL_ASCII database would give its text as bytes.
    return _defaults(given) | given | {"client_encoding": "utf8"}


def _defaults(given: dict[str, Any]) -> dict[str, str]:
    def setting(key: str) -> str:
        return str(given.get(key) or os.environ.get(f"PG{key.upper()}", ""))

    if setting("service"):
        # Its file names the host and may ask for more. Only a variable ranks below that file.
        os.environ.setdefault("PGSSLMODE", "require")
        return _DEFAULTS
    defaults = dict(_DEFAULTS)
    hosts = f"{setting('host')},{setting('hostaddr')}".split(",")
    local = all(not host or host[0] in "/@" or is_loopback(host) for host in hosts)
    # sslrootcert=system means verify-full.
    if not (local or setting("sslmode") or setting("sslrootcert") == "system"):
        defaults["sslmode"] = "require"
    if "," in setting("host") + setting("hostaddr") and "PGTARGETSESSIONATTRS" not in os.environ:
        defaults["target_session_attrs"] = "read-write"
    # libpq gives up TLS if it may not look in the home folder for a client certificate.
    if not (setting("sslcert") or os.access(_CLIENT_CERTIFICATE, os.F_OK)):
        defaults["sslcert"] = f"{os.devnull}/none"
    return defaults
