"""An analyst's home: one JSON file for each study, which only its owner can read."""

from hashlib import sha256
from pathlib import Path

import msgspec

from veilband.errors import VeilbandError, explaining
from veilband.files import write_private
from veilband.homes import StudyKey, choose_study
from veilband.protocol.client import Client
from veilband.protocol.exchanges import enrol
from veilband.protocol.invitation import Invitation
from veilband.protocol.joining import fingerprint, open_invitation
from veilband.protocol.messages import Secret, pin_of

FORMAT_VERSION = 1

_JOINED = "analyst-study"
_UNFINISHED = "analyst-joining"


class Membership(Secret, frozen=True, kw_only=True):
    version: int = FORMAT_VERSION
    study: str
    authority: str
    collector: str
    plan: bytes
    ca: str | None
    credential: str
    invitation: str
    """The invitation's fingerprint, by which a repeated join finds its credential."""

    @property
    def key(self) -> StudyKey:
        return StudyKey(self.authority, self.study)


class _Versioned(msgspec.Struct):
    version: int


def join(folder: Path, invitation: Invitation, ca: str | None) -> Membership:
    """Use an invitation, and keep the membership in place of any earlier one in the same study."""
    tried = _read_all(folder, _JOINED) + _read_all(folder, _UNFINISHED)
    earlier = next((each for each in tried if _is_from(each, invitation)), None)
    client = Client(ca or (earlier.ca if earlier else None))
    opened = client.run(open_invitation(invitation, "analyst", earlier.credential if earlier else None))
    membership = Membership(
        study=opened.study.name,
        authority=invitation.authority_url,
        collector=opened.offer.collector_url,
        plan=opened.offer.plan,
        ca=client.ca,
        credential=opened.credential,
        invitation=earlier.invitation if earlier else fingerprint(invitation),
    )
    _write(unfinished := folder / f"{_UNFINISHED}-{membership.invitation}.json", membership)
    client.run(enrol(invitation, membership.credential))
    _write(folder / f"{_JOINED}-{_digest(membership.key.full_name.encode())}.json", membership)
    unfinished.unlink(missing_ok=True)
    return membership


def find(folder: Path, study: str | None) -> Membership:
    """The study of that name, or the only one."""
    joined = {each.key: each for each in _read_all(folder, _JOINED)}
    if not joined:
        advice = (
            "A join was begun but did not end. Run `veilband analyst join` again with the same invitation."
            if _read_all(folder, _UNFINISHED)
            else "Run `veilband analyst join INVITATION`, or give the home that you joined with."
        )
        raise VeilbandError(f"No study has been joined as an analyst in {folder}. {advice}")
    return joined[choose_study(joined, study, folder)]


def _is_from(saved: Membership, invitation: Invitation) -> bool:
    # The first release saved a hash of the code alone, which says nothing of the authority.
    same_place = (saved.authority, pin_of(saved.plan)) == (invitation.authority_url, invitation.pin)
    return same_place and saved.invitation in (fingerprint(invitation), _digest(invitation.code))


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def _read_all(folder: Path, kind: str) -> list[Membership]:
    return [_read(path) for path in sorted(folder.glob(f"{kind}-*.json"))]


def _read(path: Path) -> Membership:
    try:
        content = path.read_bytes()
        if (version := msgspec.json.decode(content, type=_Versioned).version) > FORMAT_VERSION:
            raise VeilbandError(f"{path} has format version {version}. Upgrade Veilband to read it.")
        return msgspec.json.decode(content, type=Membership)
    except OSError as error:
        raise VeilbandError(f"{path}: {error.strerror}. Check its permissions.") from None
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise VeilbandError(
            f"{path} is damaged. Restore it from a backup, or remove it and join with a new invitation."
        ) from None


def _write(path: Path, membership: Membership) -> None:
    advice = "Check the path, its permissions and the free space, then join again with the same invitation."
    with explaining(f"{path.parent} cannot be written to", advice):
        write_private(path, msgspec.json.format(msgspec.json.encode(membership)) + b"\n")
