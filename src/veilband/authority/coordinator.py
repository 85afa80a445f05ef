"""The calls of a study's own systems. Each reaches only the devices of its credential's study."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import sqlalchemy as sa

from veilband.authority.invitations import (
    HOLDERS,
    Holder,
    Invitations,
    Invitee,
    checked_label,
    contradiction,
)
from veilband.authority.progress import participant_of, progress_of
from veilband.authority.records import Record, find_by_credential
from veilband.authority.registry import Registered, Registry
from veilband.authority.schema import participants
from veilband.authority.windows import utc_day
from veilband.errors import DataError
from veilband.protocol import problems
from veilband.protocol.coordination import (
    PAGE_SIZE,
    Invited,
    InviteRequest,
    Participants,
    ParticipantsRequest,
    Progress,
    ReissueRequest,
    RevokeRequest,
    StatusRequest,
)
from veilband.protocol.problems import Problem, Refused

_people = participants.c


class Coordination:
    """Each request comes with its hashed credential. A method that serves a single one raises its refusal."""

    def __init__(self, registry: Registry, invitations: Invitations, clock: Callable[[], float]) -> None:
        self._registry = registry
        self._invitations = invitations
        self._clock = clock

    def invite(
        self, connection: sa.Connection, requests: Sequence[tuple[bytes, InviteRequest]]
    ) -> list[Invited | Problem]:
        callers = find_by_credential(connection, {credential for credential, _ in requests})
        replies: dict[int, Invited | Problem] = {}
        by_study: dict[int, dict[int, Invitee]] = defaultdict(dict)
        for at, (credential, request) in enumerate(requests):
            try:
                entry = self._study_of(callers.get(credential))
                if entry.closed:
                    raise Refused(problems.STUDY_CLOSED)
                by_study[entry.id][at] = Invitee(_label(request.label), entry.study.stratum(request.groups))
            except DataError as error:
                replies[at] = problems.BAD_PARTICIPANT.saying(str(error))
            except Refused as refusal:
                replies[at] = refusal.problem
        for study_id, invitees in sorted(by_study.items()):
            entry = self._registry[study_id]
            holders = self._invitations.invite(connection, entry, "device", list(invitees.values()))
            for (at, invitee), holder in zip(invitees.items(), holders, strict=True):
                cause = contradiction(entry, holder, "device", invitee.stratum)
                replies[at] = problems.CONFLICT.saying(cause) if cause else self._invitations.show(holder)
        return [replies[at] for at in range(len(requests))]

    def reissue(self, connection: sa.Connection, credential: bytes, request: ReissueRequest) -> Invited:
        holder = self._lock(connection, credential, request.label)
        if request.replaces == holder.issue:
            (holder,) = self._invitations.reissue(connection, [holder])
        elif request.replaces != holder.issue - 1:
            raise Refused(problems.CONFLICT.saying(f"The participant's present issue is {holder.issue}."))
        return self._invitations.show(holder)

    def revoke(self, connection: sa.Connection, credential: bytes, request: RevokeRequest) -> Invited:
        holder = self._lock(connection, credential, request.label)
        return self._invitations.show(self._invitations.revoke(connection, [holder])[0])

    def status(self, connection: sa.Connection, credential: bytes, request: StatusRequest) -> Progress:
        return progress_of(connection, self._study(connection, credential))

    def participants(
        self, connection: sa.Connection, credential: bytes, request: ParticipantsRequest
    ) -> Participants:
        entry, today = self._study(connection, credential), utc_day(self._clock())
        chosen = sa.select(participants).where(_devices(entry)).order_by(_people.id).limit(PAGE_SIZE + 1)
        if request.labels is not None:
            chosen = chosen.where(_people.label.in_(list(map(_label, request.labels))))
        if request.after:
            chosen = chosen.where(_people.id > int(request.after[1:], 16))
        rows = connection.execute(chosen).all()
        page = [participant_of(row, entry, today) for row in rows[:PAGE_SIZE]]
        return Participants(page, page[-1].id if len(rows) > PAGE_SIZE else None)

    def _study(self, connection: sa.Connection, credential: bytes) -> Registered:
        return self._study_of(find_by_credential(connection, [credential]).get(credential))

    def _study_of(self, caller: Record | None) -> Registered:
        if caller is None or caller.role != "coordinator":
            raise Refused(problems.WRONG_ROLE if caller else problems.UNKNOWN_CREDENTIAL)
        return self._registry.study_of(caller)

    def _lock(self, connection: sa.Connection, credential: bytes, label: str) -> Holder:
        chosen = HOLDERS.where(_devices(self._study(connection, credential)), _people.label == _label(label))
        if (row := connection.execute(chosen.with_for_update()).first()) is None:
            raise Refused(problems.UNKNOWN_PARTICIPANT)
        return Holder(*row)


def _devices(entry: Registered) -> sa.ColumnElement[bool]:
    return (_people.study == entry.id) & (_people.role == "device")


def _label(text: str) -> str:
    try:
        return checked_label(text)
    except DataError as error:
        raise Refused(problems.BAD_PARTICIPANT.saying(str(error))) from None
