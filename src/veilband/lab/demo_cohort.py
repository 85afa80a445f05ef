"""The wearers of a demo: the rows of a table, or a simulated cohort."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilband.errors import DataError
from veilband.sources.tables.codes import table_codes
from veilband.study import Study

_WEEKS = 6
_AGES = ("18-39", "40-64", "65+")


@dataclass(frozen=True)
class Cohort:
    study: Study
    codes: NDArray[np.unsignedinteger]
    """True category codes by wearer, round and attribute. A table's row is the same in every round."""
    caption: str
    mix: tuple[float, ...] | None = None
    """How the wearers spread over the levels. None is evenly."""

    def __len__(self) -> int:
        return len(self.codes)

    def truth(self, rounds: NDArray[np.intp]) -> list[list[float]]:
        """The true shares of each attribute and cross-tab, given the round that each wearer reported."""
        reported = self.codes[np.arange(len(self)), rounds].T
        shares = []
        for target in self.study.targets:
            cells = np.ravel_multi_index(
                tuple(reported[list(target)]), [self.study.sizes[at] for at in target]
            )
            shares.append((np.bincount(cells, minlength=self.study.cells(target)) / len(self)).tolist())
        return shares


def from_table(study: Study, table: object, caption: str) -> Cohort:
    rows = np.column_stack(table_codes(study, table))
    if not len(rows):
        raise DataError("The table has no rows. Give one with a row for each wearer.")
    shape = (len(rows), study.round_count, len(study.attributes))
    return Cohort(study, np.broadcast_to(rows[:, None], shape), caption)


def simulated(wearers: int, today: dt.date) -> Cohort:
    """Made-up wearers who walk more as the weeks pass, the younger ones most. It describes no real people."""
    end = today - dt.timedelta(today.isoweekday())
    study = Study.from_document(
        {
            "name": "simulated-activity",
            "epsilon": 6.0,
            "levels": ["1/4", "1/2", "3/4", 1],
            "crosstabs": [["steps", "age"]],
            "rounds": {"every": "week", "start": end - dt.timedelta(7 * _WEEKS - 1), "end": end},
            "attributes": [
                {"name": "steps", "edges": [5000, 7500, 10000]},
                {"name": "sleep_minutes", "edges": [360, 420, 480]},
                {"name": "resting_heart_rate", "edges": [60, 70]},
                {"name": "age", "categories": _AGES, "required": True},
            ],
        }
    )
    chance, shape = np.random.default_rng(), (wearers, _WEEKS)
    age = chance.choice(len(_AGES), (wearers, 1), p=(0.45, 0.37, 0.18))
    fitness = chance.normal(size=(wearers, 1))
    steps = 7000 * np.exp(
        0.35 * fitness - 0.25 * age + 0.08 * np.arange(_WEEKS) + chance.normal(0, 0.2, shape)
    )
    sleep = chance.normal(425 - 10 * age, 55, shape)
    heart = chance.normal(64 + 2 * age - 4 * fitness, 6, shape)
    unworn = chance.random(shape) < 0.06
    table = {
        "steps": np.where(unworn, np.nan, steps),
        "sleep_minutes": np.where(unworn | (chance.random(shape) < 0.1), np.nan, sleep),
        "resting_heart_rate": np.where(unworn, np.nan, heart),
        "age": np.broadcast_to(np.array(_AGES)[age], shape),
    }
    codes = table_codes(study, {name: column.ravel() for name, column in table.items()})
    return Cohort(study, np.column_stack(codes).reshape(*shape, -1), "Simulated cohort", mix=(1, 2, 3, 4))
