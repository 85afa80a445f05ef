"""A service's folder: its settings file and its own secrets."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from veilband.errors import VeilbandError
from veilband.files import write_private
from veilband.protocol.client import CA_VARIABLE
from veilband.protocol.urls import checked_url

Party = Literal["authority", "collector"]

PARTIES: tuple[Party, ...] = ("authority", "collector")
DEFAULT_PORTS = {"authority": 8470, "collector": 8471}
SETTINGS_VERSION = 1
DEFAULT_KEY_LIFETIME = 300
LONGEST_KEY_LIFETIME = 86_400

# The secrets, by the names of their files
SLOT_KEY = "slot-key"
CREDENTIAL = "credential"
DATABASE_URL = "database-url"

_OPTIONAL_KEYS = """
# Where to listen. The default is the URL's port; behind a proxy, 127.0.0.1:{port}.
# listen = "0.0.0.0:{port}"
# workers = 1

# An https URL needs a certificate, or the addresses of the proxies that hold one.
# certificate = "certificate.pem"
# private_key = "private-key.pem"
# proxies = ["127.0.0.1"]

# Who may read /metrics, besides this machine.
# monitors = ["10.0.0.0/24"]
"""
_OWN_OPTIONAL_KEYS = {
    "authority": "\n# For each credential.\n# tickets_per_minute = 600\n"
    '\n# Where links lead, if another host serves the participants\' page.\n# page_url = "https://example.org/join/"\n',
    "collector": '\n# The private CA that signed the authority\'s certificate.\n# ca_file = "ca.pem"\n',
}


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Paths count from the service's folder."""

    version: int
    url: str
    listen: str | None = None
    workers: Annotated[int, Meta(ge=1, le=64)] = 1
    certificate: str | None = None
    private_key: str | None = None
    proxies: tuple[str, ...] = ()
    monitors: tuple[str, ...] = ()
    # The authority's
    key_lifetime: Annotated[float, Meta(gt=0, le=LONGEST_KEY_LIFETIME)] = DEFAULT_KEY_LIFETIME
    tickets_per_minute: Annotated[int, Meta(ge=1, lt=2**31)] = 600
    page_url: str | None = None
    # The collector's
    authority_url: str = ""
    ca_file: str | None = None


@dataclass(frozen=True)
class Folder:
    party: Party
    path: Path
    settings: Settings
    environment: Mapping[str, str] = field(repr=False)
    """Variables that stand in for secret files, such as VEILBAND_COLLECTOR_CREDENTIAL."""

    @classmethod
    def open(cls, path: Path, party: Party, environment: Mapping[str, str] = os.environ) -> "Folder":
        """A party's folder, given as itself or as the deployment that holds it."""
        own = find_folder(path, party)
        if own is None:
            raise VeilbandError(
                f"{path} holds no {party}: there is no {party}.toml in it. "
                "Give the folder that `veilband init` wrote."
            )
        prefixes = (f"VEILBAND_{party.upper()}_", CA_VARIABLE)
        variables = {name: value for name, value in environment.items() if name.startswith(prefixes)}
        return cls(party, own.absolute(), _read_settings(own / f"{party}.toml", party), variables)

    @classmethod
    def create(cls, path: Path, party: Party, **keys: str | float) -> "Folder":
        lines = [f"{key} = {msgspec.json.encode(value).decode()}\n" for key, value in keys.items()]
        optional = _OPTIONAL_KEYS.format(port=DEFAULT_PORTS[party]) + _OWN_OPTIONAL_KEYS[party]
        text = f"version = {SETTINGS_VERSION}\n{''.join(lines)}{optional}"
        write_private(path / f"{party}.toml", text.encode())
        return cls.open(path, party, {})

    @property
    def settings_file(self) -> Path:
        return self.path / f"{self.party}.toml"

    def changed(self, **keys: object) -> "Folder":
        """The same folder with other settings, for this run only."""
        return replace(self, settings=msgspec.structs.replace(self.settings, **keys))

    def private_file(self, name: str) -> Path:
        path = self.path / name
        if os.name == "posix" and path.stat().st_mode & 0o077:
            raise VeilbandError(f"{path} holds a secret, and others may read it. Run: chmod 600 {path}")
        return path

    def optional_secret(self, name: str) -> str | None:
        if value := self.environment.get(self._variable(name), "").strip():
            return value
        if (self.path / name).exists():
            return self.private_file(name).read_text("utf-8", "replace").strip()
        return None

    def secret(self, name: str) -> str:
        if not (value := self.optional_secret(name)):
            raise VeilbandError(
                f"The secret {self.path / name} is missing. Restore it, or set {self._variable(name)}."
            )
        return value

    def save_secret(self, name: str, value: str) -> None:
        write_private(self.path / name, f"{value}\n".encode())

    def _variable(self, name: str) -> str:
        return f"VEILBAND_{self.party}_{name}".upper().replace("-", "_")


def find_folder(path: Path, party: Party) -> Path | None:
    return next((own for own in (path, path / party) if (own / f"{party}.toml").is_file()), None)


def _read_settings(file: Path, party: Party) -> Settings:
    try:
        document = tomllib.loads(file.read_text("utf-8-sig"))
        if document.get("version") != SETTINGS_VERSION:
            raise VeilbandError(
                f"the format version is {document.get('version')}, and this release reads "
                f"{SETTINGS_VERSION}. Upgrade Veilband."
            )
        settings = msgspec.convert(document, Settings)
        urls = ("url", "authority_url") if party == "collector" else ("url",)
        return msgspec.structs.replace(settings, **{key: checked_url(getattr(settings, key)) for key in urls})
    except (ValueError, msgspec.ValidationError) as error:
        raise VeilbandError(f"{file}: {error}. Correct the file.") from None
    except VeilbandError as error:
        raise VeilbandError(f"{file}: {error}") from None
