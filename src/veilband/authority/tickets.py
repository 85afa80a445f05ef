"""Issuing tickets, handing their keys to the right collector, and deleting them when they expire."""

import os
from collections.abc import Callable, Sequence

import msgspec
import sqlalchemy as sa

from veilband.authority.registry import Registry
from veilband.authority.schema import collectors, participants, tickets
from veilband.protocol import problems
from veilband.protocol.messages import ID_BYTES, KEY_BYTES, Denial, Grant, Keys, Ticket, TicketRequest
from veilband.protocol.problems import Problem
from veilband.service.batches import Row, among, apply, batch_of
from veilband.service.settings import Settings

SWEEP_ROWS = 2000

_PURPOSES = {"device": "upload", "analyst": "query"}

_people = participants.c
_credentials = batch_of(_people.credential)
_usage = (_people.id, _people.rounds, _people.minute, _people.taken, _people.device)
# The row's lock is what holds a device to its rounds and its rate on every replica.
_LOCK = (
    sa.select(_people.credential, _people.study, _people.role, *_usage[:-1])
    .where(among(_people.credential, sa.select(_credentials)), ~_people.revoked)
    .order_by(_people.id)
    .with_for_update()
)
_used = batch_of(*_usage)
_RECORD = (
    participants.update()
    .where(_people.id == _used.c.id)
    .values({column.name: _used.c[column.name] for column in _usage[1:]})
)
_issued = batch_of(*tickets.c)
_ISSUE = tickets.insert().from_select(list(tickets.c), sa.select(_issued))
_ids = batch_of(tickets.c.id)
_FIND = sa.select(tickets).where(among(tickets.c.id, sa.select(_ids)))
_now = batch_of(tickets.c.expires)
_overdue = (
    sa.select(tickets.c.id)
    .where(tickets.c.expires <= sa.select(_now).scalar_subquery())
    .correlate(None)
    .limit(SWEEP_ROWS)
    .with_for_update(skip_locked=True)
)
_SWEEP = tickets.delete().where(among(tickets.c.id, _overdue)).returning(tickets.c.study)
_COLLECTORS = sa.select(collectors)

_read_rounds = msgspec.json.Decoder(list[int]).decode


class _Holder(msgspec.Struct, gc=False):
    """A participant, while its row is locked."""

    study: int
    role: str
    id: int
    rounds: str
    minute: int
    taken: int
    device: str | None = None


class Desk:
    """Each method serves a group of requests, which carry hashed credentials."""

    def __init__(self, registry: Registry, settings: Settings, clock: Callable[[], float]) -> None:
        self._registry = registry
        self._settings = settings
        self._clock = clock
        self._collector_urls: set[str] = set()

    def issue(
        self, connection: sa.Connection, requests: Sequence[tuple[bytes, TicketRequest]]
    ) -> list[Ticket | Problem]:
        if any(request.collector_url not in self._collector_urls for _, request in requests):
            self._collector_urls = {row[0] for row in connection.execute(_COLLECTORS)}
        replies: list[Ticket | Problem] = []
        issued: list[Row] = []
        locked = apply(connection, _LOCK, [(credential,) for credential, _ in requests])
        holders = {row[0]: _Holder(*row[1:]) for row in locked}
        now = self._clock()
        expires = float(now + self._settings.key_lifetime)
        for credential, request in requests:
            if (holder := holders.get(credential)) is None:
                replies.append(problems.UNKNOWN_CREDENTIAL)
            elif problem := self._admit(holder, request, now):
                replies.append(problem)
            else:
                fresh = os.urandom(ID_BYTES + KEY_BYTES)
                ticket = (fresh[:ID_BYTES], fresh[ID_BYTES:], expires)
                replies.append(Ticket(*ticket))
                binding = (request.collector_url, request.purpose, holder.study, holder.id, request.round)
                issued.append(ticket + binding)
        served = [holder for holder in holders.values() if holder.device]
        apply(
            connection, _RECORD, [(one.id, one.rounds, one.minute, one.taken, one.device) for one in served]
        )
        apply(connection, _ISSUE, issued)
        return replies

    def _admit(self, holder: _Holder, request: TicketRequest, now: float) -> Problem | None:
        """Say why there can be no ticket, or else charge one to the holder."""
        if _PURPOSES[holder.role] != request.purpose:
            return problems.WRONG_ROLE
        if request.collector_url not in self._collector_urls:
            return problems.UNKNOWN_COLLECTOR
        # A replica whose clock is a little behind must not start the count again.
        minute = int(now // 60)
        minute, taken = (holder.minute, holder.taken) if holder.minute - minute in (0, 1) else (minute, 0)
        if taken >= self._settings.tickets_per_minute:
            return problems.TOO_MANY_TICKETS.after(int(60 * (minute + 1) - now) + 1)
        if request.purpose == "upload":
            if problem := self._spend(holder, request.round, now):
                return problem
        elif request.round is not None:
            return problems.UNKNOWN_ROUND
        holder.minute, holder.taken = minute, taken + 1
        holder.device = f"{request.device.software} {request.device.system}"
        return None

    def _spend(self, holder: _Holder, number: int | None, now: float) -> Problem | None:
        entry = self._registry[holder.study]
        if number is None or number >= len(entry.windows):
            return problems.UNKNOWN_ROUND
        opens, closes = entry.windows[number]
        if not opens <= now < closes:
            return problems.ROUND_NOT_OPEN if now < opens else problems.ROUND_CLOSED
        spent = _read_rounds(holder.rounds)
        if number not in spent:
            if len(spent) >= entry.study.per_device:
                return problems.ROUNDS_USED
            holder.rounds = msgspec.json.encode(sorted([*spent, number])).decode()
        return None

    def collectors(self, connection: sa.Connection) -> dict[bytes, str]:
        """Each collector's URL, by each of its hashed credentials."""
        return {
            held: url for url, *credentials in connection.execute(_COLLECTORS) for held in credentials if held
        }

    def keys(
        self, connection: sa.Connection, requests: Sequence[tuple[bytes, list[bytes]]]
    ) -> list[Keys | Problem]:
        urls = self.collectors(connection)
        return [
            self._keys(connection, urls[credential], ids)
            if credential in urls
            else problems.UNKNOWN_CREDENTIAL
            for credential, ids in requests
        ]

    def _keys(self, connection: sa.Connection, caller: str, ids: list[bytes]) -> Keys:
        rows = apply(connection, _FIND, list(zip(ids, strict=True)))
        now = self._clock()
        found: dict[bytes, Grant | Denial] = {}
        for ticket_id, key, expires, url, purpose, study_id, participant, number in rows:
            if url != caller:
                found[ticket_id] = "wrong-collector"
            elif now >= expires:
                found[ticket_id] = "expired-ticket"
            else:
                entry = self._registry[study_id]
                slot = None if number is None else entry.slot(number, participant)
                found[ticket_id] = Grant(key, purpose, entry.pin, number, slot)
        return Keys([found.get(ticket_id, "unknown-ticket") for ticket_id in ids])

    def sweep(self, connection: sa.Connection) -> int:
        """Delete some expired tickets, and say how many."""
        return len(apply(connection, _SWEEP, [(float(self._clock()),)]))
