"""The wearer's side, as an app calls it."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from veilband.device import joining, reporting
from veilband.device.home import FILE_NAME, opened
from veilband.device.ledger import Ledger, Membership, parse_cap
from veilband.device.outcome import Outcome, RoundOutcome
from veilband.device.status import Status, status_of
from veilband.errors import VeilbandError
from veilband.homes import Home, choose_study, home_folder
from veilband.protocol.client import Client, read_ca
from veilband.protocol.exchanges import Exchange, T, Transport, run
from veilband.protocol.invitation import Invitation
from veilband.protocol.problems import Refused
from veilband.study import Study
from veilband.study.rounds import as_date
from veilband.text import quoted

if TYPE_CHECKING:
    from veilband.sources.exports.times import DateOrder

__all__ = ["Device", "Outcome"]

Clock = Callable[[], dt.date]
Date = dt.date | str


class Device:
    """A home that has joined one study or more. Threads and processes may share a home.

    `study` names the one to use when there are several. `clock` gives the wearer's local date.
    `transport` takes the place of the built-in HTTP client.
    """

    def __init__(
        self,
        home: Home = None,
        *,
        study: str | None = None,
        clock: Clock = dt.date.today,
        transport: Transport | None = None,
    ) -> None:
        self.home = home_folder(home, "device")
        self._study = study
        self._clock = clock
        self._transport = transport
        if not (self.home / FILE_NAME).exists():
            raise self._nothing_joined()

    def __repr__(self) -> str:
        return f"Device({str(self.home)!r})"

    @classmethod
    def join(
        cls,
        invitation: str,
        weight: joining.Weight,
        home: Home = None,
        *,
        consent: joining.Consent | None = None,
        cap: float | str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        clock: Clock = dt.date.today,
        transport: Transport | None = None,
    ) -> Device:
        """Join a study with a weight from 1/d (the most private) to 1.

        `consent` gets the terms before the invitation is used, and returns whether the wearer agrees.
        Without it, making this call is the agreement. `cap` sets the most ε for all the home's studies.
        """
        decoded, ca = Invitation.decode(invitation), read_ca(ca_file)
        amount = None if cap is None else parse_cap(cap)
        with opened(home_folder(home, "device"), create=True) as connection:
            ledger = Ledger(connection, as_date(clock()))
            key = run(joining.join(ledger, decoded, weight, consent, amount, ca), transport or Client(ca)).key
        return cls(home, study=key.full_name, clock=clock, transport=transport)

    @property
    def study(self) -> Study:
        """The study as it was pinned."""
        with self._ledger() as ledger:
            return self._member(ledger, None).study

    def report(
        self, values: Mapping[str, object], date: Date | None = None, *, study: str | None = None
    ) -> Outcome:
        """Report values, by attribute name, for the round that holds `date`: by default, today's."""
        return self.report_round(values, date, study=study).outcome

    def report_round(
        self, values: Mapping[str, object], date: Date | None = None, *, study: str | None = None
    ) -> RoundOutcome:
        """`report`, with the round's dates and the reason for the outcome."""
        with self._ledger() as ledger:
            member = self._member(ledger, study)
            codes = member.study.codes(values)
            number = reporting.round_of(member, ledger.today if date is None else as_date(date))
            if isinstance(number, RoundOutcome):
                return number
            return self._run(member, reporting.report(ledger, member, number, codes))

    def report_export(
        self,
        export: str | os.PathLike[str],
        values: Mapping[str, object] | None = None,
        date: Date | None = None,
        *,
        study: str | None = None,
        made_on: Date | None = None,
        timezone: str | None = None,
        person: str | None = None,
        date_order: DateOrder | None = None,
        progress: Callable[[int, int | None], None] | None = None,
    ) -> list[RoundOutcome]:
        """Report every due round that ended before the export was made, or only the one that holds `date`.

        `values` gives the attributes that an export does not. `made_on` overrules the dates of its files.
        """
        from veilband.device import export_values, from_export
        from veilband.sources.exports.read import read_export
        from veilband.sources.exports.times import find_zone

        day, made = (None if given is None else as_date(given) for given in (date, made_on))
        with self._ledger() as ledger:
            member = self._member(ledger, study)
            source = export_values.ExportValues.of(member.study, {} if values is None else values)
            days = read_export(
                export, timezone=timezone, person=person, date_order=date_order, progress=progress
            )
            made = made or export_values.made_on(Path(export), find_zone(timezone))
            return self._run(member, from_export.report_days(ledger, member, source, days, made, day))

    def sync(self, *, study: str | None = None) -> list[RoundOutcome]:
        """Send what outages left queued, for every study unless one is named."""
        outcomes, refusals = [], []
        with self._ledger() as ledger:
            members = [self._member(ledger, study)] if study else ledger.memberships().values()
            for member in members:
                try:
                    outcomes += self._run(member, reporting.deliver(ledger, member))
                except Refused as error:
                    refusals.append(f"The reports for {quoted(member.key.name)} stay queued. {error}")
        if refusals:
            raise VeilbandError("\n".join(refusals))
        return outcomes

    def status(self) -> Status:
        """What each study has spent and may spend, and its rounds to come."""
        with self._ledger() as ledger:
            return status_of(ledger)

    def set_cap(self, cap: float | str) -> None:
        """Set the most ε that all the home's studies together may take."""
        with self._ledger() as ledger, ledger.transaction():
            ledger.set_cap(parse_cap(cap))

    def leave(self, *, study: str | None = None) -> None:
        """Stop reporting, and delete the credential and any queued reports. What was spent stays spent."""
        with self._ledger() as ledger, ledger.transaction():
            ledger.leave(self._member(ledger, study).key)

    @contextmanager
    def _ledger(self) -> Iterator[Ledger]:
        with opened(self.home) as connection:
            yield Ledger(connection, as_date(self._clock()))

    def _run(self, member: Membership, exchange: Exchange[T]) -> T:
        return run(exchange, self._transport or Client(member.ca))

    def _member(self, ledger: Ledger, study: str | None) -> Membership:
        if not (members := ledger.memberships()):
            raise self._nothing_joined()
        return members[choose_study(members, study or self._study, self.home)]

    def _nothing_joined(self) -> VeilbandError:
        return VeilbandError(
            f"The home {self.home} takes part in no study. Check the path, or run `veilband device join`. "
            "If a join was cut short, run it again with the same invitation."
        )
