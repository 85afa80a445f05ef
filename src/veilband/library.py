"""The whole method as function calls, for data that is already in one place."""

from collections.abc import Iterable
from dataclasses import replace

from veilband.errors import ReportError, StudyError
from veilband.privacy.entropy import Noise
from veilband.privacy.plan import Plan
from veilband.privacy.randomize import randomize_codes
from veilband.privacy.reports import Reports, decode
from veilband.results.result import Result
from veilband.sources.tables.codes import split_strata, table_codes, table_strata, weight_levels
from veilband.stats.planner import plan_for
from veilband.stats.tally import Tally
from veilband.study import Study
from veilband.text import listed


def randomize(study: Study, table: object, weights: object = 1.0) -> Reports:
    """One noisy report for each row of a table, with fresh cryptographic noise.

    The table is a pandas, Polars or Arrow table, a dict of columns, or the path of a file.
    It has a column for each attribute and for each public group.
    Give one weight, or one for each row. Each call spends the rows' budgets again: there is no ledger here.
    """
    codes, strata = split_strata(_checked(study), table_codes(study, table))
    levels = weight_levels(study, weights, len(codes[0]))
    return randomize_codes(plan_for(study), levels, codes, Noise.fresh(), strata)


def tally(
    study: Study, reports: Reports | Tally | Iterable[bytes], plan: bytes | None = None, groups: object = None
) -> Tally:
    """The counts that the estimates need. Tallies add, so a large job can be done in parts.

    For reports that were stored as bytes, `plan` is what `reports.plan.to_json()` gave when they were made.
    Bytes do not hold the public groups, so `groups` is a table of their columns, with a row for each report.
    """
    _checked(study)
    if groups is not None and (not study.groups or isinstance(reports, Tally)):
        raise ReportError("`groups` is for the stored reports of a study with public groups. Leave it out.")
    if not isinstance(reports, Reports | Tally):
        encoded = list(reports) if isinstance(reports, Iterable) else None
        if encoded is None or not all(isinstance(report, bytes) for report in encoded):
            raise ReportError("Give the reports that `randomize` returned, their bytes, or a tally.")
        reports = decode(plan_for(study) if plan is None else Plan.from_json(plan), encoded)
    if reports.plan.study != study:
        raise ReportError(
            f"These reports were made for another study, or another version of {reports.plan.study.name!r}. "
            "Give the study that they were made with."
        )
    return reports if isinstance(reports, Tally) else Tally.of(_with_groups(reports, groups))


def estimate(
    study: Study,
    reports: Reports | Tally | Iterable[bytes],
    assume_independent: bool = False,
    confidence: float = 0.95,
) -> Result:
    """Each category's share, with its interval.

    `assume_independent` narrows the intervals, and is wrong if the choice of weight depends on the values.
    """
    return Result.of(tally(study, reports), confidence, assume_independent)


def _with_groups(reports: Reports, groups: object) -> Reports:
    study = reports.plan.study
    if groups is None:
        if study.groups and reports.strata is None:
            columns = listed([group.column for group in study.groups])
            raise ReportError(
                "A report's bytes do not hold its public groups. Count them with tally(study, reports, "
                f"groups=table), where the table has the columns {columns}."
            )
        return reports
    strata = table_strata(study, groups)
    if len(strata) != len(reports):
        raise ReportError(
            f"`groups` has {len(strata):,} rows for {len(reports):,} reports. Give one each, in order."
        )
    return replace(reports, strata=strata)


def _checked(study: Study) -> Study:
    if not isinstance(study, Study):
        raise StudyError("The first argument must be a study. Load one with Study.load(path).")
    return study
