"""The studies and collectors that the authority knows."""

import struct
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import cached_property
from hashlib import blake2s
from typing import Any

import sqlalchemy as sa

from veilband.authority.schema import collectors, hashed, studies
from veilband.errors import VeilbandError
from veilband.privacy.plan import Plan
from veilband.protocol.messages import SLOT_BYTES, new_credential, pin_of
from veilband.protocol.urls import checked_url
from veilband.service.database import Database
from veilband.service.settings import SLOT_KEY, Folder
from veilband.study import Study
from veilband.study.attribute import match_key
from veilband.text import listed, quoted, suggestion

_HOUR = 3600
_ROUND_AND_PARTICIPANT = struct.Struct(">IQ")


@dataclass(frozen=True, repr=False)
class Registered:
    """A study as it was registered. It never changes."""

    id: int
    study: Study
    plan: bytes
    pin: bytes
    collector_url: str
    slot_hash: blake2s

    def slot(self, round_number: int, participant: int) -> bytes:
        """The same for one participant in one round, and unrelated to every other slot."""
        keyed = self.slot_hash.copy()
        keyed.update(_ROUND_AND_PARTICIPANT.pack(round_number, participant))
        return keyed.digest()

    @cached_property
    def windows(self) -> list[tuple[float, float]]:
        """When each round takes tickets: while it is open in any time zone, from UTC+14 to UTC−12."""
        if (rounds := self.study.rounds) is None:
            return [(-float("inf"), float("inf"))]
        return [
            (_midnight(rounds.first_day(at)) - 14 * _HOUR, _midnight(rounds.closing_day(at)) + 36 * _HOUR)
            for at in range(rounds.count)
        ]


class Registry:
    def __init__(self, folder: Folder, database: Database) -> None:
        self._database = database
        self._slot_key = hashed(folder.secret(SLOT_KEY).encode())
        self._studies: dict[int, Registered] = {}

    def __getitem__(self, study_id: int) -> Registered:
        if study_id not in self._studies:
            self.studies()
        return self._studies[study_id]

    def studies(self) -> list[Registered]:
        known = self._studies
        with self._database.reading() as connection:
            fresh = connection.execute(sa.select(studies).where(studies.c.id.not_in(list(known)))).all()
        self._studies = known = known | {row.id: self._read(row) for row in fresh}
        return [known[study_id] for study_id in sorted(known)]

    def named(self, name: str | None) -> Registered:
        """The study of that name, or the only one."""
        known = self.studies()
        names = [entry.study.name for entry in known]
        if name is None:
            if len(known) == 1:
                return known[0]
            raise VeilbandError(
                f"There are several studies: {listed(names)}. Name one with --study."
                if known
                else "There is no study yet. Add one with `veilband authority add-study`."
            )
        for entry in known:
            if match_key(entry.study.name) == match_key(name):
                return entry
        raise VeilbandError(f"There is no study {quoted(name)}. {suggestion(name, names)}")

    def add_study(self, plan: Plan, collector_url: str | None = None) -> Registered:
        name, content = plan.study.name, plan.to_json()
        with self._database.writing() as connection:
            if match_key(name) in map(match_key, connection.scalars(sa.select(studies.c.name))):
                raise VeilbandError(
                    f"A study named {quoted(name)} is registered already, and a registered study never "
                    "changes. Give the new one another name."
                )
            connection.execute(
                studies.insert().values(
                    name=name,
                    plan=content,
                    collector_url=_collector(connection, collector_url),
                    slot_check=self._slot_hash(content).digest(),
                )
            )
        return self.named(name)

    def add_collector(self, url: str) -> str:
        """Register a collector, and give its credential."""
        url, credential = checked_url(url), new_credential()
        with self._database.writing() as connection:
            if connection.scalar(sa.select(collectors.c.url).where(collectors.c.url == url)):
                raise VeilbandError(
                    f"A collector is registered at {url} already. Use another URL or database."
                )
            connection.execute(collectors.insert().values(url=url, credential=hashed(credential.encode())))
        return credential

    def start_rotation(self, url: str | None) -> tuple[str, str]:
        """A collector's URL and its new credential. The old one works until the rotation is finished."""
        credential = new_credential()
        with self._database.writing() as connection:
            url = _collector(connection, url)
            idle = (collectors.c.url == url) & collectors.c.old_credential.is_(None)
            change = {"old_credential": collectors.c.credential, "credential": hashed(credential.encode())}
            if not connection.execute(collectors.update().where(idle).values(change)).rowcount:
                raise VeilbandError("A rotation is under way already. End it with --finish, then start anew.")
        return url, credential

    def finish_rotation(self, url: str | None) -> None:
        with self._database.writing() as connection:
            chosen = collectors.c.url == _collector(connection, url)
            connection.execute(collectors.update().where(chosen).values(old_credential=None))

    def _slot_hash(self, plan: bytes) -> blake2s:
        return blake2s(pin_of(plan), key=self._slot_key, digest_size=SLOT_BYTES)

    def _read(self, row: Any) -> Registered:
        slot_hash = self._slot_hash(row.plan)
        if slot_hash.digest() != row.slot_check:
            raise VeilbandError(
                f"The slot key is not the one that the study {quoted(row.name)} began with, so a device "
                f"could count twice. Restore the secret {SLOT_KEY}."
            )
        study = Plan.from_json(row.plan).study
        return Registered(row.id, study, row.plan, pin_of(row.plan), row.collector_url, slot_hash)


def _collector(connection: sa.Connection, url: str | None) -> str:
    """The registered collector at that URL, or the only one."""
    known: list[str] = list(connection.scalars(sa.select(collectors.c.url)))
    if url is None and len(known) == 1:
        return known[0]
    if url is not None and checked_url(url) in known:
        return checked_url(url)
    raise VeilbandError(f"Name a registered collector with --collector-url: {listed(known)}.")


def _midnight(day: date) -> float:
    return datetime.combine(day, time(), UTC).timestamp()
