"""The studies and collectors that the authority knows."""

import struct
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from hashlib import blake2s
from itertools import pairwise
from typing import Any

import msgspec
import sqlalchemy as sa

from veilband.authority.records import Record
from veilband.authority.schema import amendments, collectors, hashed, studies
from veilband.authority.windows import Window, round_window, utc_day
from veilband.errors import StudyError, VeilbandError
from veilband.privacy.plan import Plan
from veilband.protocol.joining import as_amended
from veilband.protocol.messages import CODE_BYTES, SLOT_BYTES, StudyStanding, new_credential, pin_of
from veilband.protocol.urls import checked_url
from veilband.service.database import Database
from veilband.service.settings import SLOT_KEY, Folder
from veilband.study import Study
from veilband.study.amendment import Change, changes
from veilband.study.attribute import match_key
from veilband.study.lookup import find_study
from veilband.text import listed, quoted

_ROUND_AND_PARTICIPANT = struct.Struct(">IQ")


@dataclass(frozen=True, repr=False)
class Registered:
    """A study as it stood when it was read. Its plan and its pin never change."""

    id: int
    study: Study
    """With its amendments."""
    plan: bytes
    pin: bytes
    collector_url: str
    slot_hash: blake2s
    revision: int
    amended: bytes | None
    closed: bool

    def slot(self, round_number: int, participant: int) -> bytes:
        """The same for one participant in one round, and unrelated to every other slot."""
        keyed = self.slot_hash.copy()
        keyed.update(_ROUND_AND_PARTICIPANT.pack(round_number, participant))
        return keyed.digest()

    @cached_property
    def windows(self) -> list[Window]:
        """When each round takes tickets from anyone."""
        return [round_window(self.study.rounds, at) for at in range(self.study.round_count)]

    def window(self, number: int, joined_on: str | None) -> Window:
        """When a round takes tickets from someone who joined on that day."""
        if joined_on and (rounds := self.study.rounds) and rounds.waves:
            return round_window(rounds.of_wearer(date.fromisoformat(joined_on)), number)
        return self.windows[number]


class Registry:
    def __init__(self, folder: Folder, database: Database) -> None:
        self._database = database
        self._key_lifetime = float(folder.settings.key_lifetime)
        self._slot_key = hashed(folder.secret(SLOT_KEY).encode())
        self._studies: dict[int, Registered] = {}

    def __getitem__(self, study_id: int) -> Registered:
        """A study, for what never changes about it."""
        if study_id not in self._studies:
            self.studies()
        return self._studies[study_id]

    def study_of(self, record: Record) -> Registered:
        """A participant's study, at least as recent as the record."""
        entry = self[record.study]
        if (entry.revision, entry.closed) == (record.revision, record.closed):
            return entry
        return next(entry for entry in self.studies() if entry.id == record.study)

    def studies(self) -> list[Registered]:
        """Every study as it stands now. Only those that have changed are read again."""
        known = {entry.id: (entry.revision, entry.closed) for entry in self._studies.values()}
        latest = (amendments.c.study == studies.c.id) & (amendments.c.revision == studies.c.revision)
        whole = sa.select(studies, amendments.c.document).outerjoin(amendments, latest)
        with self._database.reading() as connection:
            states = connection.execute(sa.select(studies.c.id, studies.c.revision, studies.c.closed))
            stale = [row.id for row in states if known.get(row.id) != (row.revision, row.closed)]
            rows = connection.execute(whole.where(studies.c.id.in_(stale))).all() if stale else []
        self._studies = current = self._studies | {row.id: self._read(row) for row in rows}
        return [current[study_id] for study_id in sorted(current)]

    def named(self, name: str | None) -> Registered:
        """The study of that name, or the only one."""
        return find_study(self.studies(), name, lambda entry: [entry.study.name], "The authority")

    def standing(self, entry: Registered, now: float) -> StudyStanding:
        return StudyStanding(float(now), entry.revision, entry.amended, entry.closed, self._key_lifetime)

    def invitation_code(self, salt: bytes) -> bytes:
        """A code that can be worked out again, but not from the database alone."""
        return blake2s(salt, key=self._slot_key, person=b"invite", digest_size=CODE_BYTES).digest()

    def add_study(self, plan: Plan, collector_url: str | None = None) -> Registered:
        name, content = plan.study.name, plan.to_json()
        with self._database.writing() as connection:
            if match_key(name) in map(match_key, connection.scalars(sa.select(studies.c.name))):
                raise VeilbandError(
                    f"A study named {quoted(name)} is registered already. Change its wording or its end with "
                    "`veilband authority amend`, or give the new one another name."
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

    def amend(self, entry: Registered, study: Study, now: float) -> list[Change]:
        """Make this the study's next revision, unless it changes nothing."""
        if not (found := changes(entry.study, study)):
            return []
        if study.rounds != entry.study.rounds:
            _check_extension(entry, study, now)
        revision, document = entry.revision + 1, msgspec.json.encode(study.to_document())
        as_read = (studies.c.id == entry.id) & (studies.c.revision == entry.revision)
        with self._database.writing() as connection:
            if not connection.execute(studies.update().where(as_read).values(revision=revision)).rowcount:
                raise VeilbandError("Someone else has just amended the study. Check the file, and try again.")
            connection.execute(
                amendments.insert().values(
                    study=entry.id, revision=revision, document=document, day=utc_day(now).isoformat()
                )
            )
        return found

    def revisions(self, entry: Registered) -> list[dict[str, object]]:
        """Each change that an amendment made, in order, with its revision and day."""
        chosen = sa.select(amendments).where(amendments.c.study == entry.id).order_by(amendments.c.revision)
        with self._database.reading() as connection:
            rows = connection.execute(chosen).all()
        texts = [as_amended(entry.plan, document) for document in (None, *(row.document for row in rows))]
        return [
            {"revision": row.revision, "day": row.day, **change._asdict()}
            for row, (old, new) in zip(rows, pairwise(texts), strict=True)
            for change in changes(old, new)
        ]

    def close(self, entry: Registered) -> None:
        with self._database.writing() as connection:
            connection.execute(studies.update().where(studies.c.id == entry.id).values(closed=True))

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
        return Registered(
            id=row.id,
            study=as_amended(row.plan, row.document),
            plan=row.plan,
            pin=pin_of(row.plan),
            collector_url=row.collector_url,
            slot_hash=slot_hash,
            revision=row.revision,
            amended=row.document,
            closed=row.closed,
        )


def _check_extension(entry: Registered, study: Study, now: float) -> None:
    """A round that has closed stays closed: its reports may be archived, and its estimates are final."""
    if entry.closed:
        raise StudyError("rounds.end cannot change, since the study is closed. Add a study under a new name.")
    for number, (_, closes) in enumerate(entry.windows):
        if study.rounds and closes <= now and closes < round_window(study.rounds, number)[1]:
            raise StudyError(
                f"rounds.end cannot move now: it would reopen {quoted(study.rounds.label(number))}, a round "
                "that has closed. Add a study under a new name."
            )


def _collector(connection: sa.Connection, url: str | None) -> str:
    """The registered collector at that URL, or the only one."""
    known: list[str] = list(connection.scalars(sa.select(collectors.c.url)))
    if url is None and len(known) == 1:
        return known[0]
    if url is not None and checked_url(url) in known:
        return checked_url(url)
    raise VeilbandError(f"Name a registered collector with --collector-url: {listed(known)}.")
