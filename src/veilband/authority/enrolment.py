"""Joining a study, tightening and leaving. Each method serves a group of requests."""

from collections.abc import Callable, Sequence
from datetime import date

import sqlalchemy as sa

from veilband.authority.records import Finder, Record, Saver, as_day, lock_by_credential, read_draws
from veilband.authority.registry import Registered, Registry
from veilband.authority.schema import hashed, identity, participants
from veilband.authority.windows import utc_day
from veilband.protocol import problems
from veilband.protocol.joining import dates_at
from veilband.protocol.messages import (
    Enrolment,
    EnrolmentRequest,
    Offer,
    OfferRequest,
    Role,
    Spend,
    Standing,
    StandingRequest,
)
from veilband.protocol.problems import Problem
from veilband.service.batches import among, apply, batch_of

_find_by_code = Finder("code")
_lock_by_code = Finder("code", lock=True)
_save_enrolment = Saver("credential", "level", "joined_on", "consent", "consented_on")
_save_standing = Saver("level", "left_on")

_held = participants.c.credential
_IN_USE = sa.select(_held).where(among(_held, sa.select(batch_of(_held))))


class Enrolments:
    """Each request comes with its hashed credential."""

    def __init__(self, registry: Registry, clock: Callable[[], float]) -> None:
        self._registry = registry
        self._clock = clock

    def offer(
        self, connection: sa.Connection, requests: Sequence[tuple[bytes, OfferRequest]]
    ) -> list[Offer | Problem]:
        codes = [hashed(request.code) for _, request in requests]
        found = _find_by_code(connection, codes)
        return [
            _unusable(found.get(code), credential) or self._offer(found[code])
            for code, (credential, _) in zip(codes, requests, strict=True)
        ]

    def _offer(self, record: Record) -> Offer:
        entry, standing = self._registry.study_of(record), self._standing(record)
        role: Role = "device" if record.role == "device" else "analyst"
        spent = tuple(spend.round for spend in standing.spent)
        return Offer(
            role, identity(record.id), entry.plan, entry.collector_url, standing, record.level, spent
        )

    def enrol(
        self, connection: sa.Connection, requests: Sequence[tuple[bytes, EnrolmentRequest]]
    ) -> list[Enrolment | Problem]:
        codes = [hashed(request.code) for _, request in requests]
        found = _lock_by_code(connection, codes)
        in_use = {row[0] for row in apply(connection, _IN_USE, [(credential,) for credential, _ in requests])}
        replies: list[Enrolment | Problem] = []
        enrolled = {}
        for code, (credential, request) in zip(codes, requests, strict=True):
            if problem := _unusable(found.get(code), credential):
                replies.append(problem)
            elif (record := found[code]).credential is None and credential in in_use:
                replies.append(problems.USED_CREDENTIAL)
            elif problem := self._admit(record, entry := self._registry.study_of(record), request):
                replies.append(problem)
            else:
                record.credential, enrolled[code] = credential, record
                in_use.add(credential)
                study, joined = entry.study, as_day(record.joined_on)
                replies.append(Enrolment(identity(record.id), study.name, study.epsilon, entry.pin, joined))
        _save_enrolment(connection, enrolled.values())
        return replies

    def _admit(self, record: Record, entry: Registered, request: EnrolmentRequest) -> Problem | None:
        """Say why there can be no enrolment, or else record the level and the consent."""
        if record.role != "device":
            return None if request.level is None else problems.WRONG_LEVEL
        if record.left_on:
            return problems.LEFT
        loosest = len(entry.study.levels) - 1 if record.level is None else record.level
        if request.level is None or request.level > loosest:
            return problems.WRONG_LEVEL
        if request.consent > entry.revision:
            return problems.MALFORMED.saying("The study has no such revision. Give the one in the offer.")
        # Otherwise this repeats an enrolment, and its record stands.
        if record.credential is None or request.consent > (record.consent or 0):
            day = _day_of_consent(entry, request.day, record.level is None, self._clock())
            if isinstance(day, Problem):
                return day
            record.consent, record.consented_on = request.consent, day.isoformat()
            if record.level is None:
                record.joined_on = record.consented_on
        record.level = request.level
        return None

    def standing(
        self, connection: sa.Connection, requests: Sequence[tuple[bytes, StandingRequest]]
    ) -> list[Standing | Problem]:
        found = lock_by_credential(connection, (credential for credential, _ in requests))
        replies: list[Standing | Problem] = []
        changed = {}
        for credential, request in requests:
            changing = request.level is not None or request.leave
            if (record := found.get(credential)) is None:
                replies.append(problems.UNKNOWN_CREDENTIAL)
            elif record.role == "coordinator" or (changing and record.role != "device"):
                replies.append(problems.WRONG_ROLE)
            else:
                if self._change(record, request):
                    changed[credential] = record
                replies.append(self._standing(record))
        _save_standing(connection, changed.values())
        return replies

    def _change(self, record: Record, request: StandingRequest) -> bool:
        """Whether anything changed. Devices send their level with every call, and most need no write."""
        before = (record.level, record.left_on)
        if request.level is not None and record.level is not None:
            record.level = min(record.level, request.level)
        if request.leave and not record.left_on:
            record.left_on = utc_day(self._clock()).isoformat()
        return (record.level, record.left_on) != before

    def _standing(self, record: Record) -> Standing:
        return Standing(
            study=self._registry.standing(self._registry.study_of(record), self._clock()),
            level=record.level,
            joined=as_day(record.joined_on),
            consent=record.consent,
            spent=tuple(Spend(draw.round, draw.level) for draw in sorted(read_draws(record.rounds))),
            left=record.left_on is not None,
        )


def _unusable(record: Record | None, credential: bytes) -> Problem | None:
    if record is None:
        return problems.UNKNOWN_INVITATION
    return None if record.credential in (None, credential) else problems.USED_INVITATION


def _day_of_consent(entry: Registered, claimed: date | None, newcomer: bool, now: float) -> date | Problem:
    """The wearer's own date. Where a schedule will rest on it, the authority's clock must agree."""
    if entry.closed:
        return problems.STUDY_CLOSED
    rounds = entry.study.rounds
    waves = rounds is not None and bool(rounds.waves)
    if claimed is None:
        return problems.WRONG_DAY.saying("Give the wearer's date as `day`.") if waves else utc_day(now)
    earliest, latest = dates_at(now)
    if not earliest <= claimed <= latest:
        return problems.WRONG_DAY.at(now) if rounds else utc_day(now)
    if rounds and waves and newcomer and claimed > rounds.end:
        return problems.NOT_ENROLLING.saying(f"Enrolment ended on {rounds.end}.").at(now)
    return claimed
