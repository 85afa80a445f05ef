"""Showing and redeeming invitations, a group at a time."""

import time
from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from veilband.authority.registry import Registry
from veilband.authority.schema import identity, participants
from veilband.protocol import problems
from veilband.protocol.messages import Enrolment, Offer, Spend, Standing, StudyStanding
from veilband.protocol.problems import Problem
from veilband.service.batches import Row, among, apply, batch_of

_people = participants.c
_codes = batch_of(_people.code)
_FIND = sa.select(
    _people.code, _people.credential, _people.id, _people.study, _people.role, _people.level, _people.rounds
).where(among(_people.code, sa.select(_codes)), ~_people.revoked)
# Locks are taken in one order everywhere, so replicas cannot deadlock.
_LOCK = _FIND.order_by(_people.id).with_for_update()

_credentials = batch_of(_people.credential)
_IN_USE = sa.select(_people.credential).where(among(_people.credential, sa.select(_credentials)))

_joined = batch_of(_people.id, _people.credential, _people.level)
_JOIN = (
    participants.update()
    .where(_people.id == _joined.c.id)
    .values(credential=_joined.c.credential, level=_joined.c.level)
)


def find_offers(
    connection: sa.Connection, registry: Registry, requests: Sequence[tuple[bytes, bytes]]
) -> list[Offer | Problem]:
    """An offer for each hashed code and hashed credential."""
    found = {row[0]: row for row in apply(connection, _FIND, [(code,) for code, _ in requests])}
    replies: list[Offer | Problem] = []
    for code, credential in requests:
        if problem := _unusable(found.get(code), credential):
            replies.append(problem)
            continue
        _, _, participant, study_id, role, level, rounds = found[code]
        entry, spent = registry[study_id], tuple(msgspec.json.decode(rounds))
        standing = Standing(StudyStanding(time.time()), level, spent=tuple(Spend(at, level) for at in spent))
        replies.append(
            Offer(role, identity(participant), entry.plan, entry.collector_url, standing, level, spent)
        )
    return replies


def enrol(
    connection: sa.Connection, registry: Registry, requests: Sequence[tuple[bytes, bytes, int | None]]
) -> list[Enrolment | Problem]:
    """Redeem each hashed code, for a hashed credential and a level."""
    replies: list[Enrolment | Problem] = []
    joined = []
    found = {row[0]: row for row in apply(connection, _LOCK, [(request[0],) for request in requests])}
    in_use = {row[0] for row in apply(connection, _IN_USE, [(request[1],) for request in requests])}
    for code, credential, level in requests:
        if problem := _unusable(found.get(code), credential):
            replies.append(problem)
            continue
        _, holder, participant, study_id, role, kept_level, rounds = found[code]
        entry = registry[study_id]
        levels = range(len(entry.study.levels)) if role == "device" else (None,)
        if level not in levels or kept_level not in (None, level):
            replies.append(problems.WRONG_LEVEL)
        elif holder is None and credential in in_use:
            replies.append(problems.USED_CREDENTIAL)
        else:
            if holder is None:
                joined.append((participant, credential, level))
                in_use.add(credential)
                found[code] = (code, credential, participant, study_id, role, level, rounds)
            replies.append(Enrolment(identity(participant), entry.study.name, entry.study.epsilon, entry.pin))
    apply(connection, _JOIN, joined)
    return replies


def _unusable(row: Row | None, credential: bytes) -> Problem | None:
    if row is None:
        return problems.UNKNOWN_INVITATION
    return None if row[1] in (None, credential) else problems.USED_INVITATION
