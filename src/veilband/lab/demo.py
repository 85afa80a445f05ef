"""A whole study on one machine: both real services, a device for each wearer, and an analyst."""

import datetime as dt
import secrets
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from veilband.analyst.analyst import Analyst
from veilband.deployment import Deployment
from veilband.device.home import in_memory
from veilband.device.joining import join
from veilband.device.ledger import Ledger
from veilband.device.outcome import Outcome
from veilband.device.reporting import deliver, spend
from veilband.device.spending import DEFAULT_CAP
from veilband.errors import VeilbandError
from veilband.lab.demo_client import run_together
from veilband.lab.demo_clock import ShiftedClock
from veilband.lab.demo_cohort import Cohort
from veilband.protocol.exchanges import Exchange
from veilband.protocol.invitation import Invitation
from veilband.results.result import Result
from veilband.sources.tables.codes import Progress
from veilband.stats.planner import plan_for
from veilband.stats.sizing import level_mix
from veilband.study import Study, limits

_WEARERS_A_STEP = 50


@contextmanager
def demo(cohort: Cohort, mix: Sequence[float] | None, progress: Progress) -> Iterator[tuple[Result, Analyst]]:
    """Run a study, and give its result beside the truth. The services last as long as the block."""
    levels = np.random.default_rng().choice(
        len(cohort.study.levels), len(cohort), p=level_mix(cohort.study, mix)
    )
    study, now = _all_rounds_open(cohort.study)
    with tempfile.TemporaryDirectory(prefix="veilband-demo-") as folder:
        deployment = Deployment.create(Path(folder), plan_for(study))
        invitations = deployment.invite("device", len(cohort))
        with deployment.running(ShiftedClock(now.timestamp() - time.time())):
            rounds = _take_part(cohort, invitations, levels.tolist(), now.date(), progress)
            analyst = Analyst.join(deployment.invite("analyst")[0], home=Path(folder, "analyst"))
            yield analyst.query().with_truth(cohort.truth(rounds), cohort.caption), analyst


def _all_rounds_open(study: Study) -> tuple[Study, dt.datetime]:
    """The study with a grace that reaches its last day, and that day's noon, at which the demo plays."""
    if (rounds := study.rounds) is None:
        return study, dt.datetime.now(dt.UTC)
    grace_days = min((rounds.end - rounds.start).days, limits.GRACE_DAYS)
    noon = dt.datetime.combine(rounds.end, dt.time(12), dt.UTC)
    return replace(study, rounds=replace(rounds, grace_days=grace_days)), noon


def _take_part(
    cohort: Cohort, invitations: Sequence[str], levels: Sequence[int], today: dt.date, progress: Progress
) -> NDArray[np.intp]:
    """Have each wearer join and send one report, and say which round each of them reported."""
    study = cohort.study
    weights = [str(level) for level in study.levels]
    most = study.per_device * study.budget(len(weights) - 1)
    cap = most if most > DEFAULT_CAP else None
    rounds = np.zeros(len(cohort), np.intp)
    waiting = iter(range(len(cohort)))

    def lane() -> Exchange[None]:
        with closing(in_memory()) as home:
            for wearer in waiting:
                _wipe(home)
                ledger, invitation = Ledger(home, today), Invitation.decode(invitations[wearer])
                member = yield from join(ledger, invitation, weights[levels[wearer]], cap=cap)
                rounds[wearer] = number = secrets.choice(member.schedule)
                done = spend(ledger, member.key, number, cohort.codes[wearer, number].tolist())
                (done,) = (yield from deliver(ledger, member)) or [done]
                if done.outcome is not Outcome.SENT:
                    raise VeilbandError(f"A report was {done.outcome}. {done.reason} Run the demo again.")
                if wearer % _WEARERS_A_STEP == 0:
                    progress(wearer, len(cohort))

    run_together(lane)
    return rounds


def _wipe(home: sqlite3.Connection) -> None:
    """Hand a home to the next wearer. A new one would cost more than all that a wearer does with it."""
    for table in ("events", "memberships"):
        home.execute(f"DELETE FROM {table}")
