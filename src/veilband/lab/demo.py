"""A whole study on one machine: both real services, a device for each wearer, and an analyst."""

import datetime as dt
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from veilband.analyst.analyst import Analyst
from veilband.analyst.comparing import compare
from veilband.deployment import Deployment
from veilband.lab.demo_clock import SharedClock
from veilband.lab.demo_cohort import Cohort
from veilband.lab.demo_wearers import Wearers
from veilband.progress import Progress, counting
from veilband.protocol.invitation import Invitation
from veilband.results.compare import Comparison
from veilband.results.measures import Measure
from veilband.results.result import Result
from veilband.sources.tables.codes import split_strata
from veilband.stats.planner import plan_for
from veilband.stats.sizing import level_mix
from veilband.study import Study, limits
from veilband.study.rounds import today


@dataclass(frozen=True)
class Demo:
    """A study whose wearers have reported, and whose services still run."""

    cohort: Cohort
    deployment: Deployment
    analyst: Analyst
    reports: NDArray[np.intp]
    """The wearer and the round of each."""

    def result(self) -> Result:
        """Everything pooled, beside the truth."""
        cohort, truth = self.cohort, self.cohort.truth(self.reports)
        origin = f"This is a demo, not a study. {cohort.origin}, and were given privacy levels at random."
        known = replace(self.analyst.query(), truth=truth.shares, true_means=truth.means)
        return replace(known, caption=cohort.caption, origin=origin)

    def comparison(self) -> tuple[Comparison, dict[str, float]]:
        """The primary outcome between the first group's categories in the last wave, and the truth."""
        study, reports = self.cohort.study, self.reports
        group, attribute = study.groups[0], max(study.attributes, key=lambda each: each.priority)
        position, top = study.position(attribute.name), len(attribute.with_value) - 1
        measure = Measure(
            attribute.name, categories=None if attribute.mean_range else [attribute.categories[top]]
        )
        if study.rounds and study.rounds.waves:
            reports = reports[reports[:, 1] == study.round_count - 1]
        members, truths = self.cohort.codes[reports[:, 0], 0, len(study.code_bounds)], {}
        for code, category in enumerate(group.categories):
            truth = self.cohort.truth(reports[members == code])
            if with_value := truth.with_value(position):
                truths[category] = truth.means.get(
                    attribute.name, truth.attributes[position][top] / with_value
                )
        return compare(self.analyst, measure, group.name), truths

    def link(self) -> str:
        """One more participant's personal link."""
        (invitation,) = self.deployment.invite("device", groups=self.cohort.study.stratum_categories(0))
        return Invitation.decode(invitation).link()


@contextmanager
def demo(
    cohort: Cohort, mix: Sequence[float] | None, progress: Progress, stay_open: bool = False
) -> Iterator[Demo]:
    """Run a study, and close it so that its last reports count. The services last as long as the block."""
    levels = np.random.default_rng().choice(
        len(cohort.study.levels), len(cohort), p=level_mix(cohort.study, mix)
    )
    study, first_day, last_day = _played_in_two_days(cohort.study)
    clock = SharedClock()
    with tempfile.TemporaryDirectory(prefix="veilband-demo-") as folder, tempfile.TemporaryFile() as homes:
        deployment = Deployment.create(Path(folder), plan_for(study))
        invitations = _invitations(deployment, cohort)
        wearers = Wearers(cohort, homes, counting(progress, 2 * len(cohort)))
        clock.move_to(first_day)
        with deployment.running(clock):
            wearers.join(invitations, levels.tolist(), first_day)
            clock.move_to(last_day)
            reports = np.array(wearers.report(last_day), np.intp).reshape(-1, 2)
            if not stay_open:
                deployment.close()
            analyst = Analyst.join(deployment.invite("analyst")[0], home=Path(folder, "analyst"))
            yield Demo(cohort, deployment, analyst, reports)


def _played_in_two_days(study: Study) -> tuple[Study, dt.date, dt.date]:
    """The study with a grace that keeps its rounds open, the day of all joins, and the day of all reports."""
    if (rounds := study.rounds) is None:
        return study, today(), today()
    last_day = rounds.of_wearer(rounds.start).last_day(rounds.count - 1)
    grace_days = min((last_day - rounds.start).days, limits.GRACE_DAYS)
    return replace(study, rounds=replace(rounds, grace_days=grace_days)), rounds.start, last_day


def _invitations(deployment: Deployment, cohort: Cohort) -> list[str]:
    """One for each wearer, with that wearer's public groups."""
    _, strata = split_strata(cohort.study, list(cohort.codes[:, 0].T))
    wearers = [0] * len(cohort) if strata is None else strata.tolist()
    made = {
        stratum: deployment.invite("device", size, groups=cohort.study.stratum_categories(stratum))
        for stratum, size in enumerate(np.bincount(wearers).tolist())
        if size
    }
    return [made[stratum].pop() for stratum in wearers]
