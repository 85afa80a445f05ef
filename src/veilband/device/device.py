"""The wearer's side, as an app calls it."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Unpack

from veilband.device import joining, membership, reporting
from veilband.device.calendar_file import calendar_of
from veilband.device.choices import Choice, Weight, level_for
from veilband.device.from_export import fed_by_export, preview_export
from veilband.device.home import FILE_NAME, opened
from veilband.device.ledger import Ledger, Membership, parse_cap
from veilband.device.outcome import Outcome, RoundOutcome
from veilband.device.preview import Preview, preview_values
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
    from veilband.sources.exports.read import Export, Reading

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
        weight: Weight | joining.Choose,
        home: Home = None,
        *,
        consent: joining.Agree | None = None,
        cap: float | str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        clock: Clock = dt.date.today,
        transport: Transport | None = None,
    ) -> Device:
        """Join a study with a privacy setting: its name, or a weight from the study's lowest to 1.

        A function in its place gets the consent text with its menu, and returns the wearer's choice.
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
        """The study as it was pinned, in its latest wording."""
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
        return self.send(self.preview(values, date, study=study))[0]

    def report_export(
        self,
        export: str | os.PathLike[str],
        values: Mapping[str, object] | None = None,
        date: Date | None = None,
        *,
        study: str | None = None,
        made_on: Date | None = None,
        **reading: Unpack[Reading],
    ) -> list[RoundOutcome]:
        """Report every due round that ended before the export was made, or only the one that holds `date`.

        `values` gives the attributes that an export does not. `made_on` is for an export without a date.
        """
        return self.send(self.preview_export(export, values, date, study=study, made_on=made_on, **reading))

    def preview(
        self, values: Mapping[str, object], date: Date | None = None, *, study: str | None = None
    ) -> Preview:
        """What `report` would add noise to. Nothing is spent until it goes to `send`."""
        with self._ledger() as ledger:
            return preview_values(ledger, self._member(ledger, study), values, _day(date))

    def preview_export(
        self,
        export: str | os.PathLike[str] | Export,
        values: Mapping[str, object] | None = None,
        date: Date | None = None,
        *,
        study: str | None = None,
        made_on: Date | None = None,
        **reading: Unpack[Reading],
    ) -> Preview:
        """The same for `report_export`."""
        from veilband.sources.exports.read import Export, load_export

        values, day, made = {} if values is None else values, _day(date), _day(made_on)
        with self._ledger() as ledger:
            member = self._member(ledger, study)
            fed_by_export(member.study, values)
            loaded = export if isinstance(export, Export) else load_export(export, **reading)
            return preview_export(ledger, member, loaded, values, day, made)

    def send(self, preview: Preview) -> list[RoundOutcome]:
        """Add noise to a preview's rounds, spend them and send them."""
        with self._ledger() as ledger:
            member = self._member(ledger, preview.study)
            return self._run(member.ca, reporting.send(ledger, member, preview, keep_for_reissue=True))

    def sync(self, *, study: str | None = None) -> list[RoundOutcome]:
        """Send what outages left queued and hear of amendments, for every study unless one is named."""
        outcomes, refusals = [], []
        with self._ledger() as ledger:
            members = [self._member(ledger, study)] if study else ledger.memberships().values()
            for member in members:
                try:
                    outcomes += self._run(member.ca, reporting.sync(ledger, member))
                except Refused as error:
                    refusals.append(f"The reports for {quoted(member.key.name)} stay queued. {error}")
                except VeilbandError as error:
                    refusals.append(f"{quoted(member.key.name)}: {error}")
            for departure in ledger.departures():
                self._run(departure.ca, membership.tell_departure(ledger, departure))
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

    def calendar(self, *, study: str | None = None) -> str:
        """The days to report on, as the text of an iCalendar (.ics) file."""
        with self._ledger() as ledger:
            return calendar_of(ledger, self._member(ledger, study))

    def stricter_choices(self, *, study: str | None = None) -> tuple[Choice, ...]:
        """The settings that are more private than the present one."""
        with self._ledger() as ledger:
            return membership.stricter_choices(ledger, self._member(ledger, study))

    def tighten(self, weight: Weight, *, study: str | None = None) -> None:
        """Move to a more private setting, for every report from now on."""
        with self._ledger() as ledger:
            member = self._member(ledger, study)
            self._run(member.ca, membership.tighten(ledger, member, level_for(member.study, weight)))

    def leave(self, *, study: str | None = None, tell: bool = True) -> bool:
        """Stop reporting, and delete any queued reports. What was spent stays spent.

        It returns whether the authority has been told. If it could not be, `sync` tells it later.
        """
        with self._ledger() as ledger:
            member = self._member(ledger, study)
            return self._run(member.ca, membership.leave(ledger, member, tell))

    @contextmanager
    def _ledger(self) -> Iterator[Ledger]:
        with opened(self.home) as connection:
            yield Ledger(connection, as_date(self._clock()))

    def _run(self, ca: str | None, exchange: Exchange[T]) -> T:
        return run(exchange, self._transport or Client(ca))

    def _member(self, ledger: Ledger, study: str | None) -> Membership:
        if not (members := ledger.memberships()):
            raise self._nothing_joined()
        return members[choose_study(members, study or self._study, self.home)]

    def _nothing_joined(self) -> VeilbandError:
        return VeilbandError(
            f"The home {self.home} takes part in no study. Check the path, or run `veilband device join`. "
            "If a join was cut short, run it again with the same invitation."
        )


def _day(date: Date | None) -> dt.date | None:
    return None if date is None else as_date(date)
