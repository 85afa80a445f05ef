"""An invitation: one word that is safe in a shell, a URL and a spreadsheet.

After the prefix comes unpadded URL-safe base64 of the role's number, the code, the pin, the authority's URL,
and the first four bytes of the SHA-256 of all those. A link is the address of the participants' page, a `#`
and an invitation.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import lru_cache
from hashlib import sha256

from veilband.errors import VeilbandError
from veilband.privacy.plan import Plan
from veilband.protocol.messages import CODE_BYTES, PAGE, PIN_BYTES, Offer, Role, Secret, pin_of
from veilband.protocol.urls import checked_url

PREFIX = "vb1_"

_ROLES: tuple[Role, ...] = ("device", "analyst")
_CHECK_BYTES = 4
_PIN_AT = 1 + CODE_BYTES
_URL_AT = _PIN_AT + PIN_BYTES

read_plan = lru_cache(maxsize=16)(Plan.from_json)


class Invitation(Secret, frozen=True):
    authority_url: str
    role: Role
    code: bytes
    pin: bytes
    from_link: bool = False

    @property
    def link_credential(self) -> str | None:
        """A link's credential follows from its code, so whoever opens it again is the same participant."""
        return credential_of(self.code) if self.from_link else None

    def link(self, page_url: str | None = None) -> str:
        """A link to the page at that address, or to the one that the authority serves."""
        return f"{page_url or self.authority_url + PAGE}#{self.encode()}"

    def encode(self) -> str:
        body = bytes([_ROLES.index(self.role)]) + self.code + self.pin + self.authority_url.encode()
        return PREFIX + urlsafe_b64encode(body + _check(body)).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> "Invitation":
        """Read an invitation or a link, also one that an email has wrapped over lines."""
        whole = "".join(text.split()) if isinstance(text, str) else ""
        _, mark, word = whole.rpartition("#")
        if not word.startswith(PREFIX):
            raise VeilbandError(
                f"This is not an invitation that this version can read: one starts with {PREFIX}. "
                "Copy it again from the study lead's message."
            )
        try:
            content = urlsafe_b64decode(word.removeprefix(PREFIX) + "==")
            body = content[:-_CHECK_BYTES]
            if content[-_CHECK_BYTES:] == _check(body):
                url = checked_url(body[_URL_AT:].decode())
                return cls(url, _ROLES[body[0]], body[1:_PIN_AT], body[_PIN_AT:_URL_AT], bool(mark))
        except (ValueError, IndexError):
            pass
        raise VeilbandError("The invitation is cut short or mistyped. Copy the whole of it again.")

    def plan_in(self, offer: Offer) -> Plan:
        """The offer's plan, validated, once the offer is shown to be what this invitation promised."""
        if pin_of(offer.plan) != self.pin or offer.role != self.role:
            raise VeilbandError(
                "The authority offers something other than this invitation names. "
                "Do not join, and tell the study lead."
            )
        checked_url(offer.collector_url)
        return read_plan(offer.plan)


def checked_page_url(url: str) -> str:
    """A page's address keeps the rule for services. A folder's ends in a slash, for its files' sake."""
    bare = checked_url(url)
    return bare if bare.endswith(".html") else f"{bare}/"


def credential_of(code: bytes) -> str:
    return urlsafe_b64encode(sha256(b"veilband/1/credential/" + code).digest()).decode().rstrip("=")


def _check(body: bytes) -> bytes:
    return sha256(body).digest()[:_CHECK_BYTES]
