"""Making, replacing and withdrawing invitations, for the commands and the coordinator's calls alike."""

import os
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from veilband.authority.records import Saver
from veilband.authority.registry import Registered, Registry
from veilband.authority.schema import hashed, identity, participants, tickets
from veilband.errors import DataError
from veilband.protocol.coordination import Invited, State
from veilband.protocol.invitation import Invitation, checked_page_url, credential_of
from veilband.service.batches import among, apply, batch_of, insertion
from veilband.service.settings import Settings
from veilband.study.limits import NAME_LENGTH
from veilband.text import quoted

AnyRole = Literal["device", "analyst", "coordinator"]

LABEL = re.compile(rf"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{{1,{NAME_LENGTH}}}")

_SALT_BYTES = 16


class Invitee(NamedTuple):
    label: str | None
    stratum: int = 0


class Holder(NamedTuple):
    """The columns of a participant that its invitation rests on."""

    id: int
    study: int
    role: AnyRole
    label: str | None
    stratum: int
    salt: bytes | None
    code: bytes
    credential: bytes | None
    issue: int = 1
    revoked: bool = False
    left_on: str | None = None


_people = participants.c
HOLDERS = sa.select(*(_people[name] for name in Holder._fields))

_given = [_people[name] for name in Holder._fields if name not in Holder._field_defaults]
_INSERT = insertion(*_given).on_conflict_do_nothing(index_elements=["label", "study"]).returning(_people.id)
_BY_LABEL = HOLDERS.where(among(_people.label, sa.select(batch_of(_people.label))))
_VOID_TICKETS = tickets.delete().where(tickets.c.participant.in_(sa.select(batch_of(_people.id))))
_save_reissue = Saver("salt", "code", "credential", "issue", "revoked", "left_on")
_save_revocation = Saver("revoked")


def checked_label(label: str) -> str:
    if not LABEL.fullmatch(label := label.strip()):
        raise DataError(
            f"The label {quoted(label)} must be one line of 1 to {NAME_LENGTH} characters. Change it."
        )
    return label


def state_of(row: Any) -> State:
    return "revoked" if row.revoked else "left" if row.left_on else "joined" if row.credential else "invited"


def by_label(
    connection: sa.Connection, study_id: int, labels: Iterable[str | None]
) -> dict[str | None, Holder]:
    rows = apply(connection, _BY_LABEL, [(label,) for label in labels if label is not None])
    return {row.label: Holder(*row) for row in rows if row.study == study_id}


def contradiction(entry: Registered, holder: Holder, role: AnyRole, stratum: int) -> str | None:
    """Why inviting this label again is no mere repeat."""
    if holder.role != role:
        return f"{quoted(holder.label)} is invited already, in another role. Use another label."
    if holder.stratum != stratum:
        groups = groups_text(entry.study.stratum_categories(holder.stratum))
        return (
            f"{quoted(holder.label)} is invited already, with {groups}. "
            "Groups never change: if those are wrong, revoke it and invite it under another label."
        )
    return None


def groups_text(groups: Mapping[str, str]) -> str:
    return ", ".join(f"{name}: {category}" for name, category in groups.items())


class Invitations:
    def __init__(self, registry: Registry, settings: Settings) -> None:
        self._registry = registry
        self._url = settings.url
        self._page_url = settings.page_url and checked_page_url(settings.page_url)

    def invite(
        self, connection: sa.Connection, entry: Registered, role: AnyRole, invitees: Sequence[Invitee]
    ) -> list[Holder]:
        """Store each invitee. Where its label is taken, give the participant who has it."""
        fresh = [Holder(secrets.randbits(63), entry.id, role, *one, *self._secrets(role)) for one in invitees]
        # In one order everywhere, so replicas cannot deadlock.
        rows = [holder[: len(_given)] for holder in sorted(fresh, key=lambda holder: holder.label or "")]
        stored = {row[0] for row in apply(connection, _INSERT, rows)}
        earlier = by_label(
            connection, entry.id, (holder.label for holder in fresh if holder.id not in stored)
        )
        return [earlier.get(holder.label, holder) for holder in fresh]

    def reissue(self, connection: sa.Connection, holders: Sequence[Holder]) -> list[Holder]:
        """Give participants new invitations. They keep their identities, levels and spent rounds."""
        renewed = [Holder(*holder[:5], *self._secrets(holder.role), holder.issue + 1) for holder in holders]
        _save_reissue(connection, renewed)
        apply(connection, _VOID_TICKETS, [(holder.id,) for holder in holders])
        return renewed

    def revoke(self, connection: sa.Connection, holders: Sequence[Holder]) -> list[Holder]:
        revoked = [holder._replace(revoked=True) for holder in holders]
        _save_revocation(connection, revoked)
        apply(connection, _VOID_TICKETS, [(holder.id,) for holder in holders])
        return revoked

    def show(self, holder: Holder) -> Invited:
        """A participant with its present invitation. A coordinator's is its credential, ready for use."""
        state, text, link = state_of(holder), None, None
        if holder.salt and state in ("invited", "joined"):
            code = self._registry.invitation_code(holder.salt)
            if holder.role == "coordinator":
                text = credential_of(code)
            else:
                invitation = Invitation(self._url, holder.role, code, self._registry[holder.study].pin)
                link = invitation.link(self._page_url) if holder.role == "device" else None
                text = link.rpartition("#")[2] if link else invitation.encode()
        return Invited(identity(holder.id), holder.label, state, holder.issue, text, link)

    def _secrets(self, role: AnyRole) -> tuple[bytes, bytes, bytes | None]:
        """A new salt, its hashed code, and for a coordinator its hashed credential."""
        salt = os.urandom(_SALT_BYTES)
        code = self._registry.invitation_code(salt)
        if role != "coordinator":
            return salt, hashed(code), None
        # CSV output would put a guard before a leading dash, and so spoil the credential.
        if (credential := credential_of(code)).startswith("-"):
            return self._secrets(role)
        return salt, hashed(code), hashed(credential.encode())
