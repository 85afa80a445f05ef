"""The demo's devices: each has its own ledger, joins on one day, and reports on a later one."""

import datetime as dt
import pickle
import secrets
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import IO

from veilband.device.home import in_memory
from veilband.device.joining import join
from veilband.device.ledger import Ledger
from veilband.device.outcome import Outcome
from veilband.device.reporting import deliver, spend
from veilband.device.schedule import rounds_left
from veilband.device.spending import DEFAULT_CAP
from veilband.errors import VeilbandError
from veilband.lab.demo_client import run_together
from veilband.lab.demo_cohort import Cohort
from veilband.progress import Advance
from veilband.protocol.exchanges import Exchange
from veilband.protocol.invitation import Invitation

MOST_REPORTS = 12
"""Of one wearer. All are sent at once, and the authority gives a device only so many tickets a minute."""


class Wearers:
    """Between the two days their homes are kept in `file`. `advance` is called as each finishes a day."""

    def __init__(self, cohort: Cohort, file: IO[bytes], advance: Advance) -> None:
        self._cohort, self._file, self._advance = cohort, file, advance

    def join(self, invitations: Sequence[str], levels: Sequence[int], day: dt.date) -> None:
        study, waiting = self._cohort.study, iter(range(len(self._cohort)))
        most = study.per_device * study.budget(len(study.levels) - 1)
        cap = most if most > DEFAULT_CAP else None

        def lane() -> Exchange[None]:
            with closing(in_memory()) as home:
                empty = home.serialize()
                for wearer in waiting:
                    home.deserialize(empty)
                    invitation, weight = Invitation.decode(invitations[wearer]), study.levels[levels[wearer]]
                    yield from join(Ledger(home, day), invitation, weight, cap=cap)
                    pickle.dump((wearer, zlib.compress(home.serialize(), 1)), self._file)
                    self._advance(1)

        run_together(lane)

    def report(self, day: dt.date) -> list[tuple[int, int]]:
        """Have each send its scheduled reports, and give the wearer and the round of each."""
        self._file.seek(0)
        waiting: Iterator[tuple[int, bytes]] = (pickle.load(self._file) for _ in range(len(self._cohort)))
        sent: list[tuple[int, int]] = []

        def lane() -> Exchange[None]:
            with closing(in_memory()) as home:
                for wearer, saved in waiting:
                    home.deserialize(zlib.decompress(saved))
                    numbers = yield from self._report(home, wearer, day)
                    sent.extend((wearer, number) for number in numbers)
                    self._advance(1)

        run_together(lane)
        return sent

    def _report(self, home: sqlite3.Connection, wearer: int, day: dt.date) -> Exchange[list[int]]:
        ledger, width = Ledger(home, day), len(self._cohort.study.code_bounds)
        (member,) = ledger.memberships().values()
        still_open = rounds_left(member.calendar, day)
        due = [number for number in member.schedule if number in still_open]
        due = secrets.SystemRandom().sample(due, min(len(due), MOST_REPORTS))
        spent = [spend(ledger, member.key, at, self._cohort.codes[wearer, at, :width].tolist()) for at in due]
        refused = [each for each in spent if each.outcome is not Outcome.QUEUED]
        for done in refused or (yield from deliver(ledger, member)):
            if done.outcome is not Outcome.SENT:
                raise VeilbandError(f"A report was {done.outcome}. {done.reason} Run the demo again.")
        return due
