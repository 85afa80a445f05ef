"""How far a study's participants are: who has joined, agreed, reported or left, and who is due."""

from bisect import bisect_left
from collections import Counter
from datetime import date
from typing import Any

import sqlalchemy as sa

from veilband.authority.invitations import state_of
from veilband.authority.records import as_day, read_draws
from veilband.authority.registry import Registered
from veilband.authority.schema import identity, participants
from veilband.protocol.coordination import Due, Participant, Progress, RoundProgress
from veilband.study import Study

SMALL_CROWD = 20

_people = participants.c
_traits = (_people.role, _people.revoked, _people.left_on, _people.rounds)
_enrolled = _people.credential.is_not(None)
# Those who have not reported fold into a few rows.
_ALIKE = (
    sa.select(*_traits, _enrolled.label("credential"), sa.func.count().label("people"))
    .group_by(*_traits, _enrolled)
    .execution_options(yield_per=2000)
)


def progress_of(connection: sa.Connection, entry: Registered) -> Progress:
    devices: Counter[str] = Counter()
    analysts, ticketed = 0, [0] * entry.study.round_count
    for row in connection.execute(_ALIKE.where(_people.study == entry.id)):
        if row.role == "device":
            devices[state_of(row)] += row.people
        elif row.role == "analyst" and not row.revoked:
            analysts += row.people
        for draw in read_draws(row.rounds):
            ticketed[draw.round] += row.people
    rounds = entry.study.rounds
    return Progress(
        study=entry.study.name,
        invited=devices["invited"] + devices["joined"],
        joined=devices["joined"],
        left=devices["left"],
        revoked=devices["revoked"],
        analysts=analysts,
        revision=entry.revision,
        closed=entry.closed,
        rounds=tuple(
            RoundProgress(at, rounds.first_day(at), rounds.last_day(at), count)
            if rounds
            else RoundProgress(at, None, None, count)
            for at, count in enumerate(ticketed)
        ),
    )


def small_crowds(connection: sa.Connection, entry: Registered) -> dict[int, int]:
    """The strata that have someone, but fewer than `SMALL_CROWD`, with how many each has."""
    present = (_people.role == "device") & ~_people.revoked & _people.left_on.is_(None)
    sizes = sa.select(_people.stratum, sa.func.count()).where(_people.study == entry.id, present)
    small = sizes.group_by(_people.stratum).having(sa.func.count() < SMALL_CROWD).order_by(_people.stratum)
    return {row[0]: row[1] for row in connection.execute(small)} if entry.study.groups else {}


def participant_of(row: Any, entry: Registered, today: date) -> Participant:
    """What a study's staff may see of a row. That leaves out the level."""
    state, spent = state_of(row), sorted(draw.round for draw in read_draws(row.rounds))
    # After a reissue, one who joined before is still expected to report.
    expected = row.level is not None and state in ("invited", "joined") and not entry.closed
    return Participant(
        id=identity(row.id),
        label=row.label,
        role=row.role,
        state=state,
        issue=row.issue,
        groups=entry.study.stratum_categories(row.stratum) if row.role == "device" else {},
        rounds=tuple(spent),
        due=_due(entry.study, as_day(row.joined_on), spent, today) if expected else None,
        device=row.device,
        joined_on=as_day(row.joined_on),
        consent=row.consent,
        consented_on=as_day(row.consented_on),
        left_on=as_day(row.left_on),
    )


def has_public_schedule(study: Study) -> bool:
    """Whether every device reports every round. Otherwise each draws its rounds, and tells no server."""
    return study.per_device >= study.round_count


def _due(study: Study, joined: date | None, spent: list[int], today: date) -> Due | None:
    if study.rounds is None:
        return None if spent else Due(0, None, None, None)
    if not has_public_schedule(study):
        return None
    own = study.rounds.of_wearer(joined) if joined else study.rounds
    number = bisect_left(range(own.count), today, key=own.closing_day)
    while number in spent:
        number += 1
    if number == own.count or today < own.first_day(number):
        return None
    return Due(number, own.first_day(number), own.last_day(number), own.closing_day(number))
