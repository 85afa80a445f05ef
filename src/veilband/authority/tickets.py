"""Issuing tickets, handing their keys to the right collector, and deleting them when they expire."""

import os
from collections.abc import Callable, Sequence

import msgspec
import sqlalchemy as sa

from veilband.authority.records import FirstDraw, Record, Saver, lock_by_credential, read_draws
from veilband.authority.registry import Registry
from veilband.authority.schema import collectors, studies, tickets
from veilband.protocol import problems
from veilband.protocol.messages import (
    ID_BYTES,
    KEY_BYTES,
    Denial,
    Grant,
    KeyRequest,
    Keys,
    Ticket,
    TicketRequest,
)
from veilband.protocol.problems import Problem
from veilband.service.batches import Row, among, apply, batch_of, insertion
from veilband.service.settings import Settings

SWEEP_ROWS = 2000

_PURPOSES = {"device": "upload", "analyst": "query"}
# The first release sends no tag, and takes a report off its queue only for the problems that it knows.
_WITHOUT_TAG = {
    problem: known.saying(f"{problem.title}.")
    for problem, known in (
        (problems.ALREADY_REPORTED, problems.ROUNDS_USED),
        (problems.STUDY_CLOSED, problems.ROUND_CLOSED),
    )
}

_save_usage = Saver("rounds", "minute", "taken", "device")
_ISSUE = insertion(*tickets.c)
_FIND = (
    sa.select(tickets, studies.c.closed)
    .join_from(tickets, studies, tickets.c.study == studies.c.id)
    .where(among(tickets.c.id, sa.select(batch_of(tickets.c.id))))
)
_overdue = (
    sa.select(tickets.c.id)
    .where(tickets.c.expires <= sa.bindparam("now"))
    .correlate(None)
    .limit(SWEEP_ROWS)
    .with_for_update(skip_locked=True)
)
_SWEEP = tickets.delete().where(among(tickets.c.id, _overdue))
_COLLECTORS = sa.select(collectors)


def collector_urls(connection: sa.Connection) -> dict[bytes, str]:
    """Each collector's URL, by each of its hashed credentials."""
    return {held: url for url, *credentials in apply(connection, _COLLECTORS) for held in credentials if held}


class Tickets:
    """Each method serves a group of requests, which come with their hashed credentials."""

    def __init__(self, registry: Registry, settings: Settings, clock: Callable[[], float]) -> None:
        self._registry = registry
        self._settings = settings
        self._clock = clock
        self._collector_urls: set[str] = set()

    def issue(
        self, connection: sa.Connection, requests: Sequence[tuple[bytes, TicketRequest]]
    ) -> list[Ticket | Problem]:
        if any(request.collector_url not in self._collector_urls for _, request in requests):
            self._collector_urls = set(collector_urls(connection).values())
        replies: list[Ticket | Problem] = []
        issued: list[Row] = []
        served = {}
        # The row's lock is what holds a device to its rounds and its rate on every replica.
        holders = lock_by_credential(connection, (credential for credential, _ in requests))
        now = self._clock()
        expires = float(now + self._settings.key_lifetime)
        for credential, request in requests:
            if (holder := holders.get(credential)) is None:
                replies.append(problems.UNKNOWN_CREDENTIAL)
            elif problem := self._admit(holder, request, now):
                replies.append(problem if request.draw else _WITHOUT_TAG.get(problem, problem))
            else:
                fresh = os.urandom(ID_BYTES + KEY_BYTES)
                ticket = (fresh[:ID_BYTES], fresh[ID_BYTES:], expires)
                replies.append(Ticket(*ticket))
                binding = (request.collector_url, request.purpose, holder.study, holder.id)
                issued.append((*ticket, *binding, request.round, holder.stratum))
                served[credential] = holder
        _save_usage(connection, served.values())
        apply(connection, _ISSUE, issued)
        return replies

    def _admit(self, holder: Record, request: TicketRequest, now: float) -> Problem | None:
        """Say why there can be no ticket, or else charge one to the holder."""
        if _PURPOSES.get(holder.role) != request.purpose:
            return problems.WRONG_ROLE
        if request.collector_url not in self._collector_urls:
            return problems.UNKNOWN_COLLECTOR
        # A replica whose clock is a little behind must not start the count again.
        minute = int(now // 60)
        minute, taken = (holder.minute, holder.taken) if holder.minute - minute in (0, 1) else (minute, 0)
        if taken >= self._settings.tickets_per_minute:
            return problems.TOO_MANY_TICKETS.after(int(60 * (minute + 1) - now) + 1)
        if request.purpose == "upload":
            if problem := self._spend(holder, request, now):
                return problem
        elif request.round is not None:
            return problems.UNKNOWN_ROUND
        holder.minute, holder.taken = minute, taken + 1
        holder.device = f"{request.device.software} {request.device.system}"
        return None

    def _spend(self, holder: Record, request: TicketRequest, now: float) -> Problem | None:
        entry, number = self._registry.study_of(holder), request.round
        if holder.left_on:
            return problems.LEFT
        if number is None or number >= len(entry.windows):
            return problems.UNKNOWN_ROUND
        draws = read_draws(holder.rounds)
        first = next((draw for draw in draws if draw.round == number), None)
        if first and first.tag != request.draw:
            return problems.ALREADY_REPORTED
        if entry.closed:
            return problems.STUDY_CLOSED
        opens, closes = entry.window(number, holder.joined_on)
        if not opens <= now < closes:
            return (problems.ROUND_NOT_OPEN if now < opens else problems.ROUND_CLOSED).at(now)
        if first is None:
            if len(draws) >= entry.study.per_device:
                return problems.ROUNDS_USED
            level = holder.level if request.level is None else request.level
            if level is None or level >= len(entry.study.levels):
                return problems.WRONG_LEVEL
            holder.rounds = msgspec.json.encode([*draws, FirstDraw(number, level, request.draw)]).decode()
        return None

    def keys(
        self, connection: sa.Connection, requests: Sequence[tuple[bytes, KeyRequest]]
    ) -> list[Keys | Problem]:
        urls = collector_urls(connection)
        return [
            self._keys(connection, urls[credential], request.tickets)
            if credential in urls
            else problems.UNKNOWN_CREDENTIAL
            for credential, request in requests
        ]

    def _keys(self, connection: sa.Connection, caller: str, ids: list[bytes]) -> Keys:
        rows = apply(connection, _FIND, list(zip(ids, strict=True)))
        now = self._clock()
        found: dict[bytes, Grant | Denial] = {}
        for ticket_id, key, expires, url, purpose, study_id, participant, number, stratum, closed in rows:
            if url != caller:
                found[ticket_id] = "wrong-collector"
            # A closed study's estimates are final, so a late report would show in them by itself.
            elif now >= expires or (closed and purpose == "upload"):
                found[ticket_id] = "expired-ticket"
            else:
                entry = self._registry[study_id]
                slot = None if number is None else entry.slot(number, participant)
                found[ticket_id] = Grant(key, purpose, entry.pin, number, slot, stratum)
        return Keys([found.get(ticket_id, "unknown-ticket") for ticket_id in ids])

    def sweep(self, connection: sa.Connection) -> int:
        """Delete some expired tickets, and say how many."""
        return connection.execute(_SWEEP, {"now": float(self._clock())}).rowcount
