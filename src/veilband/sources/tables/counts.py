"""The truth about a table: its counts and means, with no noise."""

from collections.abc import Sequence

import numpy as np

from veilband.progress import Progress, unwatched
from veilband.sources.tables.coder import Codes
from veilband.sources.tables.codes import iter_codes
from veilband.study import Study
from veilband.study.attribute import OFF_SCALE, SCALE


class TrueCounts:
    """What the rows that were added so far come to."""

    def __init__(self, study: Study) -> None:
        self.study = study
        sets = (*((at,) for at in range(len(study.attributes))), *study.crosstabs)
        self.cells = {each: np.zeros(study.cells(each), np.int64) for each in sets}
        """The count of each cell of each attribute, and of each cross-tab."""
        self.groups = [np.zeros(group.size, np.int64) for group in study.groups]
        self.rows = 0
        self._scale_sums = dict.fromkeys(study.means, 0)

    def add(self, codes: Sequence[Codes]) -> None:
        """Count some rows of `table_codes`."""
        self.rows += len(codes[0])
        for counts, members in zip(self.groups, codes[len(self.study.code_bounds) :], strict=True):
            counts += np.bincount(members, minlength=len(counts))
        for positions, counts in self.cells.items():
            cells = np.ravel_multi_index([codes[at] for at in positions], self.study.shape(positions))
            counts += np.bincount(cells, minlength=len(counts))
        for position in self._scale_sums:
            scale = codes[self.study.mean_position(position)]
            self._scale_sums[position] += int(scale.sum(where=scale != OFF_SCALE, dtype=np.int64))

    @property
    def attributes(self) -> list[list[int]]:
        return [self.cells[at,].tolist() for at in range(len(self.study.attributes))]

    @property
    def shares(self) -> list[list[float]]:
        """Of each of the study's targets."""
        return [(self.cells[target] / self.rows).tolist() for target in self.study.targets]

    @property
    def means(self) -> dict[str, float]:
        """By name, the mean of the clipped values of each attribute that has a mean, and any value."""
        means = {}
        for position, total in self._scale_sums.items():
            attribute = self.study.attributes[position]
            if attribute.mean_range and (count := self.with_value(position)):
                low, high = attribute.mean_range
                means[attribute.name] = low + (high - low) * total / count / SCALE
        return means

    def with_value(self, position: int) -> int:
        return self.rows - (0 if self.study.attributes[position].required else int(self.cells[position,][-1]))


def count_table(study: Study, table: object, progress: Progress = unwatched) -> TrueCounts:
    counts = TrueCounts(study)
    for columns in iter_codes(study, table, progress):
        counts.add(columns)
    return counts
