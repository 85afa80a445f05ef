"""What can be compared, and between what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from veilband.errors import DataError
from veilband.results.rows import ResultRows
from veilband.results.wording import labels
from veilband.stats.estimates import Period
from veilband.stats.figures import Figure
from veilband.stats.outcomes import Outcome, mean_outcome, share_outcome
from veilband.stats.power import PERIOD
from veilband.study import Attribute, Study
from veilband.study.attribute import match_key
from veilband.text import quoted, suggestion


@dataclass(frozen=True)
class Measure:
    """What is compared: the share at or past an edge, below it or in some categories, or else the mean."""

    attribute: str
    at_least: float | None = None
    below: float | None = None
    categories: Sequence[str] | None = None

    @property
    def kind(self) -> str:
        return "mean" if (self.at_least, self.below, self.categories) == (None, None, None) else "share"

    def of(self, result: ResultRows, among: Mapping[str, str], period: Period) -> Figure:
        if self.kind == "mean":
            return result.mean(self.attribute, among=among, period=period)
        return result.share(**vars(self), among=among, period=period)

    def outcome(self, study: Study) -> Outcome:
        position = study.position(self.attribute)
        if self.kind == "mean":
            return mean_outcome(study, position)
        return share_outcome(
            study, position, at_least=self.at_least, below=self.below, categories=self.categories
        )

    def words(self, study: Study) -> str:
        name = labels(study, [self.attribute])
        if self.at_least is not None:
            return f"share with {name} of {self.at_least:,.12g} or more"
        if self.below is not None:
            return f"share with {name} below {self.below:,.12g}"
        return f"share with {name} = {' or '.join(self.categories)}" if self.categories else f"mean of {name}"


def between_periods(study: Study, between: str) -> bool:
    """Whether that word means the study's periods. A group or attribute of the same name wins."""
    return match_key(between) == PERIOD and all(match_key(each.name) != PERIOD for each in splits(study))


def split_named(study: Study, between: str) -> str:
    """The study's own name for what a comparison is between."""
    known = {match_key(name): name for name in (PERIOD, *(each.name for each in splits(study)))}
    if match_key(between) not in known:
        raise DataError(
            f"The study cannot be compared between {quoted(between)}: that is no group, no attribute of a "
            f"cross-tab and not 'period'. {suggestion(between, list(known.values()))}"
        )
    return known[match_key(between)]


def splits(study: Study) -> list[Attribute]:
    """What divides the participants for a comparison: public groups, and the attributes of cross-tabs."""
    # A cross-tab's last attribute is most often the one that divides.
    crossed = dict.fromkeys(at for crosstab in study.crosstabs for at in reversed(crosstab))
    return [*study.groups, *(study.attributes[at] for at in crossed)]
